//! The sends that one thread has started, until the transport has finished them.

use std::collections::VecDeque;
use std::rc::Rc;

use super::effort::Effort;
use super::inbox::{Trailer, Unsent, kinds};
use super::transfer::{Carrier, Transfer};
use crate::base::buffer::Buffer;
use crate::transport::tags::{self, Tag};

/// A send that the transport has not finished.
struct Departure {
    dest: usize,
    transfer: Transfer<Buffer>,
    /// `None` if nobody waits for this send.
    unsent: Option<Rc<Unsent>>,
}

pub(super) struct Outbox {
    /// The tag of a message over the size limit. Two threads that shared one could send their
    /// announcements in one order and their pieces in the other.
    pieces_tag: Tag,
    departures: VecDeque<Departure>,
}

impl Outbox {
    pub fn new(pieces_tag: Tag) -> Self {
        Self { pieces_tag, departures: VecDeque::new() }
    }

    /// Starts to send a message of a channel.
    pub fn send(
        &mut self,
        carrier: &Carrier,
        (dest, trailer): (usize, Trailer),
        mut data: Buffer,
        synchronous: bool,
        unsent: Option<&Rc<Unsent>>,
    ) {
        data.push(trailer);
        let mut tag = tags::INBOX;
        if data.len() > carrier.message_limit || carrier.is_paced(self.pieces_tag, data.len()) {
            let mut announcement = Buffer::new();
            announcement.push([data.len() as u64, self.pieces_tag.into()]);
            announcement.push(Trailer { kind: kinds::ANNOUNCEMENT, ..trailer });
            self.depart(carrier, (dest, tag), announcement, synchronous, unsent);
            tag = self.pieces_tag;
        }
        self.depart(carrier, (dest, tag), data, synchronous, unsent);
    }

    /// Starts to send `data` as it is.
    pub fn depart(
        &mut self,
        carrier: &Carrier,
        (dest, tag): (usize, Tag),
        data: Buffer,
        synchronous: bool,
        unsent: Option<&Rc<Unsent>>,
    ) {
        let mut transfer = Transfer::send(carrier, dest, tag, data, synchronous);
        // Small messages are mostly gone at once, and then nobody needs to wait for them.
        if transfer.finish(carrier).is_none() {
            unsent.inspect(|unsent| unsent.set(unsent.get() + 1));
            self.departures.push_back(Departure { dest, transfer, unsent: unsent.cloned() });
        }
    }

    /// Forgets the sends that have finished. Returns whether anybody waited for one of them.
    #[inline]
    pub fn retire(&mut self, carrier: &Carrier, effort: Effort) -> bool {
        let (mut misses_left, mut was_awaited) = (effort.of(self.len()), false);
        for _ in 0..self.len() {
            let Some(mut departure) = self.departures.pop_front() else { break };
            if departure.transfer.finish(carrier).is_none() {
                self.departures.push_back(departure);
                misses_left -= 1;
            } else if let Some(unsent) = departure.unsent {
                unsent.set(unsent.get() - 1);
                was_awaited = true;
            }
            if misses_left == 0 {
                break;
            }
        }
        was_awaited
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.departures.len()
    }

    /// The destination of each unfinished send that somebody waits for, and its count.
    pub fn awaited(&self) -> impl Iterator<Item = (usize, &Rc<Unsent>)> {
        self.departures.iter().filter_map(|each| Some((each.dest, each.unsent.as_ref()?)))
    }
}
