//! The spans of time that a trace shows, within a bound on their number.

use serde::{Deserialize, Serialize};

use super::samples::Activity;

/// The spans of all ranks together, which one rank must hold at the end.
const MOST_IN_A_JOB: usize = 1 << 20;
const MOST: usize = 1 << 17;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Subject {
    Scope(u32),
    Wait(Activity),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Span {
    pub subject: Subject,
    pub start: u64,
    pub len: u64,
}

/// When it is full it drops the shorter half. So it covers the whole run, and what it keeps still nests.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub spans: Vec<Span>,
    /// All spans of at least this length are there.
    pub shortest: u64,
    most: usize,
}

impl Timeline {
    /// For a job of so many `ranks`.
    pub fn new(ranks: usize) -> Self {
        Self { spans: Vec::new(), shortest: 0, most: MOST.min(MOST_IN_A_JOB / ranks).max(2) }
    }

    #[inline]
    pub fn add(&mut self, subject: Subject, start: u64, end: u64) {
        if end - start < self.shortest {
            return;
        }
        self.spans.push(Span { subject, start, len: end - start });
        if self.spans.len() == self.most {
            self.shortest =
                self.spans.select_nth_unstable_by_key(self.most / 2, |s| s.len).1.len + 1;
            self.spans.retain(|span| span.len >= self.shortest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_exactly_its_longest_spans() {
        let (mut timeline, mut random) = (Timeline::new(4096), fastrand::Rng::with_seed(1));
        let lens = Vec::from_iter((0..100_000).map(|_| random.u64(..1 << 30)));
        lens.iter().for_each(|&len| timeline.add(Subject::Scope(1), 5, 5 + len));
        assert!((100..256).contains(&timeline.spans.len()) && timeline.spans.capacity() <= 256);
        assert_eq!(
            timeline.spans.len(),
            lens.iter().filter(|&&len| len >= timeline.shortest).count()
        );
    }
}
