//! Layer 3: how bytes get from one rank to another. Nothing here waits.

pub(crate) mod barrier;
pub(crate) mod channel;
pub(crate) mod counts;
pub(crate) mod effort;
pub(crate) mod endpoint;
pub(crate) mod inbox;
pub(crate) mod intake;
mod outbox;
mod parcels;
pub(crate) mod prefetch;
pub(crate) mod preposted;
mod preposted_table;
pub(crate) mod retired_windows;
pub(crate) mod service;
pub(crate) mod shm_allgather;
mod shm_fold;
pub(crate) mod transfer;
