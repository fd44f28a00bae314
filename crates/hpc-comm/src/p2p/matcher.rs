//! Pairs the messages that come to one endpoint with their receives.
//!
//! A non-blocking receive is *posted*, and a message goes to the earliest posted receive that asks for
//! it. Otherwise the message is *filed*, unless a blocking receive reads it straight from the pipe.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use smallvec::SmallVec;

use super::label::{Envelope, Label, Route, Topic};
use super::peer::Peer;
use super::queues::Queues;
use super::room::{NoRoom, Room};
use crate::base::buffer::Buffer;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::group::Partition;
use crate::base::in_progress::{InProgress, Mark};
use crate::link::pipe::{PipeRx, PipeTx, RingBudget};
use crate::net::channel::Channel;
use crate::net::effort::Effort;
use crate::progress::wait::Waiter;
use crate::state::blame::Agreed;
use crate::state::rank::RankState;
use crate::transport::tags::{self, TagPool};

const MOST_LARGE_RINGS: usize = 32;
/// A poll takes in this many messages from one peer at most, so that a flood cannot hold it up.
pub(super) const MOST_IN_A_POLL: usize = 256;
/// Stands for any source in the keys of posted receives.
const ANY: usize = usize::MAX;

/// What a receive asks for.
#[derive(Clone)]
pub(crate) struct Pattern {
    pub topic: Topic,
    /// The source's rank in the `Comm`, and its pipes. `None` for any source.
    pub source: Option<(usize, Rc<Peer>)>,
    /// This rank's number in the `Comm`, and the number of ranks.
    pub rank: usize,
    pub size: usize,
}

impl Pattern {
    #[inline]
    fn key(&self) -> (Topic, usize) {
        (self.topic, self.source.as_ref().map_or(ANY, |(rank, _)| *rank))
    }
}

/// A message that a receive has taken.
pub(super) struct Accepted {
    pub envelope: Envelope,
    /// Where the data is still to be fetched, if the message is long.
    pub rest: Option<(Rc<Peer>, Route)>,
}

/// A posted receive, whatever its elements.
pub(super) trait Posted {
    /// Takes the message, or else fails. Returns whether it has taken it.
    fn accept(&self, matcher: &Matcher, peer: &Rc<Peer>, label: Label, bytes: &[u8]) -> bool;

    /// Follows an `accept` that succeeded, once the message has left its pipe.
    fn fetch_rest(&self, matcher: &Rc<Matcher>);
}

/// The number tells which receive was posted first.
type Numbered = (u64, Rc<dyn Posted>, Mark);

struct Filed {
    peer: Rc<Peer>,
    label: Label,
    bytes: Buffer,
}

pub(crate) struct Matcher {
    pub waiter: Waiter,
    /// Its ranks are the endpoint's addresses.
    pub(super) channel: Channel,
    shm_groups: Rc<Partition>,
    ring_budget: RingBudget,
    peers: RefCell<BTreeMap<usize, Rc<Peer>>>,
    /// The peers that have a ring to this rank.
    polled: RefCell<Vec<Rc<Peer>>>,
    /// The position among those at which a receive from any source looks first.
    next_polled: Cell<usize>,
    filed: RefCell<Queues<(Topic, usize), Filed>>,
    posted: RefCell<Queues<(Topic, usize), Numbered>>,
    posts: Cell<u64>,
    /// Whether a receive from any source has ever been posted.
    has_posted_any: Cell<bool>,
    /// The sources that receives from any source will serve next. Each is in a lap once at most.
    laps: RefCell<Queues<Topic, usize>>,
    pub(super) transport_tags: RefCell<TagPool>,
    pub(super) long_messages: InProgress,
    /// Posted receives that are done with, by their type, so that the next need no allocation.
    pub(super) spare_receives: RefCell<BTreeMap<TypeId, Vec<Rc<dyn Any>>>>,
}

impl Matcher {
    pub fn new(waiter: &Waiter, channel: Channel, shm_groups: &Rc<Partition>) -> Rc<Self> {
        let matcher = Rc::new(Self {
            waiter: waiter.clone(),
            channel,
            shm_groups: Rc::clone(shm_groups),
            ring_budget: Rc::new(Cell::new(MOST_LARGE_RINGS)),
            peers: RefCell::default(),
            polled: RefCell::default(),
            next_polled: Cell::new(0),
            filed: RefCell::default(),
            posted: RefCell::default(),
            posts: Cell::new(0),
            has_posted_any: Cell::new(false),
            laps: RefCell::default(),
            transport_tags: RefCell::new(TagPool::new(tags::RENDEZVOUS)),
            long_messages: InProgress::default(),
            spare_receives: RefCell::default(),
        });
        let weak = Rc::downgrade(&matcher);
        let take_in = move |effort: Effort| {
            weak.upgrade().inspect(|matcher| matcher.take_in_from_all(effort.of(usize::MAX)));
        };
        waiter.endpoint.after_pump.get_or_init(|| Box::new(take_in));
        matcher
    }

    #[inline]
    pub(super) fn state(&self) -> &RankState {
        &self.waiter.endpoint.state
    }

    #[inline]
    pub fn peer(&self, address: usize) -> Rc<Peer> {
        let known = self.peers.borrow().get(&address).cloned();
        known.unwrap_or_else(|| self.add_peer(address))
    }

    #[cold]
    fn add_peer(&self, address: usize) -> Rc<Peer> {
        let tx = PipeTx::new(&self.shm_groups, &self.channel, address, &self.ring_budget);
        let peer = Rc::new(Peer::new(address, tx, PipeRx::new(&self.channel)));
        self.peers.borrow_mut().insert(address, Rc::clone(&peer));
        peer
    }

    /// Takes in all that the channel has brought, and the `most` messages from each ring.
    pub(super) fn take_in_from_all(self: &Rc<Self>, most: usize) {
        while let Some(message) = self.channel.pop_if(|_, _| true) {
            let peer = self.peer(message.source);
            peer.rx.borrow_mut().deliver(message.data);
            // It can only stand behind what one ring holds.
            while peer.rx.borrow().has_mail() && self.take_in_one(&peer) {}
        }
        for index in 0.. {
            let Some(peer) = self.polled.borrow().get(index).cloned() else { break };
            self.take_in(&peer, most);
        }
    }

    #[inline]
    pub(super) fn take_in(self: &Rc<Self>, peer: &Rc<Peer>, most: usize) {
        let _ = (0..most).all(|_| self.take_in_one(peer));
    }

    /// Takes the next message out of a pipe, if there is one, and gives it to a receive or files it.
    #[inline]
    pub(super) fn take_in_one(self: &Rc<Self>, peer: &Rc<Peer>) -> bool {
        let mut rx = peer.rx.borrow_mut();
        let Some((label, bytes)) = rx.peek() else { return false };
        let receive = self.offer_to_posted(peer, label, bytes);
        match receive {
            Some(_) => drop(rx.advance()),
            None => self.file(peer, label, rx.take()),
        }
        self.note_taken(peer, &rx);
        drop(rx);
        receive.filter(|_| label.is_announced != 0).inspect(|receive| receive.fetch_rest(self));
        true
    }

    #[inline]
    fn note_taken(&self, peer: &Rc<Peer>, rx: &PipeRx<Label>) {
        self.state().note_progress();
        if rx.needs_polls() && !peer.is_polled.replace(true) {
            self.polled.borrow_mut().push(Rc::clone(peer));
        }
    }

    /// Takes in a short message that this rank has sent to itself.
    pub(super) fn loop_back(&self, peer: &Rc<Peer>, label: Label, bytes: Buffer) {
        if self.offer_to_posted(peer, label, &bytes).is_none() {
            self.file(peer, label, bytes);
        }
    }

    fn file(&self, peer: &Rc<Peer>, label: Label, bytes: Buffer) {
        let filed = Filed { peer: Rc::clone(peer), label, bytes };
        self.filed.borrow_mut().push((label.topic(), label.source()), filed);
    }

    /// The key of the earliest posted receive that asks for a message.
    #[inline]
    fn earliest_posted(&self, label: Label) -> Option<(Topic, usize)> {
        let posted = self.posted.borrow();
        let keys = [(label.topic(), label.source()), (label.topic(), ANY)];
        let first = |key| posted.front(key).map(|(number, ..)| *number);
        let (named, any) =
            (first(keys[0]), self.has_posted_any.get().then(|| first(keys[1])).flatten());
        named.or(any).map(|first| keys[usize::from(any.is_some_and(|any| any <= first))])
    }

    /// Returns the receive that has taken the message. Those that it does not suit fail.
    #[inline]
    fn offer_to_posted(
        &self,
        peer: &Rc<Peer>,
        label: Label,
        bytes: &[u8],
    ) -> Option<Rc<dyn Posted>> {
        loop {
            let key = self.earliest_posted(label)?;
            let (_, receive, _) = self.posted.borrow_mut().pop(key)?;
            if receive.accept(self, peer, label, bytes) {
                return Some(receive);
            }
        }
    }

    /// Returns the number by which to withdraw it. No filed message may fit the `pattern`.
    #[inline]
    pub(super) fn post(&self, pattern: &Pattern, receive: Rc<dyn Posted>) -> u64 {
        let number = self.posts.replace(self.posts.get() + 1);
        self.has_posted_any.update(|has| has || pattern.source.is_none());
        self.posted
            .borrow_mut()
            .push(pattern.key(), (number, receive, self.state().posted_receives.mark()));
        number
    }

    pub(super) fn withdraw(&self, pattern: &Pattern, number: u64) {
        self.posted.borrow_mut().take(pattern.key(), |queue| {
            queue.remove(queue.binary_search_by_key(&number, |(number, ..)| *number).ok()?)
        });
    }

    /// Shows `look` the filed message that is next for `pattern`. It says whether it takes it.
    #[inline]
    pub(super) fn next_filed<R>(
        &self,
        pattern: &Pattern,
        look: impl FnOnce(&Rc<Peer>, Label, &[u8]) -> (R, bool),
    ) -> Option<R> {
        let mut filed = self.filed.borrow_mut();
        if filed.is_empty() {
            return None;
        }
        let key = match pattern.key() {
            (topic, ANY) => (topic, self.next_source(&filed, topic)?),
            key => key,
        };
        let message = filed.front(key)?;
        let (result, is_taken) = look(&message.peer, message.label, &message.bytes);
        if is_taken {
            filed.pop(key);
            // A receive by name ends the source's turn too, since it may follow a probe for any.
            let mut laps = self.laps.borrow_mut();
            if laps.front(key.0) == Some(&key.1) {
                laps.pop(key.0);
            }
        }
        Some(result)
    }

    /// Sources take turns: each that has a message when a lap starts is served once in that lap.
    fn next_source(&self, filed: &Queues<(Topic, usize), Filed>, topic: Topic) -> Option<usize> {
        let mut laps = self.laps.borrow_mut();
        while let Some(&source) = laps.front(topic) {
            if filed.front((topic, source)).is_some() {
                return Some(source);
            }
            laps.pop(topic);
        }
        let sources = filed.fronts((topic, 0)..(topic, ANY)).map(|filed| filed.label.source());
        match self.state().host.simulator() {
            None => sources.for_each(|source| laps.push(topic, source)),
            Some(simulator) => {
                let mut sources = SmallVec::<[usize; 8]>::from_iter(sources);
                simulator.shuffle(&mut sources);
                sources.into_iter().for_each(|source| laps.push(topic, source));
            }
        }
        laps.front(topic).copied()
    }

    /// For use inside the poll of a blocking call: like [`Matcher::next_filed`], but it looks into
    /// the pipes too.
    #[inline]
    pub(super) fn next<R>(
        self: &Rc<Self>,
        pattern: &Pattern,
        mut look: impl FnMut(&Rc<Peer>, Label, &[u8]) -> (R, bool),
    ) -> Option<R> {
        let Some((_, peer)) = &pattern.source else {
            if self.laps.borrow().front(pattern.topic).is_none() {
                // One message from each source keeps the lap fair, and leaves the rest in the rings.
                self.take_in_from_all(1);
            }
            return self.next_filed(pattern, look);
        };
        for _ in 0..MOST_IN_A_POLL {
            if let found @ Some(_) = self.next_filed(pattern, &mut look) {
                return found;
            }
            let mut rx = peer.rx.borrow_mut();
            let (label, bytes) = rx.peek()?;
            if (label.topic(), label.source()) == pattern.key()
                && self.earliest_posted(label).is_none()
            {
                let (result, is_taken) = look(peer, label, bytes);
                if is_taken {
                    rx.advance();
                    self.note_taken(peer, &rx);
                }
                return Some(result);
            }
            drop(rx);
            self.take_in_one(peer);
        }
        None
    }

    /// For use inside the poll of a blocking receive: like [`Matcher::next`]. If it is from any source
    /// and no message is filed, it goes round the rings and reads in place.
    #[inline]
    pub(super) fn next_to_take<R>(
        self: &Rc<Self>,
        pattern: &Pattern,
        mut look: impl FnMut(&Rc<Peer>, Label, &[u8]) -> (R, bool),
    ) -> Option<R> {
        let is_plain = self.filed.borrow().is_empty() && self.posted.borrow().is_empty();
        if pattern.source.is_some() || !is_plain || self.waiter.engine.is_simulated {
            return self.next(pattern, look);
        }
        let polled = self.polled.borrow();
        let first = self.next_polled.get();
        for position in (first..polled.len()).chain(0..first) {
            let mut rx = polled[position].rx.borrow_mut();
            let Some((label, bytes)) = rx.peek() else { continue };
            if label.topic() == pattern.topic {
                let (result, is_taken) = look(&polled[position], label, bytes);
                if is_taken {
                    rx.advance();
                    self.next_polled.set(position + 1);
                    return Some(result);
                }
            }
            // The message must be filed, where it stays next in line.
            drop(rx);
            drop(polled);
            return self.next(pattern, look);
        }
        None
    }

    /// For a poll that has found no message for `pattern`: tells the wait loop what it waits for.
    #[inline]
    pub(super) fn note_awaited(&self, pattern: &Pattern) {
        let expects_mail = match &pattern.source {
            Some((_, peer)) => {
                self.channel.note_awaited([peer.address]);
                peer.rx.borrow().expects_mail
            }
            None => self.shm_groups.count() > 1 || self.polled.borrow().len() + 1 < pattern.size,
        };
        if expects_mail {
            self.channel.expect_messages();
        }
        match (&pattern.source, pattern.topic.tag) {
            (Some(_), None) => {}
            (Some(_), Some(tag)) => self.state().note_detail(|| format!("tag {tag}")),
            (None, None) => self.state().note_detail(|| "any source".to_owned()),
            (None, Some(tag)) => self.state().note_detail(|| format!("any source, tag {tag}")),
        }
    }

    /// Checks a message against a receive's `room`, and fills that if the message is short.
    /// `rank` is this rank's number in the `Comm`.
    #[inline]
    pub(super) fn accept(
        &self,
        (rank, room): (usize, &mut (impl Room + ?Sized)),
        peer: &Rc<Peer>,
        label: Label,
        bytes: &[u8],
    ) -> Result<Accepted> {
        let (contents, wanted) = (label.open(bytes), room.element_type());
        let (envelope, ends) = (contents.envelope(label), (peer.address, label.source(), rank));
        if (contents.type_name, contents.element_size) != (wanted.name, wanted.size) {
            return Err(self.wrong_type(ends, contents.type_name, wanted.name));
        }
        let into =
            room.for_elements(contents.len).map_err(|why| self.no_room(ends, envelope, why))?;
        if contents.route.is_none() {
            into.copy_from_slice(contents.data);
        }
        self.channel.count_received(peer.address, envelope.bytes);
        Ok(Accepted { envelope, rest: contents.route.map(|route| (Rc::clone(peer), route)) })
    }

    #[cold]
    fn wrong_type(&self, ends: (usize, usize, usize), sent: &[u8], wanted: &[u8]) -> Error {
        let [sent, wanted] = [sent, wanted].map(String::from_utf8_lossy);
        self.refusal(ends, |source, rank| {
            let sides = format!("rank {source} sent {sent} but rank {rank} receives {wanted}");
            Error::Mismatch { subject: "type".to_owned(), sides }
        })
    }

    #[cold]
    fn no_room(
        &self,
        ends: (usize, usize, usize),
        Envelope { len, .. }: Envelope,
        why: NoRoom,
    ) -> Error {
        self.refusal(ends, |sender, receiver| match why {
            NoRoom::TooShort(room) => Error::TooLong { sender, len, receiver, room },
            NoRoom::OutOfMemory => {
                let cause = format!("no memory for {len} elements");
                Error::failed_as(ErrorKind::OutOfMemory, receiver, cause)
            }
        })
    }

    /// An error of this rank alone, which `error` makes from the sender's rank and its own. It names
    /// its ranks already, so a job that it ends must not blame this one again.
    fn refusal(
        &self,
        (address, source, rank): (usize, usize, usize),
        error: impl Fn(usize, usize) -> Error,
    ) -> Error {
        let endpoint = &self.waiter.endpoint;
        let [from, to] = [address, endpoint.address].map(|address| endpoint.job_rank(address));
        let (own, error) = (error(source, rank), error(from, to));
        let text = own.to_string();
        endpoint.state.agreed_errors.remember(Agreed { text, error, is_reporter: true });
        own
    }

    /// A poll for the end of the job: whether the pipes to this rank are empty.
    pub fn take_in_all(self: &Rc<Self>) -> bool {
        self.take_in_from_all(usize::MAX);
        self.polled.borrow().iter().all(|peer| peer.rx.borrow().is_empty())
    }

    /// The addresses of the ranks whose messages have been filed, and not received.
    pub fn unheard_senders(&self) -> Vec<usize> {
        self.filed.borrow().fronts(..).map(|filed| filed.peer.address).collect()
    }

    /// Whether no long message is under way.
    pub fn is_idle(&self) -> bool {
        self.long_messages.count() == 0
    }
}
