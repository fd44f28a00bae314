//! The handle of a non-blocking call.

use std::cell::Cell;
use std::rc::Rc;

use super::task::Task;
use crate::base::error::Result;

/// An operation in flight, which goes on during any call into this library.
///
/// It owns its buffer until it is done, so the buffer cannot be touched meanwhile:
///
/// ```compile_fail,E0382
/// fn overwrite(comm: &hpc_comm::Comm, mut data: Vec<u8>) {
///     let request = comm.isend(1, data);
///     data[0] = 1;
/// }
/// ```
///
/// Dropping it withdraws a receive that no message has matched. Anything else finishes unobserved.
#[derive(Debug)]
#[must_use = "the result and any error come from `wait`"]
pub struct Request<T> {
    pub(crate) task: Task<Result<T>>,
    /// For a receive: whether a message has matched it.
    pub(crate) matched: Option<Rc<Cell<bool>>>,
}

impl<T> Request<T> {
    /// Advances everything in flight, and says whether [`Request::wait`] would return at once.
    pub fn test(&self) -> Result<bool> {
        self.task.test()
    }

    /// Waits for the operation's result.
    pub fn wait(self) -> Result<T> {
        self.task.wait()?
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        if self.matched.as_ref().is_some_and(|matched| !matched.get()) {
            self.task.cancel();
        }
    }
}

/// Gives users a task as a [`Request`].
pub fn request<T>(task: Task<Result<T>>) -> Request<T> {
    Request { task, matched: None }
}
