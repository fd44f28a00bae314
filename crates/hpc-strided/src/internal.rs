//! Windows of bytes whose elements take a type for each call, for `hpc-armci`. It is not part of the
//! public API, and may change in any release.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::window::RmaRoute;

use crate::error::Result;
use crate::section::Section;
use crate::window::{OpenWindow, Rma, Window};

/// Makes and opens a window of `len` bytes. Collective, and `call` is checked.
///
/// Between nodes it takes requests unless `HPC_RMA` says otherwise: MPI's windows are costly to make,
/// and its accumulates are atomic for one type only.
pub fn untyped_window(
    comm: &Comm,
    call: Signature,
    len: usize,
    mutexes: usize,
) -> Result<OpenWindow<u8>> {
    Window::create(comm, call, len, mutexes, Some(RmaRoute::Messages))?.open()
}

/// The bytes as elements of the type `T`, of which the first starts at the byte `offset`. That must be
/// aligned for `T`, and inside the bytes of each rank that the result is used on.
#[inline]
pub fn typed<'a, T: Pod>(bytes: &Rma<'a, u8>, offset: usize) -> Rma<'a, T> {
    assert!(offset.is_multiple_of(align_of::<T>()), "the element is not aligned");
    bytes.cast(offset)
}

/// Where this process finds the bytes of `rank`, if it shares memory with that rank.
pub fn address_of(bytes: &Rma<'_, u8>, rank: usize) -> Option<*mut u8> {
    Some(bytes.router.epoch.address_of(rank)?.wrapping_add(bytes.router.base))
}

/// Sends the small operations that wait for others to follow, without waiting for their effect.
#[inline]
pub fn send_now(bytes: &Rma<'_, u8>) -> Result<()> {
    bytes.router.send_now()
}

/// Whether non-blocking calls to one target take effect in order with all others, as requests do.
#[inline]
pub fn keeps_order(bytes: &Rma<'_, u8>) -> bool {
    bytes.router.epoch.native().is_none()
}

/// Whether some element occurs twice in `section`.
pub fn overlaps_itself(section: &Section) -> bool {
    section.overlaps_itself()
}
