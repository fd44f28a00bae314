#![doc = include_str!("../README.md")]

mod declare;
mod error;
mod exchange;
mod mailbox;
mod packing;
mod peers;
mod round;
mod stream;
mod system;

pub use bytemuck;
pub use error::Error;
pub use hpc_comm;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use packing::{Message, Reserved, SendBuffer, Size};
pub use peers::{Peers, Ranks};
pub use round::{Round, RoundStats};
pub use serde;
pub use stream::{Outbox, StreamStats, stream};
pub use system::BufferSystem;
