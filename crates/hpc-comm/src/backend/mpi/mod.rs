//! Ranks as MPI processes.
#![allow(unsafe_code)]

mod arithmetic;
mod call_watchdog;
mod datatypes;
mod ffi;
mod group;
mod interop;
pub(crate) mod process;
mod transport;
mod window;
