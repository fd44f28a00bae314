//! Sets of CPUs.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// Keeps a mistyped range from filling the memory.
const LAST_CPU: usize = u16::MAX as usize;

/// A set of logical CPUs (hardware threads), numbered as the operating system does.
///
/// It is printed, parsed and serialized as the list that `taskset -c` takes. A CPU past 65,535 is
/// refused in such a list, and in a [`View`](crate::View).
///
/// ```
/// let cpus: hpc_gpu_env::CpuSet = [8, 0, 1, 2].into_iter().collect();
/// assert_eq!(cpus.to_string(), "0-2,8");
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CpuSet(BTreeSet<usize>);

impl CpuSet {
    /// The CPUs, ascending.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }

    /// The number of CPUs.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no CPU in the set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: usize) -> bool {
        self.0.contains(&cpu)
    }

    /// Refuses a set that could be serialized, but not read back.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.0.last() {
            Some(&cpu) if cpu > LAST_CPU => Err(Error::InvalidArgument(format!(
                "a view names CPU {cpu}, but CPUs go up to {LAST_CPU}"
            ))),
            _ => Ok(()),
        }
    }

    /// The CPUs that this thread may run on, or could before OpenMP bound it. Empty on a kernel
    /// with more than the mask can hold.
    #[cfg(target_os = "linux")]
    pub(crate) fn of_this_thread() -> Self {
        let mask = rustix::thread::sched_getaffinity(None)
            .inspect_err(|error| tracing::warn!(%error, "this rank's CPUs are unknown"))
            .unwrap_or_default();
        let cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu));
        crate::openmp::widen(cpus.collect())
    }

    /// Off Linux a rank counts as unbound.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn of_this_thread() -> Self {
        (0..std::thread::available_parallelism().map_or(0, usize::from)).collect()
    }
}

impl FromIterator<usize> for CpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus = Vec::from_iter(self.iter());
        let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.pad(&runs.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

/// Spaces do not matter, and an empty list is the empty set.
impl FromStr for CpuSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let range = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            let first: usize = first.trim().parse().ok()?;
            let last: usize = last.trim().parse().ok()?;
            (first <= last && last <= LAST_CPU).then_some((first, last))
        };
        let mut ranges = Vec::new();
        for run in text.split(',').filter(|run| !run.trim().is_empty()) {
            ranges.push(range(run).ok_or_else(|| {
                Error::InvalidArgument(format!(
                    "{run:?} is not a CPU from 0 to {LAST_CPU}, or a rising range such as 0-3"
                ))
            })?);
        }
        // Each CPU is visited once, however many ranges hold it.
        ranges.sort_unstable();
        let mut cpus = BTreeSet::new();
        for (first, last) in ranges {
            cpus.extend(first.max(cpus.last().map_or(0, |highest| highest + 1))..=last);
        }
        Ok(Self(cpus))
    }
}

#[doc(hidden)]
impl From<CpuSet> for String {
    fn from(cpus: CpuSet) -> Self {
        cpus.to_string()
    }
}

#[doc(hidden)]
impl TryFrom<String> for CpuSet {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
