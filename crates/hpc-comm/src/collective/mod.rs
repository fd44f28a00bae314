//! Layer 8: the header exchange with which every collective starts, and the turn in which it runs.

mod basic;
pub(crate) mod context;
pub(crate) mod doubling;
mod fold;
pub(crate) mod native;
mod segments;
pub(crate) mod signature;
pub(crate) mod tables;
