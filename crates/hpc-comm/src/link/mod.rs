//! Layer 5: links, which carry buffers from one rank to one other. [`crate::internal::link`] has the terms.
//!
//! A message goes through one of two shm buffers if the link has a pair that it fits, and otherwise
//! through the channel or a preposted receive. It carries the number of its round, so the routes
//! need no order among themselves.
//!
//! The sender makes the shm buffers, and their address rides on a message. It uses them only once it
//! sees that the receiver has attached, so a failure to attach loses nothing.
//!
//! A [`pipe`] is a link without rounds, for plain messages.

pub(crate) mod connect;
mod credit;
pub(crate) mod draft;
pub(crate) mod pipe;
pub(crate) mod rx;
pub(crate) mod sizing;
pub(crate) mod tx;
pub(crate) mod wire;
