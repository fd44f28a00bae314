//! What the two ends of a link have in common.

use std::io;

use crate::base::buffer::Buffer;
use crate::base::group::Partition;
use crate::net::channel::Channel;
use crate::net::inbox::kinds::FIRST_RESERVED;
use crate::net::inbox::{Kind, Message};

pub(super) const GREETING: Kind = 0;
pub(super) const DATA: Kind = 1;
pub(super) const CREDIT: Kind = 2;

/// What a channel brings for the links on it. Their owner hands it to the right one.
pub enum Mail {
    /// For [`LinkRx::deliver`](super::rx::LinkRx::deliver) of the link from this rank.
    Data(usize, Buffer),
    /// For [`LinkTx::credit`](super::tx::LinkTx::credit) of the link to this rank.
    Credit(usize),
}

impl Mail {
    /// For use inside a poll: the oldest mail on `channel`.
    #[inline]
    pub fn take(channel: &Channel) -> Option<Self> {
        let Message { source, kind, data } = channel.pop_if(|_, kind| kind < FIRST_RESERVED)?;
        if kind != CREDIT {
            return Some(Self::Data(source, data));
        }
        channel.count_received(source, 0);
        Some(Self::Credit(source))
    }
}

/// The best route to a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Itself,
    SharedMemory,
    Messages,
}

impl Reach {
    pub fn of(shm_groups: &Partition, channel: &Channel, peer: usize) -> Self {
        let rank = channel.group().rank;
        match shm_groups.part_of(peer) == shm_groups.part_of(rank) {
            true if peer == rank => Self::Itself,
            true => Self::SharedMemory,
            false => Self::Messages,
        }
    }
}

/// Whether a failure to share memory is no fault: too many offers are open at the moment, or the
/// sender has taken back its offer.
pub(super) fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::NotFound)
}

/// The shared memory, if it could be had. Otherwise the job says why, unless that is no fault.
pub(super) fn or_messages<T>(channel: &Channel, shared: io::Result<T>) -> Option<T> {
    if shared.as_ref().is_err_and(is_passing) { None } else { channel.or_messages(shared) }
}

/// A message's round and three flags. It follows the data of each message that is not in a shm buffer.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Label(pub u64);

impl Label {
    /// The flag of the link's owner.
    pub const MARKED: u64 = 1;
    /// The address of new shm buffers stands between the data and the label.
    pub const OFFER: u64 = 2;
    /// The message has come inside a barrier, which has counted it as traffic.
    pub const PARCEL: u64 = 4;

    #[inline]
    pub fn new(round: u64, is_marked: bool) -> Self {
        Self(round << 3 | u64::from(is_marked))
    }

    #[inline]
    pub fn round(self) -> u64 {
        self.0 >> 3
    }

    #[inline]
    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }
}

/// One rank's ends of two shm buffers, which take turns. It stands for the one whose turn it is.
pub(super) struct Alternating<End> {
    ends: [End; 2],
    turn: bool,
}

impl<End> Alternating<End> {
    pub fn new(ends: [End; 2]) -> Self {
        Self { ends, turn: false }
    }

    #[inline]
    pub fn advance(&mut self) {
        self.turn = !self.turn;
    }
}

impl<End> std::ops::Deref for Alternating<End> {
    type Target = End;

    #[inline]
    fn deref(&self) -> &End {
        &self.ends[usize::from(self.turn)]
    }
}

impl<End> std::ops::DerefMut for Alternating<End> {
    #[inline]
    fn deref_mut(&mut self) -> &mut End {
        &mut self.ends[usize::from(self.turn)]
    }
}
