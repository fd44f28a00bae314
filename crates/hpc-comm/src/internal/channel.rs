//! Messages between the ranks of one object.
//!
//! A *channel* is the object's private, ordered stream of messages. A *preposted receive* is posted
//! before its message comes, for a peer whose messages have one known length. A *shm buffer* is shared
//! memory that one rank fills and one other reads in place.

use crate::comm::handle::Comm;
pub use crate::net::channel::Channel;
pub use crate::net::counts::Counter;
pub use crate::net::inbox::{Kind, Message};
pub use crate::net::preposted::{PrepostedAddress, PrepostedRecv, PrepostedSend};
pub use crate::shm::address::SegmentAddress;
pub use crate::shm::buffer::{ShmBufferReader, ShmBufferWriter};
pub use crate::shm::segment::Offer;

/// The most bytes that one message of the transport carries. Channels split longer ones.
pub fn message_limit(comm: &Comm) -> usize {
    comm.endpoint().message_limit()
}
