//! A background thread for blocking work, such as file I/O. The simulator runs the work inline.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::{Arc, mpsc};

use crate::state::rank::RankState;

type Work = Box<dyn FnOnce() + Send>;

/// Runs closures one after another, off the rank's thread. They must not communicate.
///
/// Dropping it does not wait: the thread ends after the work already submitted.
pub struct Worker {
    state: Rc<RankState>,
    queue: Option<mpsc::Sender<Work>>,
}

impl Worker {
    /// Starts a thread called `name`.
    pub(crate) fn new(state: &Rc<RankState>, name: &str) -> std::io::Result<Self> {
        let state = Rc::clone(state);
        if state.host.simulator().is_some() {
            return Ok(Self { state, queue: None });
        }
        let (queue, works) = mpsc::channel::<Work>();
        let serve = move || works.into_iter().for_each(|work| work());
        std::thread::Builder::new().name(name.to_owned()).spawn(serve)?;
        Ok(Self { state, queue: Some(queue) })
    }

    /// Queues `work` behind what was submitted before.
    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<T> {
        let (sender, output) = mpsc::sync_channel(1);
        let (rank_thread, at_work) =
            (std::thread::current(), Arc::clone(&self.state.work_on_threads));
        let work = move || {
            // Nobody listens if the `Pending` was dropped.
            let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
            drop(at_work);
            rank_thread.unpark();
        };
        match &self.queue {
            Some(queue) => {
                queue.send(Box::new(work)).expect("the thread lives as long as its queue")
            }
            None => work(),
        }
        self.state.note_progress();
        Pending { state: Rc::clone(&self.state), output }
    }
}

/// The future output of a closure given to a [`Worker`].
pub struct Pending<T> {
    state: Rc<RankState>,
    output: mpsc::Receiver<std::thread::Result<T>>,
}

impl<T> Pending<T> {
    /// For use inside a poll: takes the output once it is there. A panic of the work resumes here.
    pub fn try_take(&self) -> Option<T> {
        let Ok(output) = self.output.try_recv() else {
            self.state.backoff.wants_nap.set(true);
            return None;
        };
        self.state.note_progress();
        Some(output.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}
