//! The data of long messages, which the progress thread receives before any receive has matched them.
//!
//! Only the rank's own thread can match a message. Without this, a message that is announced while
//! its receiver computes would not start to move until that rank's next call.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};

use super::counts::Tally;
use super::transfer::{Carrier, Transfer};
use crate::base::buffer::Buffer;
use crate::transport::tags::Tag;

/// The most bytes that are held for receives to come. Further messages wait for their receives.
const BUDGET: usize = 64 << 20;

/// Ends a message of the kind [`LONG`](super::inbox::kinds::LONG): its sender is about to start a
/// synchronous send of `len` bytes under `tag`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Upcoming {
    /// Tells the send from all others of its sender. The tag does not, since it is reused.
    pub serial: u64,
    pub tag: u64,
    pub len: u64,
}

/// The sender's address, and its serial number.
type Key = (usize, u64);

#[derive(Default)]
pub(super) struct Prefetches {
    moving: BTreeMap<Key, Transfer<Buffer>>,
    whole: BTreeMap<Key, Buffer>,
    bytes: usize,
}

impl Prefetches {
    /// Posts the receive, if the budget allows.
    pub fn start(&mut self, carrier: &Carrier, tally: &mut Tally, source: usize, send: Upcoming) {
        let len = send.len as usize;
        let is_affordable = (1..=BUDGET - self.bytes).contains(&len);
        let Some(into) = is_affordable.then(|| Buffer::try_with_len(len)).flatten() else { return };
        self.bytes += len;
        (tally.acknowledgements, tally.has_moved) = (tally.acknowledgements + 1, true);
        let transfer = Transfer::receive_in_pace(carrier, source, send.tag as Tag, into);
        self.moving.insert((source, send.serial), transfer);
    }

    #[inline]
    pub fn advance(&mut self, carrier: &Carrier, tally: &mut Tally) {
        if self.is_idle() {
            return;
        }
        self.moving.retain(|&key, transfer| {
            let Some((data, _)) = transfer.finish(carrier) else { return true };
            self.whole.insert(key, data);
            tally.has_moved = true;
            false
        });
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.moving.is_empty()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.moving.contains_key(&key) || self.whole.contains_key(&key)
    }

    /// The data, once it is whole.
    pub fn take(&mut self, key: Key) -> Option<Buffer> {
        self.whole.remove(&key).inspect(|data| self.bytes -= data.len())
    }
}
