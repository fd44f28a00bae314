#![doc = include_str!("../README.md")]

mod config;
mod error;
mod extent;
pub mod hdf5;
mod layout;
pub mod npy;
pub mod placement;
mod plan;
mod scalar;
mod stats;
mod storage;
mod transfer;

pub use bytemuck;
pub use config::Config;
pub use error::Error;
pub use extent::{Block, Extent};
pub use half;
pub use hpc_comm;
pub use ndarray;
pub use num_complex;
pub use placement::Strategy;
pub use plan::{Aggregator, PendingCreate, Plan, Report};
pub use scalar::Scalar;
pub use stats::{Progress, Stats, Timing};
#[cfg(feature = "fault-injection")]
#[doc(hidden)]
pub use storage::Step;
