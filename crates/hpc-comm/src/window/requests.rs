//! The message route: requests to a window's owner.
//!
//! A *question* is a request that gets an answer, and a *post* one that does not. A target serves
//! one rank's requests in order, so an answer also confirms all earlier posts.
//!
//! Small posts that follow each other closely are a *burst*. The first leaves at once, unless the last
//! flush ended a burst too. The others gather in a *batch* for each target, which travels as one message.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::base::buffer::Buffer;
use crate::net::channel::Channel;
use crate::net::inbox::{Kind, kinds};

/// Each request ends with its range, and the number of its answer (zero if none is wanted).
pub(super) const PUT: Kind = 0;
pub(super) const GET: Kind = 1;
pub(super) const CUSTOM: Kind = 2;
pub(super) const WATCH: Kind = 3;
pub(super) const AT_TARGET: Kind = 4;
/// Several requests, each after its kind and its length.
pub(super) const BATCH: Kind = 5;

const LONGEST_BATCHED: usize = 1024;
const LONGEST_BATCH: usize = 32 << 10;
/// A post that comes later than this after the last starts a new burst.
const PAUSE: Duration = Duration::from_micros(50);

/// After a burst this long, the next post probably starts another.
const SHORTEST_REPEATED_BURST: u32 = 4;

/// A request counts as at least this many bytes against the backlog.
const REQUEST_WEIGHT: usize = 4 << 10;
const LARGEST_BACKLOG: usize = 8 << 20;

/// The requests that one rank has made.
pub(super) struct Requests {
    channel: Channel,
    /// The weight of what each target was sent since the last request with an answer.
    backlog: BTreeMap<usize, usize>,
    /// The target and the weight of each request whose answer has not come.
    unanswered: BTreeMap<u64, (usize, usize)>,
    /// The sum of those weights, for each target.
    owed: BTreeMap<usize, usize>,
    /// The target of each watch, for which no flush waits.
    watched: BTreeMap<u64, usize>,
    answers: BTreeMap<u64, Buffer>,
    asked: u64,
    batches: BTreeMap<usize, Buffer>,
    /// When the last small post was made, if the burst goes on.
    last_post: Option<Instant>,
    /// How often this burst has gone on, or the last one if a flush has ended it.
    burst_len: u32,
}

/// Takes the first request off the rest of a batch.
pub(super) fn next_in_batch<'a>(rest: &mut &'a [u8]) -> Option<(Kind, &'a [u8])> {
    let [kind, len] = bytemuck::pod_read_unaligned::<[u32; 2]>(rest.split_off(..8)?);
    Some((kind, rest.split_off(..len as usize)?))
}

impl Requests {
    pub fn new(channel: Channel) -> Self {
        let (backlog, unanswered, owed, watched, answers, batches) = Default::default();
        Self {
            channel,
            backlog,
            unanswered,
            owed,
            watched,
            answers,
            asked: 0,
            batches,
            last_post: None,
            burst_len: 0,
        }
    }

    /// A run in the simulator must not depend on the time.
    fn is_simulated(&self) -> bool {
        self.channel.endpoint().state.host.simulator().is_some()
    }

    pub fn continues_burst(&mut self) -> bool {
        let now = Instant::now();
        let Some(last) = self.last_post.replace(now) else {
            return std::mem::take(&mut self.burst_len) >= SHORTEST_REPEATED_BURST;
        };
        let continues = now - last < PAUSE || self.is_simulated();
        self.burst_len = if continues { self.burst_len.saturating_add(1) } else { 0 };
        continues
    }

    /// The time that the library itself has waited is no pause.
    pub fn prolong_burst(&mut self) {
        self.last_post = self.last_post.map(|_| Instant::now());
    }

    pub fn end_burst(&mut self) {
        self.last_post = None;
    }

    pub fn send_batches(&mut self) {
        while let Some((target, batch)) = self.batches.pop_first() {
            self.channel.send(target, BATCH, batch);
        }
    }

    pub fn has_batches(&self) -> bool {
        !self.batches.is_empty()
    }

    /// A poll: sends the batches if the burst is over. Returns whether none is left.
    pub fn send_batches_after_a_pause(&mut self) -> bool {
        if self.channel.endpoint().is_ending() {
            // The window was forgotten, and nobody can see the effect any more.
            self.batches.clear();
        }
        if self.is_simulated() || self.last_post.is_none_or(|last| last.elapsed() >= PAUSE) {
            self.send_batches();
        }
        self.batches.is_empty()
    }

    /// Sends a `request` after those in the target's batch, or adds it to them if it `may_wait`.
    fn dispatch(&mut self, target: usize, kind: Kind, request: Buffer, may_wait: bool) {
        let joins =
            may_wait || (request.len() <= LONGEST_BATCHED && self.batches.contains_key(&target));
        if joins {
            let batch =
                self.batches.entry(target).or_insert_with(|| Buffer::with_capacity(4 << 10));
            batch.push([kind, request.len() as u32]);
            batch.extend_from_slice(&request);
            if may_wait && batch.len() < LONGEST_BATCH {
                return;
            }
        }
        self.batches
            .remove(&target)
            .into_iter()
            .for_each(|batch| self.channel.send(target, BATCH, batch));
        if !joins {
            self.channel.send(target, kind, request);
        }
    }

    /// Sends a request that needs no answer. Returns whether the target is due for a flush.
    pub fn post(
        &mut self,
        target: usize,
        kind: Kind,
        range: Range<usize>,
        mut request: Buffer,
    ) -> bool {
        let may_wait = request.len() <= LONGEST_BATCHED && self.continues_burst();
        // A lone post is usually followed by a flush. As a question it saves that flush a message.
        if !may_wait && self.backlog.is_empty() && self.unanswered.is_empty() {
            self.ask(target, kind, range, request);
            return false;
        }
        let backlog = self.backlog.entry(target).or_default();
        *backlog += request.len().max(REQUEST_WEIGHT);
        let is_behind = *backlog > LARGEST_BACKLOG;
        request.push([range.start as u64, range.end as u64, 0]);
        self.dispatch(target, kind, request, may_wait);
        is_behind
    }

    /// Sends a question, and returns its number.
    pub fn ask(
        &mut self,
        target: usize,
        kind: Kind,
        range: Range<usize>,
        mut request: Buffer,
    ) -> u64 {
        self.asked += 1;
        self.backlog.remove(&target);
        let weight = request.len().max(REQUEST_WEIGHT);
        self.unanswered.insert(self.asked, (target, weight));
        *self.owed.entry(target).or_default() += weight;
        request.push([range.start as u64, range.end as u64, self.asked]);
        self.dispatch(target, kind, request, false);
        self.asked
    }

    /// Sends a question that is answered once `range` equals `value`, and returns its number.
    pub fn watch(&mut self, target: usize, range: Range<usize>, value: &[u8]) -> u64 {
        self.asked += 1;
        // The request itself must have been served before the epoch ends.
        *self.backlog.entry(target).or_default() += REQUEST_WEIGHT;
        self.watched.insert(self.asked, target);
        let mut request = Buffer::copy_of(value);
        request.push([range.start as u64, range.end as u64, self.asked]);
        self.dispatch(target, WATCH, request, false);
        self.asked
    }

    fn collect(&mut self) {
        while let Some(message) = self.channel.take_if(|_, kind| kind == kinds::ANSWER) {
            self.record(message.data);
        }
    }

    fn record(&mut self, mut answer: Buffer) {
        let number = answer.pop();
        self.watched.remove(&number);
        if let Some((target, weight)) = self.unanswered.remove(&number) {
            self.owed.entry(target).and_modify(|owed| *owed -= weight);
        }
        if !answer.is_empty() {
            self.answers.insert(number, answer);
        }
    }

    pub fn take_answer(&mut self, number: u64) -> Option<Buffer> {
        self.collect();
        let asked = self.unanswered.get(&number).map(|(target, _)| target);
        if let Some(&target) = asked.or(self.watched.get(&number)) {
            self.channel.note_awaited([target]);
            return None;
        }
        Some(self.answers.remove(&number).unwrap_or_default())
    }

    pub fn discard_answers(&mut self) {
        self.collect();
        self.answers.clear();
        self.watched.clear();
        self.owed.clear();
    }

    /// A poll: whether `target` has answered all but a bounded weight of questions.
    pub fn is_near(&mut self, target: usize) -> bool {
        self.collect();
        self.channel.note_awaited([target]);
        self.owed.get(&target).is_none_or(|&owed| owed <= LARGEST_BACKLOG)
    }

    /// Follows each backlog with a question. Returns the number of the last question so far.
    pub fn start_flush(&mut self, target: Option<usize>) -> u64 {
        let ranks = target.map_or(0..=usize::MAX, |target| target..=target);
        while let Some((&rank, _)) = self.backlog.range(ranks.clone()).next() {
            self.ask(rank, GET, 0..0, Buffer::new());
        }
        self.asked
    }

    /// A poll: whether `target`, or every rank, has answered the questions up to `last`.
    pub fn is_answered(&mut self, target: Option<usize>, last: u64) -> bool {
        if self.unanswered.is_empty() {
            return true;
        }
        self.collect();
        let is_concerned = |rank: &usize| target.is_none_or(|target| target == *rank);
        let ranks = self.unanswered.range(..=last).map(|(_, &(rank, _))| rank);
        let mut awaited = ranks.filter(is_concerned).peekable();
        let is_done = awaited.peek().is_none();
        self.channel.note_awaited(awaited);
        is_done
    }

    /// A poll: whether `target`, or every rank, has served all that it was sent.
    pub fn is_flushed(&mut self, target: Option<usize>) -> bool {
        let last = self.start_flush(target);
        self.is_answered(target, last)
    }
}
