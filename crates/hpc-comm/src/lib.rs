#![doc = include_str!("../README.md")]

mod backend;
mod base;
mod collective;
mod comm;
#[doc(hidden)]
pub mod internal;
mod kernels;
mod lifecycle;
mod link;
mod net;
mod p2p;
pub mod profile;
mod progress;
mod record;
mod run;
mod shm;
mod state;
#[cfg(feature = "testing")]
pub mod testing;
mod transport;
mod window;

pub use backend::sim::builder::{Sim, SimError};
pub use backend::sim::cost_model::{CostModel, Prediction};
pub use backend::threads::Threads;
pub use base::error::{BoxError, Error, ErrorKind};
pub use base::traffic::Traffic;
pub use bytemuck;
pub use comm::handle::Comm;
pub use comm::messages::Tagged;
#[cfg(feature = "mpi")]
pub use mpi;
pub use p2p::label::Envelope;
pub use progress::request::Request;
pub use progress::waitable::{AnyRequest, Waitable, test_any, wait_all, wait_any};
pub use run::{Options, run};
pub use state::timing::Region;
