//! Non-blocking puts, gets and accumulates.

use bytemuck::Pod;
use hpc_comm::internal::progress;

use super::selection::sealed::Elements;
use super::{Rma, Selection};
use crate::copy::{Input, Output, SinkBuffer, Source};
use crate::error::Result;
use crate::number::{Number, Op, Update};
use crate::route::{Action, Mode, Router, Transfer};

/// An operation in flight, which owns its buffer until [`Request::wait`] hands it back.
///
/// It is in no order with other calls until it has finished. If it is dropped or forgotten, a put or
/// accumulate still takes effect by the next flush, and the result of a get is discarded: its memory
/// is freed at the end of the epoch.
///
/// ```compile_fail,E0382
/// fn too_early(rma: &hpc_strided::Rma<f64>, buffer: Vec<f64>) -> f64 {
///     let request = rma.iget(0, 0..8, buffer);
///     buffer[0]
/// }
/// ```
#[must_use = "wait for the request to get its buffer back"]
pub struct Request<'a, B> {
    router: Router<'a>,
    transfer: Transfer,
    buffer: B,
    /// Neither MPI nor a peer ever holds the buffer: results are copied in when the wait ends.
    output: fn(&mut B) -> Option<Output<'_>>,
}

impl<B> Request<'_, B> {
    /// Advances the operation, and says whether [`Request::wait`] would return at once. Local.
    pub fn test(&mut self) -> Result<bool> {
        let poll = || self.transfer.poll(&self.router).then_some(());
        Ok(progress::poll(self.router.epoch.comm(), poll)?.is_some())
    }

    /// Waits until the operation has taken effect, and returns its buffer. One-sided.
    pub fn wait(mut self) -> Result<B> {
        let _call = progress::time_call(self.router.epoch.comm(), "the end of a one-sided call");
        self.transfer.finish(&self.router, (self.output)(&mut self.buffer).as_mut())?;
        Ok(self.buffer)
    }
}

impl<B> progress::Sealed for Request<'_, B> {
    fn wait_loop(this: &Self) -> progress::WaitLoop {
        progress::wait_loop(this.router.epoch.comm())
    }

    fn is_finished(this: &mut Self) -> bool {
        this.transfer.poll(&this.router)
    }
}

hpc_comm::impl_waitable!([B] Request<'_, B> => B, crate::Error);

impl<'a, T: Pod> Rma<'a, T> {
    /// Starts to copy `data` to the elements `at` of `target`. One-sided: the request hands `data`
    /// back.
    pub fn iput<B: Source<T>>(
        &self,
        target: usize,
        at: impl Selection,
        data: B,
    ) -> Result<Request<'a, B>> {
        self.start_store(target, at.elements(), Action::Put, data)
    }

    /// Starts to copy the elements `at` of `target` to `into`. One-sided: the request hands `into`
    /// back.
    pub fn iget<B: SinkBuffer<T>>(
        &self,
        target: usize,
        at: impl Selection,
        mut into: B,
    ) -> Result<Request<'a, B>> {
        let (router, at) = (self.router, at.elements());
        let transfer = router.launch(target, at, Action::Get, None, Some(into.output()))?;
        Ok(Request { router, transfer, buffer: into, output: |into| Some(into.output()) })
    }

    fn start_store<B: Source<T>>(
        &self,
        target: usize,
        at: Elements<'_>,
        action: Action,
        data: B,
    ) -> Result<Request<'a, B>> {
        let transfer = self.router.launch(target, at, action, Some(data.input()), None)?;
        Ok(Request { router: self.router, transfer, buffer: data, output: |_| None })
    }
}

impl<'a, T: Number> Rma<'a, T> {
    /// Starts to add `scale * data` to the elements `at` of `target`. One-sided: the request hands
    /// `data` back.
    pub fn iaccumulate<B: Source<T>>(
        &self,
        target: usize,
        at: impl Selection,
        data: B,
        scale: T,
    ) -> Result<Request<'a, B>> {
        self.start_store(target, at.elements(), Action::Accumulate(Update::scaled_sum(scale)), data)
    }

    /// Starts to combine `data` with the elements `at` of `target`. One-sided: the request hands
    /// `data` back.
    pub fn iaccumulate_with<B: Source<T>>(
        &self,
        target: usize,
        at: impl Selection,
        data: B,
        op: Op,
    ) -> Result<Request<'a, B>> {
        self.start_store(target, at.elements(), Action::Accumulate(Update::new::<T>(op)), data)
    }
}

impl Router<'_> {
    fn launch(
        &self,
        target: usize,
        at: Elements<'_>,
        action: Action,
        operand: Option<Input<'_>>,
        mut result: Option<Output<'_>>,
    ) -> Result<Transfer> {
        let _call = progress::time_call(self.epoch.comm(), "the start of a one-sided call");
        let extent = result.as_ref().map(Output::extent);
        self.checked(target, at, action, operand, extent, |operation| {
            self.start(operation, Mode::NonBlocking, result.as_mut())
        })
    }
}

impl<B> std::fmt::Debug for Request<'_, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
