//! The frame of a collective call.
//!
//! Each starts with a *header exchange*, in which the ranks compare a *signature*: the call's name,
//! the arguments that must be equal, and any local failure. Small data rides along. Inside a shm
//! group the ranks publish bytes to each other through a *shm allgather*.

pub use crate::base::hash::checksum;
pub use crate::collective::context::{CollectiveCtx, agree, collective, spawn_collective};
pub use crate::collective::native::NativeTeam;
pub use crate::collective::signature::{CheckedArg, Signature};
pub use crate::net::shm_allgather::{Parts, ShmAllgather};
