//! Ranks as MPI processes: the start and the end, whether we or a host program own MPI.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::ffi::{MPI_Comm, MPI_Request, ask, call};
use super::transport::MpiTransport;
use super::{call_watchdog, ffi, group};
use crate::backend::life::{live, no_thread};
use crate::base::clock::{Stopwatch, timed_out};
use crate::base::error::{BoxError, Error, ErrorKind, Result};
use crate::base::group::Partition;
use crate::base::ranks::Ranks;
use crate::base::settings::profile::ProfileSettings;
use crate::base::settings::{self, Settings};
use crate::comm::handle::Comm;
use crate::lifecycle::connect;
use crate::lifecycle::finish::finish;
use crate::profile;
use crate::progress::engine::Engine;
use crate::progress::wait::Waiter;
use crate::shm::segment::Sharing;
use crate::state::blame::Agreed;
use crate::state::host::Host;
use crate::transport::native::NativeType;

struct MpiHost;

impl Host for MpiHost {
    fn checkpoint(&self) -> Result<()> {
        if ffi::is_finalized() { Err(Error::Finalized) } else { Ok(()) }
    }

    fn end_job(&self, reason: Error) {
        ffi::abort(reason)
    }

    fn stand_by(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn sharing(&self) -> Sharing {
        Sharing::Files
    }

    fn is_finalized(&self) -> bool {
        ffi::is_finalized()
    }
}

/// Our duplicate of one of the host's communicators. It lives until MPI is finalized.
pub(super) struct Root {
    pub raw: MPI_Comm,
    pub whole: Comm,
    /// Whether `run` made it, and so finishes it. The hook in `MPI_Finalize` finishes the others.
    is_run: bool,
}

// They have no destructors, since a host may finalize from `atexit`, which comes after those.
thread_local! {
    static ENGINE: ManuallyDrop<RefCell<Option<Rc<Engine>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    pub(super) static ROOTS: ManuallyDrop<RefCell<Vec<Root>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

pub(super) fn is_initialized() -> Result<bool> {
    // SAFETY: these two may be called at any time.
    let [started, ended] =
        unsafe { [ffi::holds(ffi::MPI_Initialized), ffi::holds(ffi::MPI_Finalized)] };
    if ended { Err(Error::Finalized) } else { Ok(started) }
}

/// Initializes MPI, runs `program`, and finalizes. Once MPI is up, a failure aborts the job.
pub(crate) fn run(
    asks_for_thread: bool,
    program: impl FnOnce(&Comm) -> Result<(), BoxError>,
) -> Result<()> {
    // Two threads, such as two tests, could both find MPI not initialized.
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if is_initialized()? || HAS_RUN.swap(true, Ordering::Relaxed) {
        return Err(Error::InvalidArgument(
            "MPI is initialized already: use Comm::from_mpi, not run".to_owned(),
        ));
    }
    let wants_thread = Settings::from_env().unwrap_or_default().wants_thread(asks_for_thread);
    // SAFETY: MPI has not been initialized, and the statics are constants.
    let world = unsafe {
        let level =
            if wants_thread { ffi::RSMPI_THREAD_MULTIPLE } else { ffi::RSMPI_THREAD_FUNNELED };
        call!(MPI_Init_thread(null_mut(), null_mut(), level, &mut 0));
        ffi::RSMPI_COMM_WORLD
    };
    let (engine, settings) = engine();
    let connect = || adopt(&engine, world, settings, Adoption { wants_thread, is_run: true });
    live(&engine.state, ffi::world_rank(), connect, program);
    // SAFETY: every rank has finished, and nothing of ours is in flight.
    unsafe { call!(MPI_Finalize()) };
    Ok(())
}

/// This rank's engine, and any error in the settings. The engine works despite that error, so that
/// the ranks can agree on it.
pub(super) fn engine() -> (Rc<Engine>, Result<()>) {
    let settings = Settings::from_env();
    let create = || {
        // SAFETY: MPI is initialized. It deletes the attributes of `MPI_COMM_SELF` first thing in
        // `MPI_Finalize`, while it still works.
        unsafe {
            let (mut key, no_state) = (0, null_mut());
            call!(MPI_Comm_create_keyval(Some(never_copy), Some(on_finalize), &mut key, no_state));
            call!(MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null_mut()));
        }
        let (rank, settings) = (ffi::world_rank(), settings.clone().unwrap_or_default());
        if let Some(Err(error)) = settings.timeout.map(|limit| call_watchdog::start(rank, limit)) {
            let cause = format!("it cannot start the thread for HPC_TIMEOUT: {error}");
            ffi::abort(Error::failed(rank, cause));
        }
        Engine::new(Box::new(MpiHost), settings)
    };
    let engine = ENGINE.with(|engine| Rc::clone(engine.borrow_mut().get_or_insert_with(create)));
    (engine, settings.map(drop))
}

/// Open MPI refuses a key without a copy function, and `mpi-sys` lacks `MPI_COMM_NULL_COPY_FN`.
unsafe extern "C" fn never_copy(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes the address of its flag.
    unsafe { is_copied.write(0) };
    0
}

unsafe extern "C" fn on_finalize(_: MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    fn fail(cause: &str) -> ! {
        ffi::abort(Error::failed(ffi::world_rank(), cause))
    }
    // rsmpi finalizes as a panic unwinds, which would leave the other ranks waiting.
    if std::thread::panicking() {
        fail("it panicked");
    }
    let Some(engine) = ENGINE.with(|engine| engine.take()) else {
        fail("it finalized MPI on another thread than the one that initialized it");
    };
    let is_in_a_call = engine.state.blocking_collective.get().is_some()
        || engine.state.epoch_closures.count() > 0
        || engine.tasks.is_running();
    if is_in_a_call {
        fail("it finalized MPI inside an epoch or a collective");
    }
    engine.thread.stop();
    let roots = ROOTS.with(|roots| roots.take());
    for root in roots.iter().filter(|root| !root.is_run) {
        if let Err(error) = finish(&root.whole) {
            engine.state.fail(ffi::world_rank(), &error.to_string(), || error);
        }
    }
    group::free_all();
    // Only now, since a wait on one root polls the communicators of all.
    for Root { mut raw, .. } in roots {
        // SAFETY: the communicator is ours, and nothing waits before the flag below is set.
        unsafe { call!(MPI_Comm_free(&mut raw)) };
    }
    ffi::FINALIZED.store(true, Ordering::Relaxed);
    engine.shut_down();
    0
}

/// Waits for a collective of MPI's, while serving this rank's other `Comm`s.
fn complete(engine: &Engine, mut request: MPI_Request) -> Result<()> {
    let mut test = || {
        let mut done = 0;
        // SAFETY: the request is in flight.
        unsafe { call!(MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE)) };
        (done != 0).then_some(())
    };
    // An epoch's failure must not end this wait, since MPI holds the caller's memory.
    let mut stopwatch = Stopwatch::default();
    while test().is_none() {
        engine.state.host.checkpoint()?;
        engine.advance(true);
        std::thread::yield_now();
        let waited = stopwatch.read(Instant::now());
        if let Some(limit) = engine.state.settings.timeout.filter(|&limit| waited > limit) {
            let start = timed_out(ffi::world_rank(), limit);
            ffi::abort(format_args!("{start} for all ranks to call run or Comm::from_mpi"));
        }
    }
    Ok(())
}

fn world_size() -> usize {
    // SAFETY: MPI is initialized.
    let size: c_int = unsafe { ask!(MPI_Comm_size(ffi::RSMPI_COMM_WORLD)) };
    size as usize
}

/// Under another MPI's launcher, each process is silently rank 0 of 1.
fn check_launcher() -> Result<()> {
    match settings::launcher() {
        Some((variable, ranks)) if ranks > 1 && world_size() == 1 => Err(Error::Launcher {
            cause: format!(
                "the launcher started {ranks} ranks (says {variable}), but MPI sees only one: \
                 this program was built with {}, and needs the launcher of that MPI",
                ffi::library()
            ),
        }),
        _ => Ok(()),
    }
}

/// How a communicator is adopted.
#[derive(Clone, Copy)]
pub(super) struct Adoption {
    pub wants_thread: bool,
    pub is_run: bool,
}

/// What each rank tells all others.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Row {
    /// The first rank of its node.
    node: c_int,
    job_rank: c_int,
    message_limit: c_int,
    wants_thread: c_int,
    thread_level: c_int,
    wants_profile: c_int,
    wants_trace: c_int,
}

/// Makes the `Comm` of all ranks of `host`. Collective.
pub(super) fn adopt(
    engine: &Rc<Engine>,
    host: MPI_Comm,
    settings: Result<()>,
    Adoption { wants_thread, is_run }: Adoption,
) -> Result<Comm> {
    check_launcher()?;
    let own_profile = &engine.state.settings.profile;
    // SAFETY: `host` is a live intracommunicator. Each result outlives the wait for its call, and
    // the table has a row of integers for each rank.
    let (raw, rank, table) = unsafe {
        let mut raw = ffi::RSMPI_COMM_NULL;
        complete(engine, ask!(MPI_Comm_idup(host, &mut raw)))?;
        call!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN));
        let (rank, size): (c_int, c_int) = (ask!(MPI_Comm_rank(raw)), ask!(MPI_Comm_size(raw)));
        complete(engine, ask!(MPI_Ibarrier(raw)))?;

        let mut node =
            ask!(MPI_Comm_split_type(raw, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL));
        let mut row = Row {
            node: rank,
            job_rank: ffi::int(ffi::world_rank()),
            message_limit: ffi::int(engine.state.settings.message_limit),
            wants_thread: wants_thread.into(),
            thread_level: ask!(MPI_Query_thread()),
            wants_profile: own_profile.is_on.into(),
            wants_trace: own_profile.has_trace.into(),
        };
        let (int, ints) =
            (ffi::datatype(NativeType::I32), ffi::int(size_of::<Row>() / size_of::<c_int>()));
        complete(engine, ask!(MPI_Ibcast((&raw mut row.node).cast(), 1, int, 0, node)))?;
        call!(MPI_Comm_free(&mut node));
        let mut table = vec![Row::default(); size as usize];
        let (from, into) = ((&raw const row).cast(), table.as_mut_ptr().cast());
        complete(engine, ask!(MPI_Iallgather(from, ints, int, into, ints, int, raw)))?;
        (raw, rank as usize, table)
    };
    let nodes = Partition::from_labels(table.iter().map(|row| row.node as usize));
    let has_thread = wants_thread && nodes.count() > 1;
    if let Err(error) = check_table(&table, has_thread) {
        // SAFETY: the communicator is ours, and nothing else knows of it.
        unsafe { call!(MPI_Comm_free(&mut { raw })) };
        let (text, is_reporter) = (error.to_string(), rank == 0);
        engine.state.agreed_errors.remember(Agreed { text, error: error.clone(), is_reporter });
        return settings.and(Err(error));
    }
    // A launcher may pass the variables only to the ranks on its own node, so the first rank decides.
    let (is_on, has_trace) = (table[0].wants_profile != 0, table[0].wants_trace != 0);
    let wanted = ProfileSettings { is_on, has_trace, ..own_profile.clone() };
    let is_whole_job = table.len() == world_size();
    let settings = settings.and_then(|()| match is_whole_job && rank == 0 {
        true => wanted.check_folder(),
        false => Ok(()),
    });
    let transport = Box::new(MpiTransport::new(raw, has_thread));
    let job_ranks = Ranks::new(table.iter().map(|row| row.job_rank as usize));
    let waiter = Waiter::new(engine, transport, rank, job_ranks);
    drop(table);
    if has_thread {
        // SAFETY: the endpoint is new, MPI allows any thread, and `MPI_Finalize` stops this one.
        let started = unsafe { engine.thread.serve(&waiter.endpoint) };
        started.unwrap_or_else(|error| ffi::abort(no_thread(ffi::world_rank(), &error)));
    }
    let whole = connect::whole(&waiter, Rc::new(nodes))?;
    ROOTS.with(|roots| roots.borrow_mut().push(Root { raw, whole: whole.clone(), is_run }));
    whole.agree(settings)?;
    profile::job::start(&whole, &wanted, is_whole_job).map(|()| whole)
}

/// Checks what must hold before the ranks can exchange a message of ours, even to agree on an error.
fn check_table(table: &[Row], has_thread: bool) -> Result<()> {
    let same = |name: &str, show: &dyn Fn(&Row) -> String| {
        let first = show(&table[0]);
        let Some(other) = table.iter().position(|row| show(row) != first) else { return Ok(()) };
        let sides = format!("rank 0 has {first} but rank {other} has {}", show(&table[other]));
        Err(Error::Mismatch { subject: format!("value of {name}"), sides })
    };
    same("HPC_MESSAGE_LIMIT", &|row| row.message_limit.to_string())?;
    same("HPC_PROGRESS", &|row| ["off", "thread"][row.wants_thread as usize].to_owned())?;
    // SAFETY: the statics are constants.
    let lower_levels = unsafe {
        [
            (ffi::RSMPI_THREAD_SINGLE, "SINGLE"),
            (ffi::RSMPI_THREAD_FUNNELED, "FUNNELED"),
            (ffi::RSMPI_THREAD_SERIALIZED, "SERIALIZED"),
        ]
    };
    let too_low = |(rank, row): (usize, &Row)| {
        let (_, level) = lower_levels.iter().find(|(level, _)| *level == row.thread_level)?;
        let cause = format!(
            "the progress thread needs MPI_THREAD_MULTIPLE, but MPI was initialized with \
             MPI_THREAD_{level}: ask MPI_Init_thread for MPI_THREAD_MULTIPLE, or set HPC_PROGRESS=off"
        );
        Some(Error::failed_as(ErrorKind::Unavailable, rank, cause))
    };
    table.iter().enumerate().filter(|_| has_thread).find_map(too_low).map_or(Ok(()), Err)
}
