//! The message route: requests to a window's owner, and the job that serves them during an epoch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::view::ViewMut;
use super::{Shared, relay};
use crate::buffer::{Buffer, decode};
use crate::collective::call::Failure;
use crate::net::channel::{Kind, Message};
use crate::runtime::task::until;

/// Each request ends with its range, and the number of its answer (zero if none is wanted).
pub(super) const PUT: Kind = 0;
pub(super) const GET: Kind = 1;
pub(super) const CUSTOM: Kind = 2;
const ANSWER: Kind = 3;
const FAILURE: Kind = 4;
const WATCH: Kind = 5;
pub(super) const RELAY: Kind = 6;

/// A request counts as at least this many bytes against the backlog.
const REQUEST_WEIGHT: usize = 4 << 10;
const LARGEST_BACKLOG: usize = 8 << 20;

/// The requests that one rank has made.
#[derive(Default)]
pub(super) struct Requests {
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
    /// Returns whether the target's backlog is due for a flush.
    pub fn post(
        &mut self,
        window: &Shared,
        target: usize,
        kind: Kind,
        range: Range<usize>,
        mut request: Buffer,
    ) -> bool {
        // A lone request is mostly flushed next, and its own answer saves that flush a message.
        if self.backlog.is_empty() && self.unanswered.is_empty() {
            self.ask(window, target, kind, range, request);
            return false;
        }
        let backlog = self.backlog.entry(target).or_default();
        *backlog += request.len().max(REQUEST_WEIGHT);
        request.push([range.start as u64, range.end as u64, 0]);
        window.channel.send(target, kind, request);
        *backlog > LARGEST_BACKLOG
    }

    pub fn ask(
        &mut self,
        window: &Shared,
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
        window.channel.send(target, kind, request);
        self.asked
    }

    pub fn watch(
        &mut self,
        window: &Shared,
        target: usize,
        range: Range<usize>,
        value: &[u8],
    ) -> u64 {
        self.asked += 1;
        // The request itself must have been served before the epoch ends.
        *self.backlog.entry(target).or_default() += REQUEST_WEIGHT;
        self.watched.insert(self.asked, target);
        let mut request = Buffer::copy_of(value);
        request.push([range.start as u64, range.end as u64, self.asked]);
        window.channel.send(target, WATCH, request);
        self.asked
    }

    fn collect(&mut self, window: &Shared) {
        while let Some(message) = window.channel.take_if(|_, kind| kind == ANSWER) {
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

    pub fn take_answer(&mut self, window: &Shared, number: u64) -> Option<Buffer> {
        self.collect(window);
        let asked = self.unanswered.get(&number).map(|(target, _)| target);
        if let Some(&target) = asked.or(self.watched.get(&number)) {
            window.channel.note_awaited([target]);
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
    pub fn is_near(&mut self, window: &Shared, target: usize) -> bool {
        self.collect(window);
        window.channel.note_awaited([target]);
        self.owed.get(&target).is_none_or(|&owed| owed <= LARGEST_BACKLOG)
    }

    /// Follows each backlog with a question. Returns the number of the last question so far.
    pub fn start_flush(&mut self, window: &Shared, target: Option<usize>) -> u64 {
        let ranks = target.map_or(0..=usize::MAX, |target| target..=target);
        while let Some((&rank, _)) = self.backlog.range(ranks.clone()).next() {
            self.ask(window, rank, GET, 0..0, Buffer::new());
        }
        self.asked
    }

    /// A poll: whether `target`, or every rank, has answered the questions up to `last`.
    pub fn is_answered(&mut self, window: &Shared, target: Option<usize>, last: u64) -> bool {
        if self.unanswered.is_empty() {
            return true;
        }
        self.collect(window);
        let is_concerned = |rank: &usize| target.is_none_or(|target| target == *rank);
        let ranks = self.unanswered.range(..=last).map(|(_, &(rank, _))| rank);
        let mut awaited = ranks.filter(is_concerned).peekable();
        let is_done = awaited.peek().is_none();
        window.channel.note_awaited(awaited);
        is_done
    }

    /// A poll: whether `target`, or every rank, has served all that it was sent.
    pub fn is_flushed(&mut self, window: &Shared, target: Option<usize>) -> bool {
        let last = self.start_flush(window, target);
        self.is_answered(window, target, last)
    }
}

/// A rank that waits for some of this rank's bytes to take a value.
struct Watcher {
    rank: usize,
    number: u64,
    range: Range<usize>,
    value: Buffer,
}

impl Watcher {
    /// Returns whether the wait is over.
    fn try_answer(&self, window: &Shared) -> bool {
        let (memory, is_equal) =
            (&window.memory, |bytes: ViewMut<'_>| *bytes.whole() == *self.value);
        let is_over =
            memory.write_in_turn(memory.own_index, self.range.clone(), is_equal) == Some(true);
        if is_over {
            window.channel.send(self.rank, ANSWER, Buffer::copy_of(&self.number.to_ne_bytes()));
        }
        is_over
    }
}

/// Serves requests in the order of their arrival, until the job is cancelled.
pub(super) async fn serve(window: Rc<Shared>, epoch: u64) {
    let mut watchers: Vec<Watcher> = Vec::new();
    loop {
        let next = || {
            watchers.retain(|watcher| !watcher.try_answer(&window));
            let channel = &window.channel;
            if window.cells.count() > 1 || channel.has_messages() {
                return channel.take_any();
            }
            None
        };
        let Message { source, kind, mut data } = until(next).await;
        if kind == ANSWER {
            window.requests.borrow_mut().record(data);
            continue;
        }
        if kind == FAILURE {
            // News of a failure may outlive its epoch.
            if data.pop::<u64>() == epoch {
                spread_failure(&window, epoch, decode(&data));
            }
            continue;
        }
        let [start, end, number] = data.pop::<[u64; 3]>();
        let range = start as usize..end as usize;
        if kind == WATCH {
            watchers.push(Watcher { rank: source, number, range, value: data });
            continue;
        }
        let (memory, mut answer) = (&window.memory, Buffer::new());
        if kind == RELAY {
            let native = window.native().expect("all ranks take the same route");
            answer = relay::serve(native, window.comm.rank(), data);
        } else {
            let mut apply = |bytes: ViewMut<'_>| match kind {
                PUT => bytes.whole().copy_from_slice(&data),
                GET => answer.assign(bytes.whole()),
                _ => (window.handler)(&data, bytes, &mut answer),
            };
            until(|| memory.write_in_turn(memory.own_index, range.clone(), &mut apply)).await;
        }
        if number != 0 {
            answer.push(number);
            window.channel.send(source, ANSWER, answer);
        }
    }
}

/// Records the first failure that this rank hears of, and passes it on along a hypercube's edges.
pub(super) fn spread_failure(window: &Shared, epoch: u64, failure: Failure) {
    let mut epochs = window.comm.runtime().epochs.borrow_mut();
    let Some(open) = epochs.iter_mut().find(|open| open.id == epoch && open.failure.is_none())
    else {
        return;
    };
    let mut message = Buffer::encoded(&failure);
    message.push(epoch);
    open.failure = Some((failure.clone(), failure.into_error(&window.comm)));
    let neighbours = (0..usize::BITS).map(|bit| window.comm.rank() ^ (1 << bit));
    for neighbour in neighbours.filter(|&neighbour| neighbour < window.comm.size()) {
        window.channel.send(neighbour, FAILURE, message.clone());
    }
}
