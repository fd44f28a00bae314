//! Bytes that other ranks read and write during an *epoch*, which all ranks enter and leave together.
//!
//! A target in the same shm group is reached directly, under locks that each cover a *stripe* of its
//! bytes. Others are reached by MPI's one-sided calls, or by requests that the target serves:
//! during its calls, or on its progress thread.

pub use crate::base::lengths::Lengths;
pub use crate::base::settings::RmaRoute;
pub use crate::shm::stripes::stripe_len_for;
pub use crate::window::byte_window::ByteWindow;
pub use crate::window::epoch::{Epoch, Question};
pub use crate::window::memory::Lease;
pub use crate::window::server::Handler;
pub use crate::window::shared::Route;
pub use crate::window::view::{View, ViewMut};
pub use crate::window::words::LONGEST_SMALL;

/// How many of this rank's epochs have ended in a failure, which may have cut other calls short.
#[inline]
pub fn failed_epochs(comm: &crate::Comm) -> u64 {
    comm.state().failed_epochs.get()
}
