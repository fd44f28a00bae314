//! How one rank's message of a round reaches another.
//!
//! A message goes through one of two shm buffers in shared memory if the pair has shm buffers that
//! it fits, and otherwise through the channel or a preposted receive. It carries the number of its
//! round, so the routes need no order among themselves, and each holds back a hasty sender in its
//! own way.
//!
//! A sender that keeps missing shm buffers makes new ones, and their address rides on a message. It
//! uses them only once it sees that the receiver has attached, so a failure to attach loses
//! nothing.

mod credit;
mod draft;
mod inbound;
mod inlet;
mod outbound;
mod outlet;
mod sizing;
mod table;

use hpc_comm::Comm;
use hpc_comm::internal::channel::{Channel, Kind};

pub(crate) use self::draft::Draft;
pub(crate) use self::inbound::{Inbound, Order};
pub(crate) use self::inlet::Inlet;
pub(crate) use self::outbound::Outbound;
pub(crate) use self::outlet::Outlet;
use crate::error::Error;
use crate::round::RoundStats;

/// The kinds of message on a system's channel.
pub(crate) mod kinds {
    use super::Kind;

    pub const EXPECTATION: Kind = 0;
    pub const DATA: Kind = 1;
    pub const CREDIT: Kind = 2;
}

/// What the two halves of a system share.
pub(crate) struct Context {
    pub comm: Comm,
    pub channel: Channel,
    pub is_discovered: bool,
    pub counts: RoundStats,
    /// Errors that the round has yet to report.
    pub faults: Vec<Error>,
}

impl Context {
    #[inline]
    fn check_size(&mut self, sender: usize, receiver: usize, size: Option<usize>, given: usize) {
        if let Some(declared) = size.filter(|&declared| declared != given) {
            self.faults.push(Error::WrongSize { sender, receiver, declared, given });
        }
    }
}

/// The best route to a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Itself,
    SharedMemory,
    Messages,
}

impl Reach {
    pub fn of(comm: &Comm, peer: usize) -> Self {
        let shm_groups = hpc_comm::internal::ranks::shm_groups(comm);
        match shm_groups.part_of(peer) == shm_groups.part_of(comm.rank()) {
            true if peer == comm.rank() => Self::Itself,
            true => Self::SharedMemory,
            false => Self::Messages,
        }
    }
}

/// A message's round, and what follows its items. It ends each message that is not in a shm buffer.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Label(u64);

impl Label {
    const TAGS: u64 = 1;
    const OFFER: u64 = 2;

    #[inline]
    fn new(round: u64, has_tags: bool) -> Self {
        Self(round << 2 | if has_tags { Self::TAGS } else { 0 })
    }

    fn with_offer(self) -> Self {
        Self(self.0 | Self::OFFER)
    }

    #[inline]
    fn round(self) -> u64 {
        self.0 >> 2
    }

    #[inline]
    fn has_tags(self) -> bool {
        self.0 & Self::TAGS != 0
    }

    fn has_offer(self) -> bool {
        self.0 & Self::OFFER != 0
    }
}

/// One rank's ends of two shm buffers, which take turns.
struct ShmBuffers<End> {
    ends: [End; 2],
    turn: bool,
}

impl<End> ShmBuffers<End> {
    fn new(ends: [End; 2]) -> Self {
        Self { ends, turn: false }
    }

    #[inline]
    fn current(&self) -> &End {
        &self.ends[usize::from(self.turn)]
    }

    #[inline]
    fn current_mut(&mut self) -> &mut End {
        &mut self.ends[usize::from(self.turn)]
    }

    #[inline]
    fn advance(&mut self) {
        self.turn = !self.turn;
    }
}
