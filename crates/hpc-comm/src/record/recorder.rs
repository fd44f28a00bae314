//! Divides a rank's time among its scopes, and counts its traffic by peer.
//!
//! Each reading of the clock ends a *lap*, all of which belongs to one activity and one scope.

use std::collections::BTreeMap;

use super::samples::{Activity, Sample, Samples};
use super::scopes::{RegionKind, Scope, Scopes, Times};
use super::timeline::{Subject, Timeline};

/// Messages and their bytes.
pub(crate) type Flow = [u64; 2];

/// How bytes have passed between this rank and a peer. Exactly one of the two ranks counts them.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) enum Direction {
    Sent,
    /// This rank has read them from the peer's memory, or has asked its window for them.
    Fetched,
}

/// A scope that is open.
struct Frame {
    /// Tells it from the other frames.
    key: u64,
    scope: u32,
    start: Times,
}

pub(crate) struct Recorder {
    scopes: Scopes,
    /// The outermost comes first, and is the whole program.
    frames: Vec<Frame>,
    keys: u64,
    /// The last reading of the clock, and the parts of all laps so far.
    totals: Times,
    /// What the rank does while it does not wait.
    pub work: Activity,
    /// What holds it up while it does.
    pub obstacle: Activity,
    pub samples: Samples,
    pub timeline: Option<Timeline>,
    /// The size of the `Comm` on which the clocks were aligned.
    pub aligned_ranks: usize,
    /// The rank in the job, and the channel, by which that `Comm` is told from others.
    pub aligned_by: (usize, u64),
    pub flows: BTreeMap<(u32, Direction), Flow>,
}

impl Recorder {
    pub fn new(now: u64, samples: Samples) -> Self {
        let totals = Times { all: now, ..Times::default() };
        Self {
            scopes: Scopes::new(),
            frames: vec![Frame { key: 0, scope: 0, start: totals }],
            keys: 0,
            totals,
            work: Activity::Working,
            obstacle: Activity::Waiting,
            samples,
            timeline: None,
            aligned_ranks: 0,
            aligned_by: (0, 0),
            flows: BTreeMap::new(),
        }
    }

    #[inline]
    fn innermost(&self) -> u32 {
        self.frames[self.frames.len() - 1].scope
    }

    /// Whether a call is open. Those that it makes itself are part of it.
    #[inline]
    pub fn is_in_call(&self) -> bool {
        self.scopes.all[self.innermost() as usize].kind == RegionKind::Call
    }

    #[inline]
    pub fn last_reading(&self) -> u64 {
        self.totals.all
    }

    #[inline]
    pub fn end_lap(&mut self, now: u64, activity: Activity) {
        let len = now.saturating_sub(self.totals.all);
        self.totals.all += len;
        self.totals.waiting += if activity.is_waiting() { len } else { 0 };
        self.totals.files += if activity == Activity::Files { len } else { 0 };
        self.samples.take_until(now, Sample { scope: self.innermost(), activity });
    }

    /// Opens a scope, and returns the key that closes it.
    pub fn open(&mut self, now: u64, kind: RegionKind, name: &str) -> Option<u64> {
        self.end_lap(now, self.work);
        let scope = self.scopes.child(self.innermost(), kind, name)?;
        self.keys += 1;
        self.frames.push(Frame { key: self.keys, scope, start: self.totals });
        Some(self.keys)
    }

    /// Scopes that were opened inside this one and are still open move up to its parent. So a guard that
    /// is assigned to the variable of another stands beside that one.
    pub fn close(&mut self, now: u64, key: u64) {
        self.end_lap(now, self.work);
        let depth = self.frames.iter().rposition(|frame| frame.key == key).expect("it is open");
        let Frame { scope, start, .. } = self.frames.remove(depth);
        let mut end = self.totals;
        for inner in depth..self.frames.len() {
            let Scope { kind, name, .. } = &self.scopes.all[self.frames[inner].scope as usize];
            let (kind, name, parent) = (*kind, name.clone(), self.frames[inner - 1].scope);
            let moved = self.scopes.child(parent, kind, &name);
            self.frames[inner].scope = moved.unwrap_or(self.frames[inner].scope);
            end = self.frames[depth].start;
        }
        let closed = &mut self.scopes.all[scope as usize];
        closed.calls += 1;
        closed.times.add_between(start, end);
        if let Some(timeline) = &mut self.timeline {
            timeline.add(Subject::Scope(scope), start.all, end.all);
        }
    }

    #[inline]
    pub fn count(&mut self, peer: usize, direction: Direction, bytes: usize) {
        let flow = self.flows.entry((peer as u32, direction)).or_default();
        *flow = [flow[0] + 1, flow[1] + bytes as u64];
    }

    /// The scopes as they would be if all were closed `now`.
    pub fn scopes_at(&mut self, now: u64) -> Vec<Scope> {
        self.end_lap(now, self.work);
        let mut scopes = self.scopes.all.clone();
        for Frame { scope, start, .. } in &self.frames {
            scopes[*scope as usize].calls += 1;
            scopes[*scope as usize].times.add_between(*start, self.totals);
        }
        scopes
    }

    /// Ends the timeline at the last reading, with the scopes that are open.
    pub fn take_timeline(&mut self) -> Option<Timeline> {
        let mut timeline = self.timeline.take()?;
        for Frame { scope, start, .. } in &self.frames {
            timeline.add(Subject::Scope(*scope), start.all, self.totals.all);
        }
        Some(timeline)
    }
}
