//! What a call reports while it runs and when it ends.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// How far this rank's own part of a call has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes that it has handed over, or received.
    pub done: u64,
    /// The bytes of its extents.
    pub total: u64,
}

/// The time of one phase, over all ranks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    /// The shortest of any rank.
    pub min: Duration,
    /// The mean.
    pub mean: Duration,
    /// The longest of any rank.
    pub max: Duration,
}

/// What a read or a write did. It is the same on every rank.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// The bytes of all ranks.
    pub bytes: u64,
    /// Waiting for all ranks to arrive, checking the call, and opening the file.
    pub open: Timing,
    /// Moving the data between the ranks' slices and the file.
    pub transfer: Timing,
    /// Inside positioned reads and writes. This overlaps `transfer`, or follows it in the
    /// background.
    pub io: Timing,
    /// Waiting for stable storage.
    pub sync: Timing,
    /// Agreeing on the outcome, and putting a new file in place.
    pub commit: Timing,
    /// The whole call. For a background write: the time inside `icreate` and `wait`.
    pub total: Timing,
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = ByteSize(self.bytes).to_string();
        write!(f, "{bytes:<8} {:>9} {:>9} {:>9}", "min", "mean", "max")?;
        let names = ["open", "transfer", "io", "sync", "commit", "total"];
        let timings = [self.open, self.transfer, self.io, self.sync, self.commit, self.total];
        for (name, Timing { min, mean, max }) in names.into_iter().zip(timings) {
            write!(f, "\n{name:<8} {min:>9.1?} {mean:>9.1?} {max:>9.1?}")?;
        }
        Ok(())
    }
}

/// One rank's times.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Times {
    pub open: Duration,
    pub transfer: Duration,
    pub io: Duration,
    pub sync: Duration,
    pub commit: Duration,
    pub total: Duration,
}

/// The least, the sum and the most of each phase, in nanoseconds. Its size is fixed, so that
/// traffic counts repeat from run to run.
pub(crate) type TimeTotals = [[u64; 3]; 6];

impl Times {
    pub fn totals(self) -> TimeTotals {
        let times = [self.open, self.transfer, self.io, self.sync, self.commit, self.total];
        times.map(|time| [time.as_nanos() as u64; 3])
    }
}

pub(crate) fn merge(ours: TimeTotals, theirs: TimeTotals) -> TimeTotals {
    std::array::from_fn(|phase| {
        let (a, b) = (ours[phase], theirs[phase]);
        [a[0].min(b[0]), a[1].saturating_add(b[1]), a[2].max(b[2])]
    })
}

impl Stats {
    pub(crate) fn new(bytes: u64, totals: TimeTotals, ranks: usize) -> Self {
        let [open, transfer, io, sync, commit, total] = totals.map(|[min, sum, max]| {
            let [min, mean, max] = [min, sum / ranks as u64, max].map(Duration::from_nanos);
            Timing { min, mean, max }
        });
        Self { bytes, open, transfer, io, sync, commit, total }
    }
}
