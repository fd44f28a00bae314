#![doc = include_str!("../README.md")]
#![cfg(feature = "mpi")]

mod allocations;
mod arguments;
mod blocks;
mod entry;
mod error;
mod exports;
mod groups;
mod job;
mod mutexes;
mod one_sided;
mod pending;
mod reductions;
mod runtime;
mod store;
mod thread_level;
mod vectors;
