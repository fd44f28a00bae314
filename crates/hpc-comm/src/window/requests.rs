//! The message route: requests to a window's owner.
//!
//! A *question* is a request that gets an answer, and a *post* one that does not. A target serves
//! one rank's requests in order, so an answer also confirms all earlier posts.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::base::buffer::Buffer;
use crate::net::channel::Channel;
use crate::net::inbox::Kind;

/// Each request ends with its range, and the number of its answer (zero if none is wanted).
pub(super) const PUT: Kind = 0;
pub(super) const GET: Kind = 1;
pub(super) const CUSTOM: Kind = 2;
pub(super) const ANSWER: Kind = 3;
pub(super) const FAILURE: Kind = 4;
pub(super) const WATCH: Kind = 5;
pub(super) const AT_TARGET: Kind = 6;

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
}

impl Requests {
    pub fn new(channel: Channel) -> Self {
        let (backlog, unanswered, owed, watched, answers) = Default::default();
        Self { channel, backlog, unanswered, owed, watched, answers, asked: 0 }
    }

    /// Sends a request that needs no answer. Returns whether the target is due for a flush.
    pub fn post(
        &mut self,
        target: usize,
        kind: Kind,
        range: Range<usize>,
        mut request: Buffer,
    ) -> bool {
        // A lone post is usually followed by a flush. As a question it saves that flush a message.
        if self.backlog.is_empty() && self.unanswered.is_empty() {
            self.ask(target, kind, range, request);
            return false;
        }
        let backlog = self.backlog.entry(target).or_default();
        *backlog += request.len().max(REQUEST_WEIGHT);
        request.push([range.start as u64, range.end as u64, 0]);
        self.channel.send(target, kind, request);
        *backlog > LARGEST_BACKLOG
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
        self.channel.send(target, kind, request);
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
        self.channel.send(target, WATCH, request);
        self.asked
    }

    fn collect(&mut self) {
        while let Some(message) = self.channel.take_if(|_, kind| kind == ANSWER) {
            self.record(message.data);
        }
    }

    /// Takes note of an answer that has arrived.
    pub fn record(&mut self, mut answer: Buffer) {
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
