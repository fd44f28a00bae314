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

/// Keeps [`Waitable`] to the crates of this family, so that it can gain methods.
pub trait Sealed {}

/// An operation in flight, of any crate in this family.
///
/// ```
/// use hpc_comm::Waitable;
///
/// fn overlap<R: Waitable>(mut request: R, mut work: impl FnMut()) -> Result<R::Output, R::Error> {
///     while !request.test()? {
///         work();
///     }
///     request.wait()
/// }
/// # hpc_comm::Threads::new(1).run(|comm| {
/// comm.send(0, &[7_u8])?;
/// assert_eq!(overlap(comm.irecv::<u8>(0)?, || ())?, [7]);
/// # Ok(()) }).unwrap();
/// ```
pub trait Waitable: Sealed {
    /// What the operation gives back.
    type Output;
    /// The error type of its crate.
    type Error: std::error::Error + From<crate::Error> + Send + Sync + 'static;

    /// Advances everything in flight, and says whether this rank's part is done. Local.
    fn test(&mut self) -> Result<bool, Self::Error>;

    /// Waits for the result. It is collective only where the type's own `wait` says so.
    fn wait(self) -> Result<Self::Output, Self::Error>;
}

/// Implements [`Waitable`] by a type's own `test` and `wait`.
#[doc(hidden)]
#[macro_export]
macro_rules! impl_waitable {
    ([$($generics:tt)*] $type:ty => $output:ty, $error:ty) => {
        impl<$($generics)*> $crate::internal::progress::Sealed for $type {}

        impl<$($generics)*> $crate::Waitable for $type {
            type Output = $output;
            type Error = $error;

            fn test(&mut self) -> Result<bool, $error> {
                Self::test(self)
            }

            fn wait(self) -> Result<$output, $error> {
                Self::wait(self)
            }
        }
    };
}

impl_waitable!([T] Request<T> => T, crate::Error);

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
