//! Reduces a vector over messages: recursive halving, then recursive doubling (Rabenseifner).
//!
//! Neighbours meet first, which keeps the operands in order.

use std::ops::Range;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::CollectiveCtx;

use super::vector::{Dense, Origin, Vector};
use crate::error::Result;
use crate::kinds;
use crate::team::{Team, distances};

/// An exchange with one member of the team. An empty range means no message.
#[derive(Debug, Clone)]
struct Step {
    peer: usize,
    send: Range<usize>,
    receive: Range<usize>,
    /// `None` if what arrives is a result.
    operand: Option<Origin>,
}

fn plan(index: usize, count: usize, units: usize) -> Vec<Step> {
    // The first members pair up, which leaves a power of two.
    let places = 1 << count.ilog2();
    let pairs = count - places;
    let is_paired = index < 2 * pairs;
    let mut steps = Vec::new();
    let mut own = 0..units;
    if is_paired && index % 2 == 1 {
        let operand = Some(Origin::Earlier);
        steps.push(Step { peer: index - 1, send: own, receive: 0..0, operand });
    } else {
        if is_paired {
            let operand = Some(Origin::Later);
            steps.push(Step { peer: index + 1, send: 0..0, receive: own.clone(), operand });
        }
        let place = if is_paired { index / 2 } else { index - pairs };
        for other in distances(places).map(|distance| place ^ distance) {
            let middle = own.start.midpoint(own.end);
            let (low, high) = (own.start..middle, middle..own.end);
            let (send, origin);
            (own, send, origin) = if other > place {
                (low, high, Origin::Later)
            } else {
                (high, low, Origin::Earlier)
            };
            let peer = other + other.min(pairs);
            steps.push(Step { peer, send, receive: own.clone(), operand: Some(origin) });
        }
    }
    // The results go back along the same steps.
    for Step { peer, send, receive, .. } in steps.clone().into_iter().rev() {
        steps.push(Step { peer, send: receive, receive: send, operand: None });
    }
    steps
}

/// For encoded vectors, and for calls that must not block.
pub(crate) async fn allreduce(ctx: &CollectiveCtx<'_>, team: Team<'_>, vector: &mut dyn Vector) {
    let channel = ctx.channel();
    for Step { peer, send, receive, operand } in plan(team.index, team.count, vector.units()) {
        let peer = team.rank_of(peer);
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
        allreduce(ctx, team, dense).await;
        return Ok(());
    }
    for Step { peer, send, receive, operand } in plan(team.index, team.count, dense.units()) {
        let (peer, ranges) = (team.rank_of(peer), [send, receive].map(|r| dense.bytes_of(r)));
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

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each unit is the list of the members that it includes.
        #[test]
        fn every_member_ends_with_all_operands_in_order(count in 1..40_usize, units in 0..20_usize) {
            let mut plans: Vec<VecDeque<_>> = (0..count).map(|i| plan(i, count, units).into()).collect();
            let mut data: Vec<_> = (0..count).map(|member| vec![vec![member]; units]).collect();
            prop_assert!(plans.iter().all(|plan| plan.len() <= 2 * (count.ilog2() as usize + 1)));
            while plans.iter().any(|plan| !plan.is_empty()) {
                let next: HashMap<_, _> =
                    (0..count).filter_map(|i| Some((i, plans[i].front()?.clone()))).collect();
                let ready = |&(i, step): &(&usize, &Step)| next[&step.peer].peer == *i;
                prop_assert!(next.iter().any(|entry| ready(&entry)), "deadlock");
                let before = data.clone();
                for (&member, step) in next.iter().filter(ready) {
                    prop_assert_eq!(&next[&step.peer].send, &step.receive);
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
            prop_assert!(data.iter().flatten().all(|unit| unit.iter().copied().eq(0..count)));
        }
    }
}
