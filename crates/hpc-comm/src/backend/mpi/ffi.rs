//! MPI's constants and error codes, and the end of a job.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

pub(super) use mpi_sys::*;

unsafe extern "C" {
    pub safe fn hpc_comm_in_place() -> *mut c_void;
    safe fn hpc_comm_replace() -> MPI_Op;
    safe fn hpc_comm_no_op() -> MPI_Op;
    safe fn hpc_comm_float_complex() -> MPI_Datatype;
    safe fn hpc_comm_double_complex() -> MPI_Datatype;
    pub safe fn hpc_comm_errors_are_fatal() -> MPI_Errhandler;
    pub safe fn hpc_comm_mode_nocheck() -> c_int;
}

/// Set from inside `MPI_Finalize`, so that every call can afford to look.
pub(super) static FINALIZED: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn is_finalized() -> bool {
    FINALIZED.load(Ordering::Relaxed)
}

/// Calls MPI on the thread that initialized it or on the progress thread, and ends the job if that fails or outlasts
/// `HPC_TIMEOUT`. It needs an `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let function = &stringify!($function);
        let call = || mpi_sys::$function($($argument),*);
        let code = $crate::backend::mpi::call_watchdog::watch(function, call);
        $crate::backend::mpi::ffi::check(function, code)
    }};
}

/// Like `call`, for a function whose last argument is its result.
macro_rules! ask {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = std::mem::MaybeUninit::zeroed();
        $crate::backend::mpi::ffi::call!($function($($argument,)* result.as_mut_ptr()));
        result.assume_init()
    }};
}
pub(super) use {ask, call};

use crate::base::error::Error;
use crate::base::print::TIME_TO_FORWARD_OUTPUT;
use crate::base::print::print_failure;
use crate::transport::native::{NativeOp, NativeType};

#[inline]
pub(super) fn check(function: &'static str, code: c_int) {
    #[cold]
    fn fail(function: &str, code: c_int) -> ! {
        let mut text = [0 as c_char; MPI_MAX_ERROR_STRING as usize + 1];
        // SAFETY: the buffer has the length that MPI asks for, and one more zero.
        let text = unsafe {
            MPI_Error_string(code, text.as_mut_ptr(), &mut 0);
            CStr::from_ptr(text.as_ptr())
        };
        abort(Error::failed(world_rank(), format_args!("{function}: {}", text.to_string_lossy())))
    }
    if code != 0 {
        fail(function, code);
    }
}

/// The answer of a query that any thread may make, which `call` is not for.
///
/// # Safety
/// MPI must allow `query` at this time.
pub(super) unsafe fn holds(query: unsafe extern "C" fn(*mut c_int) -> c_int) -> bool {
    let mut flag = 0;
    // SAFETY: the caller vouches for the time, and a query writes only its flag.
    check("a query of MPI's state", unsafe { query(&mut flag) });
    flag != 0
}

/// Collective and blocking.
pub(super) fn holds_on_all(comm: MPI_Comm, holds: bool) -> bool {
    let (mut holds, int) = (c_int::from(holds), datatype(NativeType::I32));
    let (in_place, flag) = (hpc_comm_in_place(), (&raw mut holds).cast());
    // SAFETY: all ranks reduce one `int`.
    unsafe { call!(MPI_Allreduce(in_place, flag, 1, int, RSMPI_MIN, comm)) };
    holds != 0
}

pub(super) fn world_rank() -> usize {
    let mut rank = 0;
    // SAFETY: only called while MPI is initialized.
    unsafe { MPI_Comm_rank(RSMPI_COMM_WORLD, &mut rank) };
    rank as usize
}

pub(super) fn abort(reason: impl Display) -> ! {
    print_failure(reason);
    if !is_finalized() {
        std::thread::sleep(TIME_TO_FORWARD_OUTPUT);
        // SAFETY: MPI is initialized, and not finalized.
        super::call_watchdog::watch(&"MPI_Abort", || unsafe { MPI_Abort(RSMPI_COMM_WORLD, 1) });
    }
    std::process::exit(1)
}

/// The first line of the library's description, such as `Open MPI v4.1.4, package: ...`.
pub(super) fn library() -> String {
    // SAFETY: the buffer has the length that MPI asks for, and one more zero.
    unsafe {
        let mut text = vec![0 as c_char; RSMPI_MAX_LIBRARY_VERSION_STRING as usize + 1];
        call!(MPI_Get_library_version(text.as_mut_ptr(), &mut 0));
        let text = CStr::from_ptr(text.as_ptr()).to_string_lossy();
        text.split([',', '\n'])
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// Whether `library`, as [`library`] gives it, is an Open MPI before version 5.
pub(super) fn is_old_open_mpi(library: &str) -> bool {
    ["Open MPI v3", "Open MPI v4"].iter().any(|old| library.starts_with(old))
}

/// An empty Rust slice may lie at address 1, which Open MPI takes for `MPI_IN_PLACE`.
#[inline]
pub(super) fn address(bytes: *const [u8]) -> *mut c_void {
    static NOTHING: MaybeUninit<u64> = MaybeUninit::zeroed();
    if bytes.is_empty() { NOTHING.as_ptr().cast_mut().cast() } else { bytes.cast_mut().cast() }
}

#[inline]
pub(super) fn int(number: usize) -> c_int {
    c_int::try_from(number).expect("the message limit keeps counts inside an int")
}

#[inline]
pub(super) fn datatype(element: NativeType) -> MPI_Datatype {
    // SAFETY: these statics are constants.
    unsafe {
        match element {
            NativeType::U8 => RSMPI_UINT8_T,
            NativeType::U16 => RSMPI_UINT16_T,
            NativeType::U32 => RSMPI_UINT32_T,
            NativeType::U64 => RSMPI_UINT64_T,
            NativeType::I8 => RSMPI_INT8_T,
            NativeType::I16 => RSMPI_INT16_T,
            NativeType::I32 => RSMPI_INT32_T,
            NativeType::I64 => RSMPI_INT64_T,
            NativeType::F32 => RSMPI_FLOAT,
            NativeType::F64 => RSMPI_DOUBLE,
            NativeType::C32 => hpc_comm_float_complex(),
            NativeType::C64 => hpc_comm_double_complex(),
        }
    }
}

pub(super) fn operation(op: NativeOp) -> MPI_Op {
    // SAFETY: these statics are constants.
    unsafe {
        match op {
            NativeOp::Sum => RSMPI_SUM,
            NativeOp::Product => RSMPI_PROD,
            NativeOp::Min => RSMPI_MIN,
            NativeOp::Max => RSMPI_MAX,
            NativeOp::Replace => hpc_comm_replace(),
            NativeOp::NoOp => hpc_comm_no_op(),
        }
    }
}
