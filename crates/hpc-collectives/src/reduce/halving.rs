//! Reduces a vector over messages: recursive halving, then recursive doubling (Rabenseifner).
//!
//! Neighbours meet first, which keeps the operands in order.

use std::ops::Range;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::CollectiveCtx;
use hpc_comm::internal::ranks::distances;

use super::vector::{Dense, Origin, Reducer, Vector};
use crate::error::Result;
use crate::kinds;
use crate::team::Team;

/// Up to this many members, a root receives no more by a tree than by halving.
const MOST_WITHOUT_HALVING: usize = 4;

/// An exchange with one member of the team. An empty range means no message.
#[derive(Debug, Clone)]
struct Step {
    peer: usize,
    send: Range<usize>,
    receive: Range<usize>,
    /// `None` if what arrives is a result.
    operand: Option<Origin>,
}

/// The steps after which each member holds the result for some of the units, and those units.
///
/// With a `goal` the units are not halved: all of them move towards that member.
fn scatter(
    index: usize,
    count: usize,
    units: usize,
    goal: Option<usize>,
) -> (Vec<Step>, Range<usize>) {
    // The first members pair up, which leaves a power of two.
    let places = 1 << count.ilog2();
    let pairs = count - places;
    let is_paired = index < 2 * pairs;
    let (mut steps, mut own) = (Vec::new(), 0..units);
    if is_paired && index % 2 == 1 {
        let operand = Some(Origin::Earlier);
        return (vec![Step { peer: index - 1, send: own, receive: 0..0, operand }], 0..0);
    }
    if is_paired {
        let operand = Some(Origin::Later);
        steps.push(Step { peer: index + 1, send: 0..0, receive: own.clone(), operand });
    }
    let place = place_of(index, count);
    for distance in distances(places) {
        let middle = match goal {
            None => own.start.midpoint(own.end),
            Some(goal) if place_of(goal, count) & distance == 0 => own.end,
            Some(_) => own.start,
        };
        let (low, high, other) = (own.start..middle, middle..own.end, place ^ distance);
        let (send, origin);
        (own, send, origin) =
            if other > place { (low, high, Origin::Later) } else { (high, low, Origin::Earlier) };
        let peer = other + other.min(pairs);
        steps.push(Step { peer, send, receive: own.clone(), operand: Some(origin) });
    }
    (steps, own)
}

/// A member's number among the power of two that is left once the first have paired up.
fn place_of(index: usize, count: usize) -> usize {
    let pairs = count - (1 << count.ilog2());
    if index < 2 * pairs { index / 2 } else { index - pairs }
}

/// The steps of an allreduce.
fn plan(index: usize, count: usize, units: usize) -> Vec<Step> {
    let (mut steps, _) = scatter(index, count, units, None);
    // The results go back along the same steps.
    for Step { peer, send, receive, .. } in steps.clone().into_iter().rev() {
        steps.push(Step { peer, send: receive, receive: send, operand: None });
    }
    steps
}

/// The steps of a reduction to `root`, in which the results go back towards it only.
fn plan_to_root(index: usize, count: usize, units: usize, root: usize) -> Vec<Step> {
    let (mut steps, _) =
        scatter(index, count, units, (count <= MOST_WITHOUT_HALVING).then_some(root));
    let (place, goal) = (place_of(index, count), place_of(root, count));
    let mut has_sent = false;
    for Step { peer, send, receive, .. } in steps.clone().into_iter().rev() {
        let step = Step { peer, send: 0..0, receive: 0..0, operand: None };
        match place ^ place_of(peer, count) {
            0 if index == root && receive.is_empty() => steps.push(Step { receive: send, ..step }),
            0 if peer == root && send.is_empty() => steps.push(Step { send: receive, ..step }),
            0 => {}
            _ if has_sent => {}
            bit if (place ^ goal) & bit == 0 => steps.push(Step { receive: send, ..step }),
            _ => {
                steps.push(Step { send: receive, ..step });
                has_sent = true;
            }
        }
    }
    steps
}

/// Takes `steps` that all bring operands, and leaves `input` as it is. Returns the last results, with
/// the offset of their first byte, or `None` if this member has merged nothing.
fn merge_apart(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    steps: &[Step],
    input: &[u8],
    reducer: Reducer<'_>,
) -> Result<Option<(usize, Buffer)>> {
    let mut held: Option<(usize, Buffer)> = None;
    for Step { peer, send, receive, operand } in steps.iter().cloned() {
        let (offset, ours) = held.as_ref().map_or((0, input), |(offset, held)| (*offset, held));
        let part = |units: Range<usize>| match reducer.bytes_of(units) {
            bytes if bytes.is_empty() => &[],
            bytes => &ours[bytes.start - offset..bytes.end - offset],
        };
        let (peer, start) = (team.rank_of(peer), receive.start * reducer.unit_len);
        let (send, ours) = (part(send), part(receive));
        let mut theirs = Buffer::with_len(ours.len());
        ctx.transfer("a reduction", &[(peer, send)], &mut [(peer, &mut theirs)])?;
        let origin = if operand == Some(Origin::Later) { Origin::Earlier } else { Origin::Later };
        (reducer.merge)(&mut theirs, ours, origin);
        held = Some((start, theirs));
    }
    Ok(held)
}

/// Reduces into the `data` of the member at `root`, and leaves that of the others as it is.
pub(super) fn reduce(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    data: &mut [u8],
    reducer: Reducer<'_>,
    root: usize,
) -> Result<()> {
    let steps = plan_to_root(team.index, team.count, data.len() / reducer.unit_len, root);
    if team.index == root {
        return take_in_place(ctx, team, steps, &mut Dense { data, reducer });
    }
    let (merging, returning) = steps.split_at(steps.partition_point(|step| step.operand.is_some()));
    let (mut offset, mut held) =
        merge_apart(ctx, team, merging, data, reducer)?.unwrap_or_default();
    for Step { peer, send, receive, .. } in returning.iter().cloned() {
        let (peer, receive) = (team.rank_of(peer), reducer.bytes_of(receive));
        if !send.is_empty() {
            ctx.transfer("a reduction", &[(peer, &held)], &mut [])?;
        } else if !receive.is_empty() {
            // What comes lies next to what is held.
            let start = if held.is_empty() { receive.start } else { offset.min(receive.start) };
            let mut both = Buffer::with_len(held.len() + receive.len());
            let kept = if start == receive.start { receive.len() } else { 0 };
            both[kept..][..held.len()].copy_from_slice(&held);
            let place = &mut both[receive.start - start..][..receive.len()];
            ctx.transfer("a reduction", &[], &mut [(peer, place)])?;
            (offset, held) = (start, both);
        }
    }
    Ok(())
}

/// Leaves each member with the results for its [`share`] of `input`, and returns those.
pub(super) fn reduce_scatter(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    input: &[u8],
    reducer: Reducer<'_>,
) -> Result<Buffer> {
    let (steps, _) = scatter(team.index, team.count, input.len() / reducer.unit_len, None);
    let held = merge_apart(ctx, team, &steps, input, reducer)?;
    Ok(held.map_or_else(|| Buffer::copy_of(input), |(_, results)| results))
}

/// The units whose results [`reduce_scatter`] leaves with the member at `index`.
pub(super) fn share(index: usize, count: usize, units: usize) -> Range<usize> {
    scatter(index, count, units, None).1
}

/// Reduces some `units` of a vector. It is for encoded vectors, and for calls that must not block.
pub(crate) async fn allreduce(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    vector: &mut dyn Vector,
    units: Range<usize>,
) {
    let channel = ctx.channel();
    for Step { peer, send, receive, operand } in plan(team.index, team.count, units.len()) {
        let peer = team.rank_of(peer);
        let [send, receive] =
            [send, receive].map(|it| units.start + it.start..units.start + it.end);
        if !send.is_empty() {
            let mut message = Buffer::with_len(send.len() * vector.unit_len());
            let len = vector.encode(send, &mut message);
            message.resize(len);
            channel.send(peer, kinds::PARTIAL_RESULT, message);
        }
        if !receive.is_empty() {
            let message = channel.receive(peer, kinds::PARTIAL_RESULT).await;
            // Otherwise the peer would wait for our message while we compute.
            channel.flush().await;
            match operand {
                Some(origin) => vector.merge(receive, &message, origin),
                None => vector.assign(receive, &message),
            }
        }
    }
}

/// The same steps, straight from and to the caller's array where the call may block.
pub(super) async fn allreduce_dense(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    dense: &mut Dense<'_>,
) -> Result<()> {
    if !ctx.is_blocking() {
        let units = 0..dense.units();
        allreduce(ctx, team, dense, units).await;
        return Ok(());
    }
    take_in_place(ctx, team, plan(team.index, team.count, dense.units()), dense)
}

fn take_in_place(
    ctx: &CollectiveCtx<'_>,
    team: Team<'_>,
    steps: Vec<Step>,
    dense: &mut Dense<'_>,
) -> Result<()> {
    for Step { peer, send, receive, operand } in steps {
        let (peer, ranges) =
            (team.rank_of(peer), [send, receive].map(|r| dense.reducer.bytes_of(r)));
        let [send, ours] = dense.data.get_disjoint_mut(ranges).expect("the halves are apart");
        if let Some(origin) = operand {
            let mut theirs = Buffer::with_len(ours.len());
            ctx.transfer("a reduction", &[(peer, send)], &mut [(peer, &mut theirs)])?;
            (dense.reducer.merge)(ours, &theirs, origin);
        } else {
            ctx.transfer("a reduction", &[(peer, send)], &mut [(peer, ours)])?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, VecDeque};

    use proptest::prelude::*;

    use super::*;

    /// Carries out the members' steps. Each unit is the list of the members that it includes.
    fn run(count: usize, units: usize, plan: impl Fn(usize) -> Vec<Step>) -> Vec<Vec<Vec<usize>>> {
        let mut plans: Vec<VecDeque<_>> = (0..count).map(|member| plan(member).into()).collect();
        let mut data: Vec<_> = (0..count).map(|member| vec![vec![member]; units]).collect();
        assert!(plans.iter().all(|plan| plan.len() <= 2 * (count.ilog2() as usize + 1)));
        let is_idle = |step: &Step| step.send.is_empty() && step.receive.is_empty();
        plans.iter_mut().for_each(|plan| plan.retain(|step| !is_idle(step)));
        while plans.iter().any(|plan| !plan.is_empty()) {
            let next: HashMap<_, _> =
                (0..count).filter_map(|i| Some((i, plans[i].front()?.clone()))).collect();
            let ready = |&(i, step): &(&usize, &Step)| next[&step.peer].peer == *i;
            assert!(next.iter().any(|entry| ready(&entry)), "deadlock");
            let before = data.clone();
            for (&member, step) in next.iter().filter(ready) {
                assert!(next[&step.peer].send.clone().eq(step.receive.clone()));
                for unit in step.receive.clone() {
                    let (ours, theirs) = (&before[member][unit][..], &before[step.peer][unit][..]);
                    data[member][unit] = match step.operand {
                        Some(Origin::Earlier) => [theirs, ours].concat(),
                        Some(Origin::Later) => [ours, theirs].concat(),
                        None => theirs.to_vec(),
                    };
                }
                plans[member].pop_front();
            }
        }
        data
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_member_ends_with_all_operands_in_order(count in 1..40_usize, units in 0..20_usize) {
            let data = run(count, units, |member| plan(member, count, units));
            prop_assert!(data.iter().flatten().all(|unit| unit.iter().copied().eq(0..count)));
        }

        #[test]
        fn a_root_ends_with_them(count in 1..20_usize, units in 0..20_usize, root in 0..20_usize) {
            let data = run(count, units, |member| plan_to_root(member, count, units, root % count));
            prop_assert!(data[root % count].iter().all(|unit| unit.iter().copied().eq(0..count)));
        }
    }
}
