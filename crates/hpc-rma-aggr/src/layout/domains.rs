//! The cutting of a file into domains, and the walk over those that hold something.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Axis, Pattern, floor_sums};

/// One sum of quotients takes about as long as this many steps from a domain to the next.
const STEPS_PER_SUM: u64 = 16;

/// Domain `d` starts at offset `d * size`, and belongs to seat `d % seats`. A seat gets no
/// aggregator if no rank has bytes for it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Domains {
    pub size: u64,
    pub seats: usize,
}

impl Domains {
    pub fn new(size: u64, most_seats: usize, span: &Range<u64>) -> Self {
        let count = span.end.div_ceil(size) - span.start / size;
        Self { size, seats: count.clamp(1, most_seats as u64) as usize }
    }

    pub fn offsets(self, domain: u64) -> Range<u64> {
        domain * self.size..(domain + 1) * self.size
    }

    pub fn seat(self, domain: u64) -> usize {
        (domain % self.seats as u64) as usize
    }

    /// Each domain that `pattern` touches, and with how many bytes.
    pub fn cut(self, pattern: &Pattern) -> impl Iterator<Item = (u64, u64)> {
        let (mut position, bytes) = (0, pattern.bytes());
        std::iter::from_fn(move || {
            (position < bytes).then(|| {
                let domain = pattern.offset_of(position) / self.size;
                let end = pattern.position_of(self.offsets(domain).end);
                (domain, end - std::mem::replace(&mut position, end))
            })
        })
    }

    /// About how many domains `pattern` touches.
    pub fn touched(size: u64, pattern: &Pattern) -> u64 {
        let by_pieces = pattern.pieces() * pattern.len.div_ceil(size);
        by_pieces.min((pattern.end() - pattern.offset) / size)
    }

    /// Calls `visit(seat, bytes)` for each seat that gets bytes of `pattern`, perhaps several times
    /// for one seat. It walks the domains, or uses sums in closed form if that takes fewer steps.
    pub fn distribute(self, pattern: &Pattern, mut visit: impl FnMut(usize, u64)) {
        let longest = pattern.axes.iter().map(|axis| axis.count).max().unwrap_or(1);
        let sums = (pattern.pieces() / longest).saturating_mul(self.seats as u64 + 1);
        if Self::touched(self.size, pattern) / STEPS_PER_SUM <= sums {
            self.cut(pattern).for_each(|(domain, bytes)| visit(self.seat(domain), bytes));
        } else {
            self.distribute_by_sums(pattern, visit);
        }
    }

    /// Takes a step for each seat and each line along the longest axis, however long that axis is.
    pub(super) fn distribute_by_sums(self, pattern: &Pattern, mut visit: impl FnMut(usize, u64)) {
        let mut axes = pattern.axes.to_vec();
        axes.sort_unstable_by_key(|axis| axis.count);
        let longest = axes.pop().unwrap_or(Axis { count: 1, stride: 0 });
        let starts = Pattern { offset: pattern.offset, len: 1, axes: axes.into() };
        let (size, period) = (u128::from(self.size), u128::from(self.size) * self.seats as u128);
        for start in (0..starts.pieces()).map(|row| u128::from(starts.offset_of(row))) {
            // A shift by one more domain carries the bytes of one more seat into the next period.
            let sum = |shift| floor_sums::quotients(start + shift, pattern.len, longest, period);
            let mut before = sum(0);
            for seat in (0..self.seats).rev() {
                let after = sum(period - seat as u128 * size);
                if after != before {
                    visit(seat, (after - before).0);
                }
                before = after;
            }
        }
    }
}

/// The domains that belong to one rank, which may hold several seats.
#[derive(Debug, Clone)]
pub(crate) struct OwnDomains {
    pub domains: Domains,
    /// Ascending.
    pub seats: Vec<usize>,
}

impl OwnDomains {
    /// The first of these domains, from `domain` on, in which `pattern` has bytes.
    pub(super) fn next_with(&self, pattern: &Pattern, mut domain: u64) -> Option<u64> {
        loop {
            let seat = self.domains.seat(domain);
            let later = self.seats.get(self.seats.partition_point(|&own| own < seat));
            let next = later.copied().unwrap_or(self.seats.first()? + self.domains.seats);
            let own = domain + (next - seat) as u64;
            let position = pattern.position_of(own.saturating_mul(self.domains.size));
            if position == pattern.bytes() {
                return None;
            }
            domain = pattern.offset_of(position) / self.domains.size;
            if domain == own {
                return Some(own);
            }
        }
    }
}

/// A pattern as its aggregator knows it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub rank: usize,
    /// Its place among that rank's patterns.
    pub index: usize,
    /// How many of its bytes lie in the aggregator's domains.
    pub bytes: u64,
    pub pattern: Pattern,
}

/// What one claim has in one domain.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub claim: usize,
    pub positions: Range<u64>,
}

/// A domain that holds something.
#[derive(Debug)]
pub(crate) struct Round {
    pub domain: u64,
    /// In the order of the claims.
    pub parts: Vec<Part>,
    /// From the first declared byte to the last.
    pub hull: Range<u64>,
    pub bytes: u64,
}

/// The rounds of one aggregator, by rising domain. It keeps only the next domain of each claim, so
/// its memory does not grow with the number of domains.
pub(crate) struct Rounds<'a> {
    owned: &'a OwnDomains,
    claims: &'a [Claim],
    next: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<'a> Rounds<'a> {
    pub fn new(owned: &'a OwnDomains, claims: &'a [Claim]) -> Self {
        let first = |(index, Claim { pattern, .. }): (usize, &Claim)| {
            Some(Reverse((owned.next_with(pattern, pattern.offset / owned.domains.size)?, index)))
        };
        Self { owned, claims, next: claims.iter().enumerate().filter_map(first).collect() }
    }
}

impl Iterator for Rounds<'_> {
    type Item = Round;

    fn next(&mut self) -> Option<Round> {
        let Reverse((domain, _)) = *self.next.peek()?;
        let offsets = self.owned.domains.offsets(domain);
        let mut round =
            Round { domain, parts: Vec::new(), hull: offsets.end..offsets.start, bytes: 0 };
        while let Some(mut first) = self.next.peek_mut().filter(|first| first.0.0 == domain) {
            let claim = first.0.1;
            let pattern = &self.claims[claim].pattern;
            let positions = pattern.clip(&offsets);
            let hull = pattern.hull(&positions);
            round.hull = round.hull.start.min(hull.start)..round.hull.end.max(hull.end);
            round.bytes += positions.end - positions.start;
            round.parts.push(Part { claim, positions });
            match self.owned.next_with(pattern, domain + 1) {
                Some(later) => first.0.0 = later,
                None => drop(PeekMut::pop(first)),
            }
        }
        Some(round)
    }
}
