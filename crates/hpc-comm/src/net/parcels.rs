//! Short messages that travel inside the messages of a barrier, so that they cross nodes together.

use bytemuck::{Pod, Zeroable};

use super::inbox::Kind;
use crate::base::buffer::Buffer;

/// A rank with no more destinations on other nodes reaches them sooner by itself.
const MOST_SENT_DIRECTLY: usize = 8;
/// A parcel is copied on each of its hops, which must cost less than a message of its own.
const LONGEST: usize = 64;
/// What one rank may add to a barrier, all of which passes through the leader of its node.
const MOST_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Address {
    pub source: u32,
    pub dest: u32,
    pub kind: Kind,
    len: u32,
}

/// The parcels that one rank holds, end to end.
#[derive(Default)]
pub(super) struct Parcels {
    pub bytes: Buffer,
    /// How many messages to other nodes it has been asked about.
    offered: usize,
}

impl Parcels {
    /// Counts a message of `len` bytes to another node, and says whether it should be a parcel.
    pub fn wants(&mut self, len: usize) -> bool {
        self.offered += 1;
        self.offered > MOST_SENT_DIRECTLY && len <= LONGEST && self.bytes.len() < MOST_BYTES
    }

    pub fn add(&mut self, (source, dest): (usize, usize), kind: Kind, data: &[u8]) {
        let (source, dest, len) = (source as u32, dest as u32, data.len() as u32);
        self.bytes.push(Address { source, dest, kind, len });
        self.bytes.extend_from_slice(data);
    }

    /// Takes out those whose destination `is_leaving`.
    pub fn take_if(&mut self, is_leaving: impl Fn(usize) -> bool) -> Buffer {
        let (held, mut leaving) = (std::mem::take(&mut self.bytes), Buffer::new());
        for (address, data) in each(&held) {
            let into =
                if is_leaving(address.dest as usize) { &mut leaving } else { &mut self.bytes };
            into.push(address);
            into.extend_from_slice(data);
        }
        leaving
    }
}

pub(super) fn each(mut bytes: &[u8]) -> impl Iterator<Item = (Address, &[u8])> {
    std::iter::from_fn(move || {
        let address: Address =
            bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<Address>())?);
        Some((address, bytes.split_off(..address.len as usize)?))
    })
}
