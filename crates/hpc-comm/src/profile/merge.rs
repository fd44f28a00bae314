//! Makes one profile of the ranks' shares.

use std::collections::BTreeMap;

use super::figures::{PairTraffic, Profile, RankTimes, RegionTimes, Spread, VERSION};
use super::findings::findings;
use super::lateness::lateness;
use super::share::{Flows, Share, add_flow, ranks_per_block};
use crate::record::scopes::{Scope, Times};

/// One scope of all ranks.
struct Merged<'a> {
    first: &'a Scope,
    children: Vec<usize>,
    ranks: Vec<RankTimes>,
}

/// `shares` are in rank order.
pub(super) fn merge(shares: &mut [Share], is_predicted: bool) -> Profile {
    let level = shares.iter().map(|share| share.samples.level).max().unwrap_or(0);
    for Share { samples, .. } in &mut *shares {
        (samples.level..level).for_each(|_| samples.double_period());
    }
    let (regions, region_of) = regions(shares);
    let mut profile = Profile {
        version: VERSION,
        is_predicted,
        findings: Vec::new(),
        nodes: shares.iter().map(|share| share.node).collect(),
        regions,
        lateness: lateness(shares, &region_of),
        traffic: traffic(shares.iter().map(|share| &share.heaviest_pairs)),
        block_traffic: traffic(shares.iter().map(|share| &share.blocks)),
        ranks_per_block: ranks_per_block(shares.len()),
    };
    profile.findings = findings(&profile);
    profile
}

/// Also returns, for each rank and each of its scopes, the index of its region.
fn regions(shares: &[Share]) -> (Vec<RegionTimes>, Vec<Vec<usize>>) {
    let (mut merged, mut known, mut region_of) =
        (Vec::<Merged<'_>>::new(), BTreeMap::new(), Vec::new());
    for (rank, share) in shares.iter().enumerate() {
        let mut own = Vec::<usize>::with_capacity(share.scopes.len());
        for scope in &share.scopes {
            let parent = own.get(scope.parent as usize).copied();
            let index = *known.entry((parent, scope.kind, &*scope.name)).or_insert_with(|| {
                let index = merged.len();
                parent.inspect(|&parent| merged[parent].children.push(index));
                merged.push(Merged { first: scope, children: Vec::new(), ranks: Vec::new() });
                index
            });
            let (calls, Times { all, waiting, files }) = (scope.calls, scope.times);
            let [seconds, waiting, files] = [all, waiting, files].map(|time| time as f64 / 1e9);
            merged[index].ranks.extend((calls > 0).then_some(RankTimes {
                rank,
                calls,
                seconds,
                waiting,
                files,
            }));
            own.push(index);
        }
        region_of.push(own);
    }
    // Depth first. A scope that has only moved up out of another is left out, and stands for its parent.
    let (mut regions, mut places, mut stack) = (Vec::new(), vec![0; merged.len()], vec![(0, None)]);
    while let Some((index, parent)) = stack.pop() {
        let Merged { first, children, ranks } = &mut merged[index];
        places[index] = parent.filter(|_| ranks.is_empty()).unwrap_or(regions.len());
        if !ranks.is_empty() {
            regions.push(summarize(first, parent, std::mem::take(ranks), shares.len()));
        }
        stack.extend(children.iter().rev().map(|&child| (child, Some(places[index]))));
    }
    region_of.iter_mut().flatten().for_each(|index| *index = places[*index]);
    (regions, region_of)
}

fn summarize(
    scope: &Scope,
    parent: Option<usize>,
    ranks: Vec<RankTimes>,
    size: usize,
) -> RegionTimes {
    let spread = |time: fn(&RankTimes) -> f64| {
        let times = || ranks.iter().map(time);
        let min = if ranks.len() < size { 0.0 } else { times().fold(f64::INFINITY, f64::min) };
        let max = times().fold(0.0, f64::max);
        // Rounding must not put the mean outside.
        Spread { min, mean: (times().sum::<f64>() / size as f64).clamp(min, max), max }
    };
    let seconds = spread(|own| own.seconds);
    RegionTimes {
        name: scope.name.to_string(),
        kind: scope.kind,
        parent,
        calls: ranks.iter().map(|own| own.calls).max().unwrap_or(0),
        seconds,
        slowest_rank: ranks.iter().find(|own| own.seconds == seconds.max).map_or(0, |own| own.rank),
        waiting: spread(|own| own.waiting),
        files: spread(|own| own.files),
        ranks,
    }
}

fn traffic<'a>(parts: impl Iterator<Item = &'a Flows>) -> Vec<PairTraffic> {
    let mut all = Flows::new();
    parts.flatten().for_each(|(&pair, &flow)| add_flow(&mut all, pair, flow));
    all.into_iter()
        .map(|((from, to), [messages, bytes])| PairTraffic { from, to, messages, bytes })
        .collect()
}
