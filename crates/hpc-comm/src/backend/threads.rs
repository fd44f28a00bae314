//! Ranks as the threads of one process.

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use super::layout::Layout;
use super::life::{Refusals, STACK_SIZE, live, no_thread};
use super::local::{self, Local, Packet, Wire};
use crate::base::error::{BoxError, Error, Result};
use crate::base::ranks::Ranks;
use crate::base::settings::{MOST_THREADS, Settings, checked_message_limit};
use crate::comm::handle::Comm;
use crate::lifecycle::connect;
use crate::profile;
use crate::progress::engine::Engine;
use crate::progress::wait::Waiter;
use crate::shm::segment::Sharing;
use crate::state::host::Host;

/// Runs a program with one thread for each rank. It needs no MPI, and obeys the `HPC_*` variables.
///
/// ```
/// let ranks = hpc_comm::Threads::new(3).run(|comm| {
///     comm.barrier()?;
///     Ok(comm.rank())
/// })?;
/// assert_eq!(ranks, [0, 1, 2]);
/// # Ok::<(), hpc_comm::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Threads {
    ranks: usize,
    layout: Layout,
    message_limit: Option<usize>,
    progress_thread: bool,
}

impl Threads {
    /// A job of 1 to 4,096 `ranks`, all on one node.
    pub fn new(ranks: usize) -> Self {
        Self { ranks, layout: Layout::ONE_NODE, message_limit: None, progress_thread: false }
    }

    /// Fills made-up nodes with `count` consecutive ranks each. Ranks of different nodes share no
    /// memory, and use messages.
    pub fn ranks_per_node(self, count: usize) -> Self {
        Self { layout: Layout::RanksPerNode(count), ..self }
    }

    /// Puts each rank on a made-up node. Ranks with equal labels share one.
    pub fn nodes(self, labels: impl IntoIterator<Item = usize>) -> Self {
        Self { layout: Layout::Labels(labels.into_iter().collect()), ..self }
    }

    /// Splits messages at `bytes` (32 B to 1 GiB), whatever `HPC_MESSAGE_LIMIT` says.
    pub fn message_limit(self, bytes: usize) -> Self {
        Self { message_limit: Some(bytes), ..self }
    }

    /// Gives each rank a [progress thread](crate::Options::progress_thread), if there are several
    /// made-up nodes.
    pub fn progress_thread(self, progress_thread: bool) -> Self {
        Self { progress_thread, ..self }
    }

    /// Runs `program` on every rank, and returns the results in rank order.
    ///
    /// The first error or panic ends the job: every other rank's next call fails, and this returns
    /// that first error once all threads have stopped.
    pub fn run<T: Send>(
        &self,
        program: impl Fn(&Comm) -> Result<T, BoxError> + Sync,
    ) -> Result<Vec<T>> {
        self.run_watched(program, None)
    }

    /// Like [`Threads::run`], and sends the first failure to `watcher` as soon as it happens.
    /// `watcher` is dropped when all threads have stopped.
    pub(crate) fn run_watched<T: Send>(
        &self,
        program: impl Fn(&Comm) -> Result<T, BoxError> + Sync,
        watcher: Option<Sender<Error>>,
    ) -> Result<Vec<T>> {
        self.layout.check(self.ranks, MOST_THREADS)?;
        let mut settings = Settings::from_env()?;
        settings.message_limit =
            checked_message_limit(self.message_limit.unwrap_or(settings.message_limit))?;
        settings.profile.check_folder()?;
        let queues = (0..self.ranks).map(|_| Queue::default()).collect();
        let job = Arc::new(Job { queues, ended: OnceLock::new(), watcher: Mutex::new(watcher) });
        let run_rank = |rank| {
            let host = Rank { job: Arc::clone(&job), refusals: Refusals::default() };
            let engine = Engine::new(Box::new(host), settings.clone());
            let transport = Local::new(QueueWire { job: Arc::clone(&job), rank }, rank);
            let waiter =
                Waiter::new(&engine, Box::new(transport.clone()), rank, Ranks::all(self.ranks));
            let connect = || {
                let nodes = self.layout.nodes(self.ranks);
                if settings.wants_thread(self.progress_thread) && nodes.count() > 1 {
                    // SAFETY: the endpoint is new, and all that twins share is behind locks.
                    #[allow(unsafe_code)]
                    let started = unsafe { engine.thread.serve(&waiter.endpoint) };
                    started.map_err(|error| no_thread(rank, &error))?;
                }
                let whole = connect::whole(&waiter, Rc::new(nodes))?;
                profile::job::start(&whole, &settings.profile, true).map(|()| whole)
            };
            let value = live(&engine.state, rank, connect, &program);
            let value = value.map(|value| (value, transport.surplus()));
            engine.shut_down();
            value
        };
        let values: Vec<_> = thread::scope(|scope| {
            let start = |rank| {
                let builder =
                    thread::Builder::new().name(format!("rank {rank}")).stack_size(STACK_SIZE);
                let refused = |error| {
                    job.end(Error::failed(rank, format_args!("its thread cannot start: {error}")))
                };
                builder.spawn_scoped(scope, move || run_rank(rank)).map_err(refused).ok()
            };
            let threads: Vec<_> = (0..self.ranks).map_while(start).collect();
            threads
                .into_iter()
                .filter_map(|thread| thread.join().expect("a rank catches its panics"))
                .collect()
        });
        // A rank may have leaked its `Comm`, and with it the job.
        job.watcher.lock().iter_mut().for_each(|watcher| **watcher = None);
        job.ended.get().map_or_else(|| Ok(local::results(values)), |reason| Err(reason.clone()))
    }
}

/// The packets that have been sent to one rank.
#[derive(Default)]
#[repr(align(128))]
struct Queue {
    /// Lets a rank that polls skip the lock.
    has_packets: AtomicBool,
    packets: Mutex<Vec<Packet>>,
}

struct Job {
    queues: Box<[Queue]>,
    ended: OnceLock<Error>,
    watcher: Mutex<Option<Sender<Error>>>,
}

impl Job {
    fn end(&self, reason: Error) {
        if self.ended.set(reason.clone()).is_ok()
            && let Ok(Some(watcher)) = self.watcher.lock().as_deref()
        {
            let _ = watcher.send(reason);
        }
    }
}

struct Rank {
    job: Arc<Job>,
    refusals: Refusals,
}

impl Host for Rank {
    fn checkpoint(&self) -> Result<()> {
        self.job.ended.get().map_or(Ok(()), |reason| Err(self.refusals.refuse(reason.clone())))
    }

    fn end_job(&self, reason: Error) {
        self.job.end(reason);
    }

    fn sharing(&self) -> Sharing {
        Sharing::Heap
    }
}

/// One rank's access to the queues.
#[derive(Clone)]
struct QueueWire {
    job: Arc<Job>,
    rank: usize,
}

impl Wire for QueueWire {
    fn post(&self, dest: usize, packet: Packet) {
        let queue = &self.job.queues[dest];
        let mut packets = queue.packets.lock().expect("nothing panics under this lock");
        packets.push(packet);
        queue.has_packets.store(true, Ordering::Relaxed);
    }

    fn collect(&self, into: &mut Vec<Packet>) {
        let queue = &self.job.queues[self.rank];
        if queue.has_packets.load(Ordering::Relaxed) {
            let mut packets = queue.packets.lock().expect("nothing panics under this lock");
            queue.has_packets.store(false, Ordering::Relaxed);
            std::mem::swap(&mut *packets, into);
        }
    }
}
