//! Layer 11: the three ways to run ranks.

mod layout;
mod life;
mod local;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
pub(crate) mod sim;
pub(crate) mod threads;
