//! Gathers items into batches, and keeps account of their memory. It knows nothing of ranks' calls.

use std::collections::{BTreeSet, VecDeque};

use hpc_comm::internal::bytes::Buffer;

use crate::error::{Result, invalid};

const SMALLEST_BUDGET: usize = 1024;
/// With fewer, a sender would idle while its batches are handled.
const FEWEST_BATCHES: usize = 8;
const LARGEST_BATCH: usize = 128 << 10;
/// A batch starts small and doubles, so that many ranks can each have one.
const SMALLEST_BATCH: usize = 64;

pub(super) struct Batch {
    pub slot: usize,
    pub items: Buffer,
    /// The bytes that it counts against the budget: all its room, filled or not.
    pub room: usize,
}

pub(super) struct Batches {
    budget: usize,
    pub item_size: usize,
    largest: usize,
    /// Each [slot](super::hops)'s open batch, whose capacity is its room, and the slots that have one.
    open: Vec<Vec<u8>>,
    in_use: BTreeSet<usize>,
    closed: VecDeque<Batch>,
    /// The bytes of the batches that are open, closed or under way.
    held: usize,
    under_way: usize,
    pub peak_overflow: usize,
}

impl Batches {
    pub fn new(slots: usize, budget: usize, item_size: usize) -> Result<Self> {
        let least = SMALLEST_BUDGET.max(FEWEST_BATCHES * item_size);
        if budget < least {
            return Err(invalid(format!(
                "a budget of {budget} bytes is too small for this stream, which needs {least}"
            )));
        }
        Ok(Self {
            budget,
            item_size,
            largest: 1 << (budget / FEWEST_BATCHES).min(LARGEST_BATCH).ilog2(),
            open: vec![Vec::new(); slots],
            in_use: BTreeSet::new(),
            closed: VecDeque::new(),
            held: 0,
            under_way: 0,
            peak_overflow: 0,
        })
    }

    /// The same slots and budget, with no batches.
    pub fn empty_twin(&self) -> Self {
        Self::new(self.open.len(), self.budget, self.item_size).expect("the budget was accepted")
    }

    /// Adds `item` and its `suffix`, if `slot` has an open batch with room for them.
    #[inline(always)]
    pub fn try_append(&mut self, slot: usize, item: &[u8], suffix: &[u8]) -> bool {
        let has_room =
            |batch: &&mut Vec<u8>| batch.capacity() - batch.len() >= item.len() + suffix.len();
        let Some(batch) = self.open.get_mut(slot).filter(has_room) else { return false };
        batch.extend_from_slice(item);
        batch.extend_from_slice(suffix);
        true
    }

    /// Makes room for `needed` bytes in `slot`, unless that would go over the budget and they `must_fit`.
    pub fn try_make_room(&mut self, slot: usize, needed: usize, must_fit: bool) -> bool {
        let (old, new) = match (self.open[slot].len(), self.open[slot].capacity()) {
            (_, 0) => (0, needed.next_power_of_two().max(SMALLEST_BATCH)),
            (len, room) if len + needed <= room => return true,
            (_, room) if room < self.largest => (room, 2 * room),
            // A rank that has filled one batch will probably fill the next.
            (_, room) => {
                self.close(slot);
                (0, room)
            }
        };
        if must_fit && self.held + new - old > self.budget {
            return false;
        }
        let batch = &mut self.open[slot];
        batch.reserve_exact(new - batch.len());
        self.held += batch.capacity() - old;
        self.peak_overflow = self.peak_overflow.max(self.held.saturating_sub(self.budget));
        self.in_use.insert(slot);
        true
    }

    fn close(&mut self, slot: usize) {
        let batch = std::mem::take(&mut self.open[slot]);
        self.in_use.remove(&slot);
        self.closed.push_back(Batch {
            slot,
            items: Buffer::copy_of(&batch),
            room: batch.capacity(),
        });
    }

    /// Closes the batches that are not full, unless enough is under way to keep the peers busy.
    pub fn close_if_starved(&mut self) {
        if self.closed.is_empty() && self.under_way <= self.budget / 4 {
            while let Some(&slot) = self.in_use.first() {
                self.close(slot);
            }
        }
    }

    /// The next closed batch, if the budget lets it go.
    pub fn depart(&mut self) -> Option<Batch> {
        let size = self.closed.front()?.room;
        if self.under_way + size > self.budget {
            return None;
        }
        self.under_way += size;
        self.closed.pop_front()
    }

    /// A batch with `size` bytes of room has been handled.
    pub fn settle(&mut self, size: usize) {
        self.under_way -= size;
        self.held -= size;
    }

    pub fn is_over_budget(&self) -> bool {
        self.held > self.budget
    }

    /// Whether every item has been handled.
    pub fn is_settled(&self) -> bool {
        self.held == 0
    }

    /// Drops the batches that have not departed.
    pub fn discard(&mut self) {
        std::mem::take(&mut self.in_use).into_iter().for_each(|slot| self.open[slot] = Vec::new());
        self.closed.clear();
        self.held = self.under_way;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_keep_their_order_and_waiting_pushes_keep_the_budget() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (ranks, item_size) = (random.usize(1..100), random.usize(1..300));
            let budget = 1024.max(8 * item_size) + random.usize(..1 << (seed % 18));
            let mut batches = Batches::new(ranks, budget, item_size).unwrap();
            let (mut pushed, mut arrived) = (vec![Vec::new(); ranks], vec![Vec::new(); ranks]);
            let mut drain = |batches: &mut Batches| {
                batches.close_if_starved();
                let sent: Vec<_> = std::iter::from_fn(|| batches.depart()).collect();
                assert!(!sent.is_empty(), "seed {seed} is stuck");
                assert!(sent.iter().map(|batch| batch.room).sum::<usize>() <= budget);
                for batch in sent {
                    arrived[batch.slot].extend_from_slice(&batch.items);
                    batches.settle(batch.room);
                }
            };
            let must_fit = seed % 2 == 0;
            for _ in 0..500 {
                let (dest, item) = (random.usize(..ranks), vec![random.u8(..); item_size]);
                while !batches.try_make_room(dest, item_size, must_fit) {
                    drain(&mut batches);
                }
                assert!(batches.try_append(dest, &item, &[]));
                pushed[dest].extend(item);
            }
            while !batches.is_settled() {
                drain(&mut batches);
            }
            assert!(pushed == arrived, "seed {seed}");
            assert!(!must_fit || batches.peak_overflow == 0, "seed {seed}");
        }
    }
}
