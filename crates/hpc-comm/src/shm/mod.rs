//! Layer 1: memory that the ranks of one node share, and the safe views into it.

pub(crate) mod address;
pub(crate) mod atomics;
pub(crate) mod buffer;
pub(crate) mod handshake;
#[cfg(target_os = "linux")]
mod memfd;
mod prefetch;
pub(crate) mod segment;

// The loom test compiles `atomics` against its own types.
use std::sync::atomic;
