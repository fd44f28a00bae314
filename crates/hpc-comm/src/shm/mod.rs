//! Layer 1: memory that the ranks of one node share, and the safe views into it.

pub(crate) mod address;
pub(crate) mod allgather;
pub(crate) mod arena;
pub(crate) mod atomics;
pub(crate) mod buffer;
mod cache_hints;
#[cfg(target_os = "linux")]
mod cgroup;
pub(crate) mod handshake;
#[cfg(target_os = "linux")]
mod memfd;
pub(crate) mod ring;
pub(crate) mod segment;
pub(crate) mod spares;
pub(crate) mod stripes;
pub(crate) mod tree;

// The protocols take their atomics from here, so that the loom tests can compile the same files
// against loom's.
use std::sync::atomic;
