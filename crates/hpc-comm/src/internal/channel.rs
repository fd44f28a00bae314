//! Messages between the ranks of one object.
//!
//! A *channel* is the object's private, ordered stream of messages. Its owner tells them apart by
//! their *kind*.

use crate::comm::handle::Comm;
pub use crate::net::channel::Channel;
pub use crate::net::inbox::{Kind, Message};

/// A [`Comm::send`] of `data` to `dest` and a [`Comm::recv`] from `source` at once.
#[inline]
pub fn sendrecv<T: bytemuck::Pod>(
    comm: &Comm,
    data: &[T],
    dest: usize,
    source: usize,
    into: &mut Vec<T>,
) -> Result<(), crate::Error> {
    comm.messages().exchange(data, dest, source, into)
}

/// The most bytes that one message of the transport carries. Channels split longer ones.
pub fn message_limit(comm: &Comm) -> usize {
    comm.endpoint().message_limit()
}
