//! Layer 3: how bytes get from one rank to another. Nothing here waits.

pub(crate) mod channel;
pub(crate) mod counts;
pub(crate) mod endpoint;
pub(crate) mod inbox;
pub(crate) mod native_windows;
pub(crate) mod preposted;
mod preposted_table;
pub(crate) mod shm_allgather;
pub(crate) mod transfer;
