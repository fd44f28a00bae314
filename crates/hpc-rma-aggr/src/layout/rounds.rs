//! Counts an aggregator's rounds (its domains that hold something) without visiting each.
//!
//! A *run* is a piece of a pattern whose gaps have been filled wherever they cannot hold a domain.
//! It touches all domains from its first to its last, and shares none with the next run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Axis, Claim, OwnDomains, Pattern, floor_sums};

/// Fewer runs are quicker to visit than to sum.
const FEWEST_SUMMED: u64 = 16;

/// Patterns of runs that touch the same domains as `claims`. Neighbouring columns become one.
fn runs(claims: &[Claim], size: u64) -> Vec<Pattern> {
    let mut all = Vec::from_iter(claims.iter().map(|claim| claim.pattern.bridged(size)));
    all.sort_unstable_by_key(|runs| (runs.axes.first().map(|a| (a.stride, a.count)), runs.offset));
    all.dedup_by(|next, kept| {
        let (&[axis], true) = (&*kept.axes, next.axes == kept.axes) else { return false };
        let len = kept.len.max(next.offset + next.len - kept.offset);
        let joins = next.offset < kept.offset + kept.len + size && len <= axis.stride;
        joins.then(|| kept.len = len).is_some()
    });
    all.iter().map(|runs| runs.bridged(size)).collect()
}

impl OwnDomains {
    /// How many of its domains hold bytes of `claims`.
    pub fn rounds(&self, claims: &[Claim]) -> u64 {
        let (size, all) = (self.domains.size, runs(claims, self.domains.size));
        let head =
            |index: usize, domain| Some(Reverse((self.next_with(&all[index], domain)?, index)));
        let firsts = (0..all.len()).filter_map(|index| head(index, all[index].offset / size));
        let (mut heads, mut rounds, mut counted) = (BinaryHeap::from_iter(firsts), 0, 0);
        while let Some(Reverse((domain, index))) = heads.pop() {
            let runs = &all[index];
            let start_of = |run| runs.offset_of(run * runs.len);
            let end_of = |run| (start_of(run) + runs.len).div_ceil(size);
            let run = runs.position_of(domain * size) / runs.len;
            if end_of(run) > counted {
                rounds += self.count_before(end_of(run)) - self.count_before(domain.max(counted));
                counted = end_of(run);
                // No other pattern has bytes before the next one's domain, so this pattern's runs
                // up to there can be counted by one sum.
                let turn = heads.peek().map_or(u64::MAX, |Reverse((domain, _))| domain * size);
                let count = (runs.position_of(turn) / runs.len).saturating_sub(run + 1);
                if let (&[Axis { stride, .. }], FEWEST_SUMMED..) = (&*runs.axes, count) {
                    rounds +=
                        self.count_touched(start_of(run + 1), runs.len, Axis { count, stride });
                    counted = end_of(run + count);
                }
            }
            heads.extend(head(index, counted));
        }
        rounds
    }

    /// How many of its domains come before `domain`.
    fn count_before(&self, domain: u64) -> u64 {
        let in_last_cycle = self.seats.partition_point(|&own| own < self.domains.seat(domain));
        domain / self.domains.seats as u64 * self.seats.len() as u64 + in_last_cycle as u64
    }

    /// How many of its domains the runs of `len` bytes along `axis` touch. A run touches a domain
    /// if the domain ends inside the run, or less than a domain's size after it.
    fn count_touched(&self, start: u64, len: u64, axis: Axis) -> u64 {
        let size = self.domains.size;
        let period = u128::from(size) * self.domains.seats as u128;
        let of_seat = |&seat: &usize| {
            let start = u128::from(start) + period - (seat as u128 + 1) * u128::from(size);
            let sum = |start| floor_sums::quotients(start, len + size - 1, axis, period);
            (sum(start + 1) - sum(start)).0
        };
        self.seats.iter().map(of_seat).sum()
    }
}
