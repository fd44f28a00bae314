//! Ranks as the threads of one process.

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use super::layout::Layout;
use super::life::{Patience, STACK_SIZE, live};
use super::local::{self, Local, Packet, Wire};
use crate::base::error::{BoxError, Error, Result};
use crate::base::settings::{MOST_THREADS, Settings, checked_message_limit};
use crate::comm::handle::Comm;
use crate::lifecycle::connect;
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
}

impl Threads {
    /// A job of 1 to 4,096 `ranks`, all on one node.
    pub fn new(ranks: usize) -> Self {
        Self { ranks, layout: Layout::ONE_NODE, message_limit: None }
    }

    /// Fills made-up nodes with `count` consecutive ranks each. Ranks of different nodes use messages.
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

    /// `watcher` hears of a failure at once, and is hung up on when all threads have stopped.
    pub(crate) fn run_watched<T: Send>(
        &self,
        program: impl Fn(&Comm) -> Result<T, BoxError> + Sync,
        watcher: Option<Sender<Error>>,
    ) -> Result<Vec<T>> {
        self.layout.check(self.ranks, MOST_THREADS)?;
        let mut settings = Settings::from_env()?;
        settings.message_limit =
            checked_message_limit(self.message_limit.unwrap_or(settings.message_limit))?;
        let mailboxes = (0..self.ranks).map(|_| Mailbox::default()).collect();
        let job = Arc::new(Job { mailboxes, ended: OnceLock::new(), watcher: Mutex::new(watcher) });
        let run_rank = |rank| {
            let host = Rank { job: Arc::clone(&job), patience: Patience::default() };
            let engine = Engine::new(Box::new(host), settings.clone());
            let transport = Box::new(Local::new(Line { job: Arc::clone(&job), rank }, rank));
            let surplus = transport.surplus();
            let waiter = Waiter::new(&engine, transport, (rank, self.ranks), None);
            let value = live(
                &engine.state,
                rank,
                || connect::whole(&waiter, Rc::new(self.layout.nodes(self.ranks))),
                &program,
            )
            .map(|value| (value, surplus.get()));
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

#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    /// Lets a rank that polls skip the lock.
    has_mail: AtomicBool,
    packets: Mutex<Vec<Packet>>,
}

struct Job {
    mailboxes: Box<[Mailbox]>,
    ended: OnceLock<Error>,
    watcher: Mutex<Option<Sender<Error>>>,
}

impl Job {
    fn end(&self, reason: Error) {
        if self.ended.set(reason.clone()).is_ok() {
            self.watcher
                .lock()
                .iter()
                .flat_map(|watcher| &**watcher)
                .for_each(|watcher| _ = watcher.send(reason.clone()));
        }
    }
}

struct Rank {
    job: Arc<Job>,
    patience: Patience,
}

impl Host for Rank {
    fn checkpoint(&self) -> Result<()> {
        self.job.ended.get().map_or(Ok(()), |reason| Err(self.patience.refuse(reason.clone())))
    }

    fn end_job(&self, reason: Error) {
        self.job.end(reason);
    }

    fn sharing(&self) -> Sharing {
        Sharing::Heap
    }
}

struct Line {
    job: Arc<Job>,
    rank: usize,
}

impl Wire for Line {
    fn post(&self, dest: usize, packet: Packet) {
        let mailbox = &self.job.mailboxes[dest];
        let mut packets = mailbox.packets.lock().expect("nothing panics under this lock");
        packets.push(packet);
        mailbox.has_mail.store(true, Ordering::Relaxed);
    }

    fn collect(&self, into: &mut Vec<Packet>) {
        let mailbox = &self.job.mailboxes[self.rank];
        if mailbox.has_mail.load(Ordering::Relaxed) {
            let mut packets = mailbox.packets.lock().expect("nothing panics under this lock");
            mailbox.has_mail.store(false, Ordering::Relaxed);
            std::mem::swap(&mut *packets, into);
        }
    }
}
