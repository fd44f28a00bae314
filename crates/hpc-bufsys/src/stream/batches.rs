//! Gathers items into batches, and keeps account of their memory. It knows nothing of ranks' calls.

use std::collections::VecDeque;

use hpc_comm::internal::bytes::Buffer;

use crate::error::{Result, invalid};

const SMALLEST_BUDGET: usize = 1024;
/// With fewer, a sender would idle while its batches are handled.
const FEWEST_BATCHES: usize = 8;
const LARGEST_BATCH: usize = 32 << 10;
/// A batch starts small and doubles, so that many ranks can each have one.
const SMALLEST_BATCH: usize = 64;
const NONE: u32 = u32::MAX;

pub(super) struct Batch {
    pub dest: usize,
    /// Its whole length counts against the budget, filled or not.
    pub room: Buffer,
    pub len: usize,
}

pub(super) struct Batches {
    budget: usize,
    pub item_size: usize,
    largest: usize,
    /// For each rank, the position of its batch in `open`.
    positions: Vec<u32>,
    open: Vec<Batch>,
    closed: VecDeque<Batch>,
    /// The bytes of the batches that are open, closed or under way.
    held: usize,
    under_way: usize,
    pub peak_overflow: usize,
}

impl Batches {
    pub fn new(ranks: usize, budget: usize, item_size: usize) -> Result<Self> {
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
            positions: vec![NONE; ranks],
            open: Vec::new(),
            closed: VecDeque::new(),
            held: 0,
            under_way: 0,
            peak_overflow: 0,
        })
    }

    /// Adds `item` if `dest` has an open batch with room for it.
    #[inline]
    pub fn try_append(&mut self, dest: usize, item: &[u8]) -> bool {
        let batch = self.positions.get(dest).and_then(|&at| self.open.get_mut(at as usize));
        let Some(Batch { room, len, .. }) = batch else { return false };
        let Some(place) = room.get_mut(*len..*len + item.len()) else { return false };
        place.copy_from_slice(item);
        *len += item.len();
        true
    }

    /// Makes room for an item to `dest`, unless that would go over the budget and it `must_fit`.
    pub fn try_make_room(&mut self, dest: usize, must_fit: bool) -> bool {
        let position = self.positions[dest] as usize;
        let (old, new) = match self.open.get(position).map(|batch| (batch.len, batch.room.len())) {
            Some((len, room)) if len + self.item_size <= room => return true,
            Some((_, room)) if room < self.largest => (room, 2 * room),
            // A rank that has filled one batch will probably fill the next.
            Some((_, room)) => {
                self.close(position);
                (0, room)
            }
            None => (0, self.item_size.next_power_of_two().max(SMALLEST_BATCH)),
        };
        let held = self.held + new - old;
        if must_fit && held > self.budget {
            return false;
        }
        self.held = held;
        self.peak_overflow = self.peak_overflow.max(held.saturating_sub(self.budget));
        if old == 0 {
            self.positions[dest] = self.open.len() as u32;
            self.open.push(Batch { dest, room: Buffer::with_len(new), len: 0 });
        } else {
            let batch = &mut self.open[position];
            let full = std::mem::replace(&mut batch.room, Buffer::with_len(new));
            batch.room[..batch.len].copy_from_slice(&full[..batch.len]);
        }
        true
    }

    fn close(&mut self, position: usize) {
        let batch = self.open.swap_remove(position);
        self.positions[batch.dest] = NONE;
        if let Some(moved) = self.open.get(position) {
            self.positions[moved.dest] = position as u32;
        }
        self.closed.push_back(batch);
    }

    /// Closes the batches that are not full, unless enough is under way to keep the peers busy.
    pub fn close_if_starved(&mut self) {
        if self.closed.is_empty() && self.under_way <= self.budget / 4 {
            (0..self.open.len()).rev().for_each(|position| self.close(position));
        }
    }

    /// The next closed batch, if the budget lets it go.
    pub fn depart(&mut self) -> Option<Batch> {
        let size = self.closed.front()?.room.len();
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

    /// Whether every item has been handled.
    pub fn is_settled(&self) -> bool {
        self.held == 0
    }

    /// Drops the batches that have not departed.
    pub fn discard(&mut self) {
        self.open.drain(..).for_each(|batch| self.positions[batch.dest] = NONE);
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
                assert!(sent.iter().map(|batch| batch.room.len()).sum::<usize>() <= budget);
                for batch in sent {
                    arrived[batch.dest].extend_from_slice(&batch.room[..batch.len]);
                    batches.settle(batch.room.len());
                }
            };
            let must_fit = seed % 2 == 0;
            for _ in 0..500 {
                let (dest, item) = (random.usize(..ranks), vec![random.u8(..); item_size]);
                while !batches.try_make_room(dest, must_fit) {
                    drain(&mut batches);
                }
                assert!(batches.try_append(dest, &item));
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
