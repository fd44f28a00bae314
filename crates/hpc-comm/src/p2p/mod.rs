//! Layer 6: typed messages between two ranks.
//!
//! All `Comm`s of an endpoint share one pipe to each peer. A message's *label* says which `Comm` and
//! tag it belongs to. A *short* message travels whole. A *long* one is announced, and moves once its
//! receive has begun: in pieces through the pipe, or else as a message of its own on the transport.

mod blocking;
pub(crate) mod label;
mod long;
pub(crate) mod matcher;
pub(crate) mod peer;
mod posted;
mod queues;
pub(crate) mod room;
pub(crate) mod sending;
