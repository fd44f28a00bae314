//! Layer 9: memory that other ranks read and write without its owner taking part.
#![allow(unsafe_code)]

pub(crate) mod byte_window;
pub(crate) mod epoch;
mod exposure;
mod failure;
pub(crate) mod memory;
mod opening;
mod requests;
pub(crate) mod server;
pub(crate) mod shared;
mod small;
mod target_side;
pub(crate) mod view;
pub(crate) mod words;
