//! Futures without wakers, which the wait loop polls.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

#[inline]
pub(crate) fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// A future that is ready once `poll` returns a value.
pub fn until<R>(mut poll: impl FnMut() -> Option<R>) -> impl Future<Output = R> {
    std::future::poll_fn(move |_| poll().map_or(Poll::Pending, Poll::Ready))
}
