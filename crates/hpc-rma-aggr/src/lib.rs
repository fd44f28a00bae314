#![doc = include_str!("../README.md")]

mod config;
mod error;
mod extent;
mod layout;
pub mod npy;
pub mod placement;
mod plan;
mod stats;
mod storage;
mod transfer;

pub use bytemuck;
pub use config::Config;
pub use error::Error;
pub use extent::{Block, Extent};
pub use hpc_comm;
pub use num_complex;
pub use placement::Strategy;
pub use plan::{Aggregator, PendingCreate, Plan, Report};
pub use stats::{Progress, Stats, Timing};
#[cfg(feature = "fault-injection")]
#[doc(hidden)]
pub use storage::Step;
