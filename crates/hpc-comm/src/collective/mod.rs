//! The header exchange with which every collective starts, and the turn in which it runs.

mod boards;
pub(crate) mod call;
pub(crate) mod doubling;
mod fold;
mod native;
pub(crate) mod session;
