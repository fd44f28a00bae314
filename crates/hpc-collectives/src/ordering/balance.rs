//! Ranges of keys of equal cost.
//!
//! A *gap* is a range of keys that holds a cut. In each round the ranks divide every gap into bins and
//! add up the cost in each, and the bin that holds the cut becomes its next gap. A cut is settled once
//! an end of its bin is near enough, or the bin is one key.
//!
//! The bins and the cuts grow with the ranks. So in a large job only the leaders of the shm groups
//! keep them, and each shares the gaps and the final cuts with its group.

use std::ops::RangeInclusive;

use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::kernels::vectorized;
use hpc_comm::internal::ranks::Table;

use super::keepers::{Costs, Keepers, NAME};
use crate::error::Result;
use crate::op::Max;
use crate::reduce::allreduce;

const KEYS: u128 = 1 << 64;
/// How far a cut may be from its place, as a share of a rank's cost. A range has two.
const SLACK: f64 = 0.0049;
/// A round has at least this many bins in all, and this many for each gap.
const FEWEST_BINS: usize = 256;
const FEWEST_BINS_IN_A_GAP: usize = 16;

/// One range of keys for each rank, from [`balance`](crate::Collectives::balance). The ranges ascend
/// with the ranks, and together hold every `u64`. Its methods are local.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cuts {
    /// The first key of each rank but rank 0. It may be 2^64.
    starts: Table<u128>,
}

impl Cuts {
    /// The rank whose range holds `key`.
    #[inline]
    pub fn owner(&self, key: u64) -> usize {
        self.starts.partition_point(|&start| start <= key.into())
    }

    /// The keys of `rank`, or `None` if it has none.
    pub fn range(&self, rank: usize) -> Option<RangeInclusive<u64>> {
        let start = rank.checked_sub(1).map_or(Some(&0), |before| self.starts.get(before))?;
        let end = self.starts.get(rank).unwrap_or(&KEYS);
        (start < end).then(|| *start as u64..=(end - 1) as u64)
    }
}

#[cold]
fn describe_bad_input(keys: &[u64], costs: &[f64]) -> Option<String> {
    if keys.len() != costs.len() {
        return Some(format!("there are {} keys but {} costs", keys.len(), costs.len()));
    }
    let index = costs.iter().position(|cost| !(cost.is_finite() && *cost >= 0.0))?;
    Some(format!("cost {index} is {}, but must be finite and not negative", costs[index]))
}

/// The lowest and the highest key of all ranks, and the highest cost.
fn extremes(comm: &Comm, call: &Signature, keys: &[u64], costs: &[f64]) -> Result<(u64, u64, f64)> {
    // The bits of a cost rise with it, and lie above those of infinity if it is NaN or negative.
    let bits = |cost: &f64| (cost + 0.0).to_bits();
    let widen = |[low, high, most]: [u64; 3], (key, cost): (&u64, _)| {
        [low.max(!key), high.max(*key), most.max(bits(cost))]
    };
    let mut all = vectorized(|| keys.iter().zip(costs).fold([0; 3], widen));
    let is_bad = keys.len() != costs.len() || all[2] >= f64::INFINITY.to_bits();
    let problem = is_bad.then(|| describe_bad_input(keys, costs)).flatten();
    allreduce(comm, &call.clone().failing(problem), &mut all, Max)?;
    Ok((!all[0], all[1], f64::from_bits(all[2])))
}

/// The gaps of one round, which all hold 2^`bits` keys, cut into bins of 2^`shift`.
#[derive(Clone, Copy)]
struct Bins<'a> {
    starts: &'a [u64],
    bits: u32,
    shift: u32,
}

impl<'a> Bins<'a> {
    fn new(starts: &'a [u64], bits: u32) -> Self {
        let bins = (FEWEST_BINS / starts.len()).max(FEWEST_BINS_IN_A_GAP);
        Self { starts, bits, shift: bits.saturating_sub(bins.ilog2()) }
    }

    #[inline]
    fn in_a_gap(&self) -> usize {
        1 << (self.bits - self.shift)
    }

    /// Calls `add` with the item's bin and its cost, if its key lies in a gap. Returns whether it does.
    #[inline(always)]
    fn place(self, (key, cost): (u64, f64), add: &mut impl FnMut(usize, f64)) -> bool {
        let gap = match self.starts {
            [_] => 0,
            _ => self.starts.partition_point(|&start| start <= key).saturating_sub(1),
        };
        let (start, bins) = (self.starts[gap], self.in_a_gap());
        let bin = key.wrapping_sub(start) >> self.shift;
        let is_inside = bin < bins as u64 && key >= start;
        if is_inside {
            add(gap * bins + bin as usize, cost);
        }
        is_inside
    }

    /// Places all `items` in the first two rounds, and later those that were `in_gaps` the round before.
    #[inline(always)]
    fn sort(
        self,
        round: usize,
        items: impl Iterator<Item = (u64, f64)>,
        in_gaps: &mut Vec<(u64, f64)>,
        mut add: impl FnMut(usize, f64),
    ) {
        match round {
            0 => items.for_each(|item| _ = self.place(item, &mut add)),
            1 => in_gaps.extend(items.filter(|&item| self.place(item, &mut add))),
            _ => in_gaps.retain(|&item| self.place(item, &mut add)),
        }
    }

    /// [Sorts](Bins::sort) the items, and adds their costs to `sums`. As a function of its own it keeps
    /// its constants in registers.
    #[inline(never)]
    fn add_costs(
        self,
        round: usize,
        items: impl Iterator<Item = (u64, f64)>,
        in_gaps: &mut Vec<(u64, f64)>,
        sums: &mut [f64],
    ) {
        if round > 0 {
            return self.sort(round, items, in_gaps, |bin, cost| sums[bin] += cost);
        }
        // The one gap of the first round holds all keys.
        let (start, mut all) = (self.starts[0], [0.0; FEWEST_BINS]);
        for (key, cost) in items {
            all[((key - start) >> self.shift) as usize % FEWEST_BINS] += cost;
        }
        sums.copy_from_slice(&all[..sums.len()]);
    }

    /// In the gap at `start`: the first key of the bin in which the `costs` reach `target`, and the cost
    /// of the gap before and after that bin.
    fn find(&self, costs: &[f64], start: u64, target: f64) -> (u64, [f64; 2]) {
        let (gap, bins) = (self.starts.partition_point(|&other| other < start), self.in_a_gap());
        let (mut found, mut sum) = ((start, [0.0; 2]), 0.0);
        for (bin, &cost) in (0..).zip(&costs[gap * bins..][..bins]).filter(|(_, cost)| **cost > 0.0)
        {
            found = (start + (bin << self.shift), [sum, sum + cost]);
            sum += cost;
            if sum >= target {
                break;
            }
        }
        found
    }
}

pub(crate) fn balance(comm: &Comm, keys: &[u64], costs: &[f64]) -> Result<Cuts> {
    let (lowest, highest, most) = extremes(comm, &Signature::new(NAME), keys, costs)?;
    let (keepers, ranks) = (Keepers::new(comm)?, comm.size());
    let cuts = if keepers.include_this_rank() { ranks - 1 } else { 0 };
    let mut starts = Vec::from_iter((1..=cuts as u128).map(|rank| KEYS * rank / ranks as u128));
    if lowest > highest {
        return Ok(Cuts { starts: keepers.share(starts)? });
    }
    // Shares of the highest cost cannot add up to infinity.
    let (scale, least) = (1.0 / most.max(f64::MIN_POSITIVE), f64::from(most == 0.0));
    let items = || keys.iter().zip(costs).map(move |(&key, cost)| (key, cost * scale + least));
    // For each cut that is not settled: its number, its gap, and the cost in that gap before it.
    let mut open = Vec::from_iter((0..cuts).map(|cut| (cut, lowest, 0.0)));
    let (mut bits, mut in_gaps, mut share) =
        (u64::BITS - (highest - lowest).leading_zeros(), Vec::new(), 0.0);
    for round in 0.. {
        let mut gaps = Vec::from_iter(open.iter().map(|&(_, start, _)| start));
        gaps.dedup();
        let gaps = keepers.share(gaps)?;
        if gaps.is_empty() {
            break;
        }
        let bins = Bins::new(&gaps, bits);
        let all = keepers.add_up(bins.starts.len() * bins.in_a_gap(), |own| match own {
            Costs::Dense(own) => bins.add_costs(round, items(), &mut in_gaps, own),
            Costs::Sparse(own) => bins.sort(round, items(), &mut in_gaps, |bin, cost| {
                *own.entry(bin).or_default() += cost
            }),
        })?;
        if round == 0 {
            share = all.iter().sum::<f64>() / ranks as f64;
            open.iter_mut().for_each(|(cut, _, target)| *target = share * (*cut + 1) as f64);
        }
        bits = bins.shift;
        open.retain_mut(|(cut, start, target)| {
            let (first, [before, after]) = bins.find(&all, *start, *target);
            let (to_start, to_end) = (*target - before, after - *target);
            starts[*cut] = KEYS.min(u128::from(first) + (u128::from(to_end < to_start) << bits));
            (*start, *target) = (first, to_start);
            bits > 0 && to_start.min(to_end) > SLACK * share
        });
    }
    Ok(Cuts { starts: keepers.share(starts)? })
}
