#![doc = include_str!("../README.md")]

mod backend;
mod buffer;
mod collective;
mod comm;
mod connect;
mod error;
mod group;
#[doc(hidden)]
pub mod internal;
mod net;
mod p2p;
mod request;
mod run;
mod runtime;
mod settings;
mod shm;
#[cfg(feature = "testing")]
pub mod testing;
mod traffic;
mod value;
mod window;

pub use backend::sim::{Sim, SimError};
pub use backend::threads::Threads;
pub use bytemuck;
pub use comm::Comm;
pub use error::{BoxError, Error};
#[cfg(feature = "mpi")]
pub use mpi;
pub use request::Request;
pub use run::run;
pub use traffic::Traffic;
