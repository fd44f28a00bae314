#![doc = include_str!("../README.md")]

mod declare;
mod error;
mod exchange;
mod ghosts;
mod grid;
mod leavers;
mod links;
mod migrate;
mod packing;
mod peers;
mod round;
mod stream;
mod system;

pub use bytemuck;
pub use error::Error;
pub use ghosts::{GhostPlan, GhostRound, GhostSend};
pub use grid::{Arrival, DirectedExchange, DirectedRound, Grid, Stencil};
pub use hpc_comm;
pub use links::RoundStats;
pub use migrate::Column;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use packing::{Message, Reserved, SendBuffer, Size};
pub use peers::{Peers, Ranks};
pub use round::Round;
pub use serde;
pub use stream::{Outbox, StreamStats, stream};
pub use system::BufferSystem;
