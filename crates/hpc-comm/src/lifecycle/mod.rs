//! Layer 10: how `Comm`s come to be, and how a job ends.

pub(crate) mod connect;
pub(crate) mod finish;
mod membership;
mod split;
