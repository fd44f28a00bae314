//! The handle of a non-blocking call.

use std::rc::Rc;

use super::task::Task;
use super::wait::{Interruptible, Waiter};
use super::waitable::{Sealed, WaitLoop};
use crate::base::error::Result;

/// What a [`Request`] waits for.
pub(crate) trait Operation<T> {
    /// A poll.
    fn is_finished(&self) -> bool;

    /// The result, once it has finished. Only once.
    fn take(&self) -> Result<T>;

    /// Called when the request is gone.
    fn release(self: Rc<Self>) {}
}

impl<T> Operation<T> for Task<Result<T>> {
    fn is_finished(&self) -> bool {
        self.is_finished()
    }

    fn take(&self) -> Result<T> {
        self.try_take().expect("the task has finished")
    }
}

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
#[must_use = "the result and any error come from `wait`"]
pub struct Request<T> {
    waiter: Waiter,
    what: &'static str,
    /// `None` if it finished at its start, with the `result`.
    operation: Option<Rc<dyn Operation<T>>>,
    result: Option<T>,
}

impl<T> Request<T> {
    #[inline]
    pub(crate) fn new(
        waiter: &Waiter,
        what: &'static str,
        operation: Rc<dyn Operation<T>>,
    ) -> Self {
        Self { waiter: waiter.clone(), what, operation: Some(operation), result: None }
    }

    #[inline]
    pub(crate) fn finished(waiter: &Waiter, what: &'static str, result: T) -> Self {
        Self { waiter: waiter.clone(), what, operation: None, result: Some(result) }
    }

    #[inline]
    fn poll(&self) -> Option<()> {
        self.operation.as_ref().is_none_or(|operation| operation.is_finished()).then_some(())
    }

    /// Advances everything in flight, and says whether [`Request::wait`] would return at once.
    pub fn test(&self) -> Result<bool> {
        Ok(self.waiter.poll(self.what, || self.poll())?.is_some())
    }

    /// Waits for the operation's result.
    #[inline]
    pub fn wait(mut self) -> Result<T> {
        self.waiter.wait(self.what, Interruptible::Yes, || self.poll())?;
        match &self.operation {
            Some(operation) => operation.take(),
            None => Ok(self.result.take().expect("it finished at its start")),
        }
    }
}

impl<T> Sealed for Request<T> {
    fn wait_loop(this: &Self) -> WaitLoop {
        WaitLoop(this.waiter.clone())
    }

    #[inline]
    fn is_finished(this: &mut Self) -> bool {
        this.poll().is_some()
    }
}

impl_waitable!([T] Request<T> => T, crate::Error);

impl<T> Unpin for Request<T> {}

impl<T> Drop for Request<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(operation) = self.operation.take() {
            operation.release();
        }
    }
}

impl<T> std::fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Request").field(&self.what).finish()
    }
}

/// Gives users a task as a [`Request`].
pub fn request<T: 'static>(task: Task<Result<T>>) -> Request<T> {
    let (waiter, what) = task.home();
    Request::new(&waiter.clone(), what, Rc::new(task))
}
