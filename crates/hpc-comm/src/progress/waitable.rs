//! What the requests of all crates have in common, and waits for several of them.

use super::wait::{Interruptible, Waiter};
use crate::base::error::Error;

/// The loop in which a request is waited for.
pub struct WaitLoop(pub(crate) Waiter);

/// Keeps [`Waitable`] to the crates of this family, so that it can gain methods.
pub trait Sealed {
    #[doc(hidden)]
    fn wait_loop(this: &Self) -> WaitLoop;

    /// For use inside a poll: advances the request, and says whether this rank's part is done.
    #[doc(hidden)]
    fn is_finished(this: &mut Self) -> bool;
}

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
        impl<$($generics)*> $crate::Waitable for $type {
            type Output = $output;
            type Error = $error;

            fn test(&mut self) -> Result<bool, $error> {
                Self::test(self)
            }

            #[inline]
            fn wait(self) -> Result<$output, $error> {
                Self::wait(self)
            }
        }
    };
}

/// The position that a request had, and its result.
type Finished<R> = Option<(usize, <R as Waitable>::Output)>;

/// Waits until one of the `requests` has finished, and returns its index and its result. Returns
/// `None` if there are none. Local, unless the requests' own `wait` is collective.
///
/// The request is taken out as by `swap_remove(index)`, also if it has failed. Each call looks at
/// all requests before the one that it returns.
pub fn wait_any<R: Waitable>(requests: &mut Vec<R>) -> Result<Finished<R>, R::Error> {
    let Some(WaitLoop(waiter)) = requests.first().map(R::wait_loop) else { return Ok(None) };
    let poll = || requests.iter_mut().position(R::is_finished);
    let index = waiter.wait("wait_any", Interruptible::Yes, poll)?;
    Ok(Some((index, requests.swap_remove(index).wait()?)))
}

/// A [`wait_any`] that does not wait: it also returns `None` if no request has finished.
pub fn test_any<R: Waitable>(requests: &mut Vec<R>) -> Result<Finished<R>, R::Error> {
    let Some(WaitLoop(waiter)) = requests.first().map(R::wait_loop) else { return Ok(None) };
    let index = waiter.poll("test_any", || requests.iter_mut().position(R::is_finished))?;
    index.map(|index| Ok((index, requests.swap_remove(index).wait()?))).transpose()
}

/// Waits for all `requests`, and returns their results in the same order. Local, unless their own
/// `wait` is collective. The first error drops the rest.
pub fn wait_all<R: Waitable>(
    requests: impl IntoIterator<Item = R>,
) -> Result<Vec<R::Output>, R::Error> {
    requests.into_iter().map(R::wait).collect()
}

/// A request of any type, so that [`wait_any`] can wait for different ones at once.
///
/// ```
/// use hpc_comm::{AnyRequest, wait_any};
///
/// # hpc_comm::Threads::new(1).run(|comm| {
/// enum Event {
///     Work(Vec<f64>),
///     Stop,
/// }
/// let mut requests = vec![
///     AnyRequest::new(comm.tagged(1).irecv(0)?, |work| work.map(Event::Work)),
///     AnyRequest::new(comm.tagged(2).irecv::<u8>(0)?, |stop| stop.map(|_| Event::Stop)),
/// ];
/// comm.tagged(2).send(0, &[0_u8])?;
/// assert!(matches!(wait_any(&mut requests)?, Some((1, Ok(Event::Stop)))));
/// # Ok(()) }).unwrap();
/// ```
#[must_use = "the result and any error come from `wait`"]
pub struct AnyRequest<'a, T>(Box<dyn Erased<T> + 'a>);

trait Erased<T> {
    fn wait_loop(&self) -> WaitLoop;
    fn is_finished(&mut self) -> bool;
    fn wait(self: Box<Self>) -> T;
}

impl<R: Waitable, T, F: FnOnce(Result<R::Output, R::Error>) -> T> Erased<T> for (R, F) {
    fn wait_loop(&self) -> WaitLoop {
        R::wait_loop(&self.0)
    }

    fn is_finished(&mut self) -> bool {
        R::is_finished(&mut self.0)
    }

    fn wait(self: Box<Self>) -> T {
        (self.1)(self.0.wait())
    }
}

impl<'a, T> AnyRequest<'a, T> {
    /// Wraps `request`. Its result, or its error, passes through `convert`.
    pub fn new<R: Waitable + 'a>(
        request: R,
        convert: impl FnOnce(Result<R::Output, R::Error>) -> T + 'a,
    ) -> Self {
        Self(Box::new((request, convert)))
    }
}

impl<T> Sealed for AnyRequest<'_, T> {
    fn wait_loop(this: &Self) -> WaitLoop {
        this.0.wait_loop()
    }

    fn is_finished(this: &mut Self) -> bool {
        this.0.is_finished()
    }
}

impl<T> Waitable for AnyRequest<'_, T> {
    type Output = T;
    type Error = Error;

    fn test(&mut self) -> Result<bool, Error> {
        let WaitLoop(waiter) = self.0.wait_loop();
        Ok(waiter.poll("a polling loop", || self.0.is_finished().then_some(()))?.is_some())
    }

    fn wait(self) -> Result<T, Error> {
        Ok(self.0.wait())
    }
}

impl<T> std::fmt::Debug for AnyRequest<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AnyRequest").finish_non_exhaustive()
    }
}
