//! Everything that can happen next in a simulated job, and the choice among it: by the seed, or under a
//! cost model by the time.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use super::builder::Sim;
use super::cost_model::CostModel;
use super::rma::{Group, Pending, Piece};
use super::timing::Timing;
use crate::backend::local::Packet;
use crate::base::error::Error;
use crate::base::group::Partition;
use crate::state::host::Cue;
use crate::state::report::Wait;
use crate::transport::tags::Tag;

const SLOWDOWN: u32 = 50;
/// How much less often than other events a rank's next one-sided operation may take effect. With
/// the largest it often outlasts a barrier.
const RMA_SLOWDOWNS: [u32; 4] = [1, 10, 300, 300];

/// Source, destination and tag (none for receipts). Packets keep their order within a stream only.
type Stream = (usize, usize, Option<Tag>);

/// Who runs next.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    Rank(usize),
    ProgressThread(usize),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Run(usize),
    RunProgressThread(usize),
    Deliver(Stream),
    /// Wakes a node's ranks, because its shared memory may have changed.
    Stir(usize),
    /// Some one-sided operation of this rank takes effect. The number is the event's slowdown.
    Apply(usize, u32),
}

pub(super) struct World {
    pub random: fastrand::Rng,
    pub ended: Option<Error>,
    /// Set while the scheduler collects what each rank waits for.
    pub waits: Option<Vec<Option<Wait>>>,
    /// The packets that each rank has yet to collect.
    pub arrived: Vec<Vec<Packet>>,
    /// What each sleeping rank waits for, if that is known.
    pub cues: Vec<Option<Cue>>,
    /// Rises whenever a rank does something that another could see.
    pub changes: u64,
    /// The one-sided operations that each rank has not flushed.
    pub pending: Vec<Pending>,
    /// The windows that some of their ranks have yet to join, by those ranks.
    pub forming: HashMap<Vec<usize>, Rc<Group>>,
    /// Holds the events in place of `events`, under a cost model.
    pub timing: Option<Timing<Event>>,
    nodes: Rc<Partition>,
    slow_rank: Option<usize>,
    events: Vec<Event>,
    in_flight: HashMap<Stream, VecDeque<Packet>>,
    is_asleep: Vec<bool>,
    /// Never true without progress threads.
    is_thread_asleep: Vec<bool>,
    is_stirred: Vec<bool>,
    has_apply_event: Vec<bool>,
}

impl World {
    pub fn new(nodes: &Rc<Partition>, sim: &Sim, model: Option<&CostModel>) -> Self {
        let (ranks, has_threads) = (nodes.ranks(), sim.has_threads(nodes));
        let mut world = Self {
            random: fastrand::Rng::with_seed(sim.seed),
            timing: model.map(|model| Timing::new(model, ranks, nodes.count())),
            ended: None,
            waits: None,
            arrived: (0..ranks).map(|_| Vec::new()).collect(),
            cues: (0..ranks).map(|_| None).collect(),
            changes: 0,
            pending: (0..ranks).map(|_| Pending::default()).collect(),
            forming: HashMap::new(),
            nodes: Rc::clone(nodes),
            slow_rank: sim.slow_rank,
            events: Vec::new(),
            in_flight: HashMap::new(),
            is_asleep: vec![false; ranks],
            is_thread_asleep: vec![has_threads; ranks],
            is_stirred: vec![false; nodes.count()],
            has_apply_event: vec![false; ranks],
        };
        (0..ranks).for_each(|rank| world.requeue(rank));
        world
    }

    /// Adds an event. Under a cost model, `time` says when it is due.
    fn add(&mut self, event: Event, time: impl FnOnce(&mut Timing<Event>) -> u64) {
        let Some(timing) = &mut self.timing else { return self.events.push(event) };
        let time = time(timing);
        timing.schedule(time, event);
    }

    pub fn post(&mut self, source: usize, dest: usize, packet: Packet) {
        let (tag, bytes) = match &packet {
            Packet::Data(envelope) => (Some(envelope.tag), envelope.data.len()),
            Packet::Receipt(_) => (None, 0),
        };
        let queue = self.in_flight.entry((source, dest, tag)).or_default();
        queue.push_back(packet);
        let [from, to] = [source, dest].map(|rank| (rank, self.nodes.part_of(rank)));
        self.add(Event::Deliver((source, dest, tag)), |timing| timing.arrival(from, to, bytes));
        self.changes += 1;
    }

    /// `rank` has paused after doing something, and can go on.
    pub fn pause(&mut self, rank: usize) {
        self.requeue(rank);
        self.stir(rank);
    }

    /// `rank` has paused without doing anything that others could see, and can go on.
    pub fn requeue(&mut self, rank: usize) {
        self.add(Event::Run(rank), |timing| timing.clock(rank));
    }

    /// Lets the pending operations of `origin` take effect by and by, even if it never flushes.
    pub fn apply_later(&mut self, origin: usize) {
        if !std::mem::replace(&mut self.has_apply_event[origin], true) {
            let slowdown = RMA_SLOWDOWNS[self.random.usize(..RMA_SLOWDOWNS.len())];
            self.events.push(Event::Apply(origin, slowdown));
        }
    }

    /// Applies one of the pending pieces of `origin` that `is_due`. Returns whether there was one.
    pub fn apply_one(&mut self, origin: usize, is_due: impl Fn(&Piece) -> bool) -> bool {
        let Some(piece) = self.pending[origin].take(&mut self.random, is_due) else { return false };
        if piece.is_write() {
            self.wake_group(&piece.group);
        }
        self.pending[origin].apply(piece);
        true
    }

    /// Something has changed that the ranks of a window may be waiting for.
    pub fn wake_group(&mut self, group: &Group) {
        self.changes += 1;
        group.addresses.iter().for_each(|&rank| self.wake(rank));
    }

    /// `rank` may have written to shared memory, so the ranks of its node are woken in time.
    pub fn stir(&mut self, rank: usize) {
        self.changes += 1;
        let node = self.nodes.part_of(rank);
        if let Some(timing) = &mut self.timing {
            timing.next_stir(rank, node).inspect(|&time| timing.schedule(time, Event::Stir(node)));
        } else if !std::mem::replace(&mut self.is_stirred[node], true) {
            self.events.push(Event::Stir(node));
        }
    }

    /// `rank` has found nothing to do. It stays awake if it has packets to collect.
    pub fn sleep(&mut self, rank: usize) {
        self.is_asleep[rank] = true;
        if !self.arrived[rank].is_empty() {
            self.wake(rank);
        }
    }

    /// The progress thread of `rank` has had a turn. If anything has moved, it gets another.
    pub fn end_thread_turn(&mut self, rank: usize, has_moved: bool) {
        self.is_thread_asleep[rank] = true;
        self.wake_rank(rank);
        if has_moved {
            self.stir(rank);
        }
    }

    /// Wakes `rank` and its progress thread.
    fn wake(&mut self, rank: usize) {
        self.wake_rank(rank);
        if std::mem::take(&mut self.is_thread_asleep[rank]) {
            self.add(Event::RunProgressThread(rank), |_| 0);
        }
    }

    fn wake_rank(&mut self, rank: usize) {
        if std::mem::take(&mut self.is_asleep[rank]) {
            self.requeue(rank);
        }
    }

    pub fn wake_all(&mut self) {
        (0..self.is_asleep.len()).for_each(|rank| self.wake(rank));
    }

    fn next_event(&mut self) -> Option<Event> {
        if let Some(timing) = &mut self.timing {
            return timing.next();
        }
        while !self.events.is_empty() {
            let index = self.random.usize(..self.events.len());
            let odds = match self.events[index] {
                Event::Run(rank) if Some(rank) == self.slow_rank => SLOWDOWN,
                // A stir costs a turn of each rank of the node, so a few busy ranks get their share.
                Event::Stir(node) => {
                    (self.nodes.members(node).len() / (4 * self.events.len())) as u32
                }
                Event::Apply(_, slowdown) => slowdown,
                _ => 1,
            };
            if odds <= 1 || self.events.len() == 1 || self.random.u32(..odds) == 0 {
                return Some(self.events.swap_remove(index));
            }
        }
        None
    }

    /// Lets things happen until it is somebody's turn. `None` if nothing can.
    pub fn next_turn(&mut self) -> Option<Turn> {
        while let Some(event) = self.next_event() {
            match event {
                Event::Run(rank) => return Some(Turn::Rank(rank)),
                Event::RunProgressThread(rank) => return Some(Turn::ProgressThread(rank)),
                Event::Deliver(stream @ (_, dest, _)) => {
                    let queue = self.in_flight.get_mut(&stream).expect("each event has its packet");
                    self.arrived[dest].extend(queue.pop_front());
                    if queue.is_empty() {
                        self.in_flight.remove(&stream);
                    }
                    self.wake(dest);
                }
                Event::Apply(origin, _) => {
                    self.has_apply_event[origin] = false;
                    if self.apply_one(origin, |_| true) {
                        self.apply_later(origin);
                    }
                }
                Event::Stir(node) => {
                    self.is_stirred[node] = false;
                    self.timing.iter_mut().for_each(|timing| timing.end_stir(node));
                    for rank in Rc::clone(&self.nodes).members(node).iter() {
                        let is_due = || match &self.cues[rank] {
                            Some(Cue::Flag(flag)) => flag.is_up(),
                            Some(Cue::Message) => false,
                            None => true,
                        };
                        if self.is_thread_asleep[rank] || self.is_asleep[rank] && is_due() {
                            self.wake(rank);
                        }
                    }
                }
            }
        }
        None
    }
}
