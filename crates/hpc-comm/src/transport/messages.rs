//! What a back end must do to move bytes: a small subset of MPI's point-to-point calls.
#![allow(unsafe_code)]

use super::native::{NativeGroup, NativeType, RmaSupport};
use super::tags::Tag;
use super::window::RawWindow;

/// A send or receive in flight.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Handle(pub usize);

/// Messages between one pair with one tag arrive in order. Nothing here blocks, and a failure
/// ends the job. Ranks are given by their address: their rank in the transport's communicator.
pub(crate) trait Transport {
    /// Starts a send. A `synchronous` one finishes only once a receive has matched it.
    ///
    /// # Safety
    /// `data` must stay valid and unchanged until `test` reports the end, and fit the size limit.
    unsafe fn send(&self, dest: usize, tag: Tag, data: *const [u8], synchronous: bool) -> Handle;

    /// The source and length of the next message that no receive has matched.
    fn probe(&self, tag: Tag) -> Option<(usize, usize)>;

    /// Starts a receive.
    ///
    /// # Safety
    /// `into` must stay valid and untouched until `test` reports the end or `cancel` returns. The
    /// message must fit: Open MPI writes a longer one past the end.
    unsafe fn receive(&self, source: usize, tag: Tag, into: *mut [u8]) -> Handle;

    /// `None` while in flight. Then, once, the length received (any number for a send).
    fn test(&self, handle: Handle) -> Option<usize>;

    /// Gives up a receive.
    fn cancel(&self, handle: Handle);

    /// Lets messages move. The simulator and the threads need this before `probe` and `test`.
    fn progress(&self) {}

    /// A second way into the same messages, with handles of its own.
    fn twin(&self) -> Box<dyn Transport>;

    /// Whether windows should go through MPI when `HPC_RMA` is not set, and whether they can.
    fn rma_support(&self) -> RmaSupport;

    /// `MPI_Win_create` over the ranks at `addresses`, which must all call this next. It blocks.
    /// Returns `None` on all of them if this MPI refuses, or miscomputes accumulates of `element`.
    ///
    /// # Safety
    /// `memory` must be whole pages, and stay valid until the window is freed or dropped.
    unsafe fn window(
        &self,
        addresses: &[usize],
        memory: *mut [u8],
        element: Option<NativeType>,
    ) -> Option<Box<dyn RawWindow>>;

    /// MPI's own communicator for these ranks, on the MPI back end. They must all call this next.
    fn native_group(&self, _addresses: &[usize]) -> Option<Box<dyn NativeGroup>> {
        None
    }
}
