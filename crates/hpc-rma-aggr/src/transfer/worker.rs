//! A background thread for file I/O. In the simulator the rank does the work itself, at once.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;
use std::{io, thread};

use hpc_comm::Comm;
use hpc_comm::internal::progress;

type Work = Box<dyn FnOnce() + Send>;

/// Runs closures one after another, off the rank's thread. They must not communicate.
///
/// Dropping it does not wait: the thread ends after the work already submitted.
pub(crate) struct Worker(Option<mpsc::Sender<Work>>);

/// A closure that was given to a [`Worker`].
pub(super) struct Pending(Option<mpsc::Receiver<thread::Result<()>>>);

impl Worker {
    /// Starts a thread called `name`.
    pub fn new(comm: &Comm, name: &str) -> io::Result<Self> {
        if progress::is_simulated(comm) {
            return Ok(Self(None));
        }
        let (queue, works) = mpsc::channel::<Work>();
        let serve = move || works.into_iter().for_each(|work| work());
        thread::Builder::new().name(name.to_owned()).spawn(serve)?;
        Ok(Self(Some(queue)))
    }

    /// Queues `work` behind what was submitted before.
    pub(super) fn submit(&self, comm: &Comm, work: impl FnOnce() + Send + 'static) -> Pending {
        let (sender, outcome) = mpsc::sync_channel(1);
        let (rank_thread, token) = (thread::current(), progress::thread_work_token(comm));
        let work = move || {
            // Nobody listens if the `Pending` was dropped.
            _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
            drop(token);
            rank_thread.unpark();
        };
        match &self.0 {
            Some(queue) => queue.send(Box::new(work)).expect("the thread outlives its queue"),
            None => work(),
        }
        progress::note_progress(comm);
        Pending(Some(outcome))
    }
}

impl Pending {
    /// Stands for work that needed no worker.
    pub const DONE: Self = Self(None);

    /// For use inside a poll: whether the work has ended, after which it must not be polled again.
    /// A panic of the work resumes here.
    pub fn poll(&self, comm: &Comm) -> bool {
        let Some(receiver) = &self.0 else { return true };
        let Ok(outcome) = receiver.try_recv() else {
            progress::note_awaited_thread(comm);
            return false;
        };
        progress::note_progress(comm);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        true
    }
}
