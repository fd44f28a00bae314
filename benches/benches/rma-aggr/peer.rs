//! `MPI_File_write_all` and `MPI_File_read_all` through a view, with each of this MPI's back ends.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use hpc_benches::mpi_sys::*;

use crate::layouts::Layout;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Makes an MPI call, and checks its result.
macro_rules! mpi {
    ($call:expr) => {
        // SAFETY: each use passes live handles, and buffers of the lengths that it states.
        assert_eq!(unsafe { $call }, 0, "{} failed", stringify!($call))
    };
}

/// Makes an MPI call that writes one handle, and returns that.
macro_rules! made {
    (|$out:ident| $call:expr) => {{
        let mut handle = std::mem::MaybeUninit::uninit();
        let $out = handle.as_mut_ptr();
        mpi!($call);
        // SAFETY: the call has succeeded, and so has written it.
        unsafe { handle.assume_init() }
    }};
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: a null handle is glibc's `RTLD_DEFAULT`.
    Some(unsafe { dlsym(null_mut(), name.as_ptr()) }).filter(|address| !address.is_null())
}

fn is_open_mpi() -> bool {
    symbol(c"ompi_mpi_comm_world").is_some()
}

pub fn names() -> &'static [&'static str] {
    if is_open_mpi() { &["ROMIO", "OMPIO"] } else { &["ROMIO"] }
}

/// Open MPI chooses a back end at each `MPI_File_open`, by priority. `--mca io` would fix one for
/// the whole process, and the samples could not alternate. So this sets OMPIO's priority in place.
pub fn prefer_ompio(is_preferred: bool) {
    type Find = unsafe extern "C" fn(*const c_char, *mut c_int) -> c_int;
    type Locate = unsafe extern "C" fn(c_int, *mut *mut c_int, *mut c_void, *mut c_void) -> c_int;
    let [find, locate] = [c"mca_base_var_find_by_name", c"mca_base_var_get_value"]
        .map(|name| symbol(name).expect("Open MPI exports its variables"));
    // SAFETY: these are the signatures in `mca_base_var.h`.
    let (find, locate) = unsafe {
        (
            std::mem::transmute::<*mut c_void, Find>(find),
            std::mem::transmute::<*mut c_void, Locate>(locate),
        )
    };
    let index = made!(|out| find(c"io_ompio_priority".as_ptr(), out));
    let priority = made!(|out| locate(index, out, null_mut(), null_mut()));
    // SAFETY: it is the address of the component's `int`, which only this thread uses.
    unsafe { *priority = if is_preferred { 100 } else { 1 } };
}

fn open(path: &Path, mode: u32) -> MPI_File {
    let path = CString::new(path.as_os_str().as_bytes()).expect("a path has no NUL");
    made!(|out| MPI_File_open(RSMPI_COMM_WORLD, path.as_ptr(), mode as c_int, RSMPI_INFO_NULL, out))
}

/// Open MPI does so when it first opens a file, such as that at `path`.
pub fn load_back_ends(path: &Path) {
    mpi!(MPI_File_close(&mut open(path, MPI_MODE_RDONLY)));
}

/// OMPIO refuses the `internal` data representation.
fn is_romio(file: MPI_File) -> bool {
    let name = c"internal".as_ptr();
    // SAFETY: the file is open, and by default its errors are returned.
    unsafe { MPI_File_set_view(file, 0, RSMPI_UINT8_T, RSMPI_UINT8_T, name, RSMPI_INFO_NULL) == 0 }
}

/// A rank's file type, committed once.
pub struct View {
    displacement: u64,
    datatype: MPI_Datatype,
}

impl View {
    /// Also checks, on the file at `path`, that the back ends can be told apart.
    pub fn new(layout: &Layout, path: &Path) -> Self {
        load_back_ends(path);
        for wants_ompio in [false, true].into_iter().filter(|_| is_open_mpi()) {
            prefer_ompio(wants_ompio);
            let mut file = open(path, MPI_MODE_RDONLY);
            assert_ne!(is_romio(file), wants_ompio, "Open MPI chose the other back end");
            mpi!(MPI_File_close(&mut file));
        }
        let first = layout.series[0];
        let mut datatype = if layout.series.len() == 1 {
            let [count, len, stride] = [first.count, first.len, first.stride].map(|n| n as c_int);
            made!(|out| MPI_Type_vector(count, len, stride, RSMPI_UINT8_T, out))
        } else {
            let (starts, lens): (Vec<MPI_Aint>, Vec<c_int>) = layout
                .pieces()
                .map(|(at, len)| ((at - first.offset) as MPI_Aint, len as c_int))
                .unzip();
            let (count, lens, starts) = (lens.len() as c_int, lens.as_ptr(), starts.as_ptr());
            made!(|out| MPI_Type_create_hindexed(count, lens, starts, RSMPI_UINT8_T, out))
        };
        mpi!(MPI_Type_commit(&mut datatype));
        Self { displacement: first.offset, datatype }
    }

    /// Opens the file with the back end at `index` of [`names`], moves `data`, and closes it.
    pub fn transfer(&self, index: usize, path: &Path, data: &mut [u8], is_write: bool) {
        self.run(index, path, data, if is_write { MPI_MODE_RDWR } else { MPI_MODE_RDONLY });
    }

    /// The same for a new file, which it syncs.
    pub fn create(&self, index: usize, path: &Path, data: &mut [u8]) {
        self.run(index, path, data, MPI_MODE_RDWR | MPI_MODE_CREATE);
    }

    fn run(&self, index: usize, path: &Path, data: &mut [u8], mode: u32) {
        if is_open_mpi() {
            prefer_ompio(names()[index] == "OMPIO");
        }
        let (mut file, is_write) = (open(path, mode), mode != MPI_MODE_RDONLY);
        let (start, native) = (self.displacement as MPI_Offset, c"native".as_ptr());
        mpi!(MPI_File_set_view(file, start, RSMPI_UINT8_T, self.datatype, native, RSMPI_INFO_NULL));
        let len = c_int::try_from(data.len()).expect("a rank has less than 2 GiB");
        let data = data.as_mut_ptr().cast();
        match is_write {
            true => mpi!(MPI_File_write_all(file, data, len, RSMPI_UINT8_T, RSMPI_STATUS_IGNORE)),
            false => mpi!(MPI_File_read_all(file, data, len, RSMPI_UINT8_T, RSMPI_STATUS_IGNORE)),
        }
        if mode & MPI_MODE_CREATE != 0 {
            mpi!(MPI_File_sync(file));
        }
        mpi!(MPI_File_close(&mut file));
    }
}

impl Drop for View {
    fn drop(&mut self) {
        mpi!(MPI_Type_free(&mut self.datatype));
    }
}
