#![doc = include_str!("../README.md")]

mod array;
mod copy;
mod error;
#[doc(hidden)]
pub mod internal;
mod number;
mod route;
mod section;
mod shape;
mod window;

pub use array::{ArrayRma, DistributedArray, Distribution, GhostUpdate, Ghosts, OpenArray};
pub use bytemuck;
pub use copy::{Sink, SinkBuffer, Source};
pub use error::Error;
pub use hpc_comm;
pub use ndarray;
pub use num_complex;
pub use number::{Integer, Number, Op};
pub use section::Section;
pub use window::{MutexGuard, OpenWindow, Request, Rma, Selection, Window};
