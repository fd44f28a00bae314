//! The receives that an endpoint keeps posted, by their tags.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use super::counts::{Class, DeliveryCounts};
use super::transfer::{Carrier, Transfer};
use crate::base::buffer::Buffer;
use crate::transport::tags::{self, Tag, TagPool};

struct Entry {
    source: usize,
    len: usize,
    /// `None` after the sender's end marker, which is an empty message.
    posted: Option<Transfer<Buffer>>,
    /// What has been taken in before the owner asked for it.
    early: VecDeque<Buffer>,
}

impl Entry {
    /// Takes a message from the transport, and posts the receive for the next.
    fn take_in(&mut self, carrier: &Carrier, counts: &DeliveryCounts, tag: Tag) -> Option<Buffer> {
        let (data, len) = self.posted.as_mut()?.finish(carrier)?;
        counts.add(Class::Data, -1);
        let post = || Transfer::receive(carrier, self.source, tag, Buffer::with_len(self.len));
        self.posted = (len > 0).then(post);
        (len > 0).then_some(data)
    }
}

pub(super) struct PrepostedTable {
    tags: RefCell<TagPool>,
    open: RefCell<BTreeMap<Tag, Entry>>,
    /// Those whose owner is gone. Their tags stay in use until the end marker comes.
    closed: RefCell<Vec<(Tag, Entry)>>,
}

impl PrepostedTable {
    pub fn new() -> Self {
        let tags = RefCell::new(TagPool::new(tags::PREPOSTED));
        Self { tags, open: RefCell::default(), closed: RefCell::default() }
    }

    /// Posts the first receive. `None` if there is no free tag, or no memory.
    pub fn open(&self, carrier: &Carrier, source: usize, len: usize) -> Option<Tag> {
        let (first, tag) = (Buffer::try_with_len(len)?, self.tags.borrow_mut().take()?);
        let posted = Some(Transfer::receive(carrier, source, tag, first));
        self.open.borrow_mut().insert(tag, Entry { source, len, posted, early: VecDeque::new() });
        Some(tag)
    }

    pub fn take(&self, carrier: &Carrier, counts: &DeliveryCounts, tag: Tag) -> Option<Buffer> {
        let mut open = self.open.borrow_mut();
        let entry = open.get_mut(&tag)?;
        entry.early.pop_front().or_else(|| entry.take_in(carrier, counts, tag))
    }

    /// A message that waits for its owner to ask would count as in flight, and hide a deadlock.
    /// Returns whether there was any.
    pub fn take_in_early_messages(&self, carrier: &Carrier, counts: &DeliveryCounts) -> bool {
        let mut has_found = false;
        for (&tag, entry) in self.open.borrow_mut().iter_mut() {
            while let Some(message) = entry.take_in(carrier, counts, tag) {
                entry.early.push_back(message);
                has_found = true;
            }
        }
        has_found
    }

    pub fn close(&self, tag: Tag) {
        self.closed.borrow_mut().extend(self.open.borrow_mut().remove_entry(&tag));
    }

    pub fn close_all(&self) {
        self.closed.borrow_mut().extend(self.open.take());
    }

    /// Discards what still comes for the closed ones, up to the end marker.
    pub fn drain_closed(&self, carrier: &Carrier, counts: &DeliveryCounts) {
        self.closed.borrow_mut().retain_mut(|(tag, entry)| {
            while entry.take_in(carrier, counts, *tag).is_some() {}
            if entry.posted.is_none() {
                self.tags.borrow_mut().give_back(*tag);
            }
            entry.posted.is_some()
        });
    }

    /// Gives up the closed ones whose senders are still alive.
    pub fn cancel_closed(&self, carrier: &Carrier) {
        let closed = self.closed.take().into_iter();
        closed.filter_map(|(_, entry)| entry.posted).for_each(|posted| posted.cancel(carrier));
    }
}
