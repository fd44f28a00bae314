//! The start of a send, and the waits that a short one may need.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytemuck::Pod;

use super::label::{Announcement, ElementType, Label, Route, Topic};
use super::matcher::Matcher;
use super::peer::Peer;
use super::room::bytes_of;
use crate::base::buffer::Buffer;
use crate::base::in_progress::Mark;
use crate::net::prefetch::Upcoming;
use crate::progress::queue::Place;

/// Inside a shm group, the pieces of a longer message repay the round trip that asks for them.
const LONGEST_SHORT_NEARBY: usize = 32 << 10;
/// Between shm groups, two copies of this length take less than a message's latency on TCP.
const LONGEST_SHORT: usize = 60 << 10;
/// How long a short send waits for a receiver that takes nothing in. That rank may be in an MPI call
/// of its own, which only this rank's next call ends.
const PATIENCE_WITH_RECEIVER: Duration = Duration::from_millis(10);
/// The most sends to one rank that are left to finish by themselves.
const MOST_LEFT_BEHIND: usize = 1024;

/// A message to send, whatever its elements.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a> {
    pub(super) label: Label,
    element: ElementType,
    len: usize,
    pub(super) bytes: &'a [u8],
}

impl<'a> Outgoing<'a> {
    /// `rank` is this rank's number in the `Comm`.
    #[inline]
    pub fn new<T: Pod>(topic: Topic, rank: usize, data: &'a [T]) -> Self {
        let element = ElementType::of::<T>();
        let label = Label::new(topic, rank, element);
        Self { label, element, len: data.len(), bytes: bytes_of(data) }
    }
}

/// A long message that has been announced.
pub(super) struct Announced {
    pub route: Route,
    pub place: Place,
    pub _under_way: Mark,
}

impl Matcher {
    /// Sends a short message, or announces a long one. It never waits.
    #[inline]
    pub(super) fn start_send(&self, peer: &Rc<Peer>, message: Outgoing<'_>) -> Option<Announced> {
        let Outgoing { label, element, bytes, .. } = message;
        self.channel.count_sent(peer.address, bytes.len());
        if peer.unsent_since.get().is_some() && peer.tx.borrow().unsent.get() == 0 {
            peer.unsent_since.set(None);
        }
        let is_plain = (1..=LONGEST_SHORT_NEARBY).contains(&bytes.len())
            && peer.address != self.waiter.endpoint.address
            && !self.waiter.engine.is_simulated;
        if !is_plain {
            return self.start_any_send(peer, message);
        }
        peer.tx.borrow_mut().send(label, [bytes, element.name]);
        None
    }

    #[inline(never)]
    fn start_any_send(&self, peer: &Rc<Peer>, message: Outgoing<'_>) -> Option<Announced> {
        let Outgoing { mut label, element, len, bytes } = message;
        let (mut tx, is_own) = (peer.tx.borrow_mut(), peer.address == self.waiter.endpoint.address);
        let longest = if tx.is_in_shm_group() { LONGEST_SHORT_NEARBY } else { LONGEST_SHORT };
        // The simulator treats short messages like long ones now and then, as MPI may.
        let coin = || self.state().host.simulator().is_some_and(|simulator| simulator.coin());
        let announced = if is_own || (bytes.len() <= longest && !coin()) {
            None
        } else if !bytes.is_empty() && tx.prepare_pieces(bytes.len()) {
            let place = peer.sends_in_pieces.join();
            Some((Route::Pieces(place.number), place))
        } else {
            let tag = self.transport_tags.borrow_mut().take();
            tag.map(|tag| (tag, peer.sends.join()))
                .map(|(tag, place)| (Route::Transport(tag, place.number), place))
        };
        let announcement = Announcement::new(len, announced.as_ref().map(|(route, _)| *route));
        label.is_announced = (announced.is_some() || element.size == 0).into();
        let upcoming = match announced {
            Some((Route::Transport(tag, serial), _))
                if self.waiter.endpoint.has_thread() && !tx.is_in_shm_group() =>
            {
                Some(Upcoming { serial, tag: tag.into(), len: bytes.len() as u64 })
            }
            _ => None,
        };
        let bytes = if label.is_announced != 0 { bytemuck::bytes_of(&announcement) } else { bytes };
        if is_own {
            let mut whole = Buffer::copy_of(bytes);
            whole.extend_from_slice(element.name);
            self.loop_back(peer, label, whole);
        } else if let Some(upcoming) = upcoming {
            tx.announce(label, [bytes, element.name], upcoming);
        } else {
            tx.send(label, [bytes, element.name]);
        }
        let (route, place) = announced?;
        Some(Announced { route, place, _under_way: self.long_messages.mark() })
    }

    /// A poll: whether a blocking send may start. A full ring holds it back, unless the receiver is away.
    #[inline]
    pub(super) fn has_room(&self, peer: &Peer, message: Outgoing<'_>) -> Option<()> {
        let len = message.bytes.len().min(LONGEST_SHORT_NEARBY) + message.element.name.len();
        if !peer.tx.borrow_mut().is_backlogged(len) || self.waiter.engine.is_simulated {
            peer.full_since.set(None);
            return Some(());
        }
        self.has_lost_patience(peer, &peer.full_since).then_some(())
    }

    /// A poll: whether a send may return. Sends to other ranks must not hold it up.
    #[inline]
    pub(super) fn has_reached(&self, peer: &Peer) -> Option<()> {
        let unsent = peer.tx.borrow().unsent.get();
        if unsent == 0 {
            return Some(());
        }
        self.channel.expect_messages();
        (self.has_lost_patience(peer, &peer.unsent_since) && unsent <= MOST_LEFT_BEHIND)
            .then_some(())
    }

    #[inline(never)]
    fn has_lost_patience(&self, peer: &Peer, since: &Cell<Option<Instant>>) -> bool {
        self.channel.note_awaited([peer.address]);
        if self.waiter.engine.is_simulated {
            return false;
        }
        since.update(|since| since.or_else(|| Some(Instant::now())));
        since.get().is_some_and(|since| since.elapsed() > PATIENCE_WITH_RECEIVER)
    }
}
