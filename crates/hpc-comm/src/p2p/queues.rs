//! One queue for each key, which allocates nothing while the same keys keep coming.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeBounds;

/// This many empty queues are kept, besides as many as have lately been in use at once.
const MOST_IDLE: usize = 16;

pub(super) struct Queues<K, T> {
    by_key: BTreeMap<K, VecDeque<T>>,
    /// How many queues are not empty.
    in_use: usize,
    /// The most that were since empty ones were last dropped.
    most_in_use: usize,
}

impl<K, T> Default for Queues<K, T> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), in_use: 0, most_in_use: 0 }
    }
}

impl<K: Ord + Copy, T> Queues<K, T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.in_use == 0
    }

    #[inline]
    pub fn push(&mut self, key: K, item: T) {
        if self.by_key.len() > 2 * self.most_in_use + MOST_IDLE {
            self.by_key.retain(|_, queue| !queue.is_empty());
            self.most_in_use = 0;
        }
        let queue = self.by_key.entry(key).or_default();
        self.in_use += usize::from(queue.is_empty());
        self.most_in_use = self.most_in_use.max(self.in_use);
        queue.push_back(item);
    }

    #[inline]
    pub fn front(&self, key: K) -> Option<&T> {
        if self.is_empty() { None } else { self.by_key.get(&key)?.front() }
    }

    #[inline]
    pub fn pop(&mut self, key: K) -> Option<T> {
        self.take(key, VecDeque::pop_front)
    }

    /// Has `take` take an item out of a queue.
    #[inline]
    pub fn take(&mut self, key: K, take: impl FnOnce(&mut VecDeque<T>) -> Option<T>) -> Option<T> {
        let queue = self.by_key.get_mut(&key)?;
        let item = take(queue)?;
        self.in_use -= usize::from(queue.is_empty());
        Some(item)
    }

    /// The first item of each queue among `keys`.
    pub fn fronts(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = &T> {
        self.by_key.range(keys).filter_map(|(_, queue)| queue.front())
    }
}
