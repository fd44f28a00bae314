//! Where the messages of one channel wait for its owner.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};

use super::counts::Class;
use crate::base::buffer::Buffer;

/// A label by which a channel's owner tells its messages apart. Must be below 2^31.
pub type Kind = u32;

/// The kinds that the core keeps for itself.
pub(crate) mod kinds {
    use super::Kind;

    pub const FIRST_RESERVED: Kind = 1 << 31;
    pub const ANNOUNCEMENT: Kind = FIRST_RESERVED;
    pub const CONTROL: Kind = FIRST_RESERVED + 1;
    pub const FOLD: Kind = FIRST_RESERVED + 2;
    pub const BARRIER: Kind = FIRST_RESERVED + 3;
    pub const SEGMENT: Kind = FIRST_RESERVED + 4;
    pub const STATEMENT: Kind = FIRST_RESERVED + 5;
    pub const NOTICE: Kind = FIRST_RESERVED + 6;
    /// A [service](crate::net::service)'s answer to a request.
    pub const ANSWER: Kind = FIRST_RESERVED + 7;
    /// News for the channel's owner that cannot wait until it looks into its inbox.
    pub const ALARM: Kind = FIRST_RESERVED + 8;
    /// A message that ends with an [`Upcoming`](crate::net::prefetch::Upcoming).
    pub const LONG: Kind = FIRST_RESERVED + 9;
    pub const PROFILE: Kind = FIRST_RESERVED + 10;
}

/// Ends each message of a channel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Trailer {
    pub channel: u64,
    /// The sender's rank in the channel's `Comm`.
    pub source: u32,
    pub kind: Kind,
}

impl Trailer {
    pub fn class(self) -> Class {
        match self.kind {
            kinds::CONTROL | kinds::NOTICE => Class::Control,
            kinds::FOLD => Class::Header,
            _ => Class::Data,
        }
    }
}

/// A message that has arrived whole.
#[derive(Debug)]
pub struct Message {
    /// The sender's rank.
    pub source: usize,
    /// The sender's label.
    pub kind: Kind,
    /// The bytes.
    pub data: Buffer,
}

/// A count of sends that have not finished.
pub(crate) type Unsent = Cell<usize>;

/// In order of arrival.
pub(super) type Inbox = RefCell<VecDeque<Message>>;
