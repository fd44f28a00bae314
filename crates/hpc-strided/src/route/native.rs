//! Operations as MPI's own one-sided calls.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::message_limit;
use hpc_comm::internal::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};
use hpc_comm::internal::progress;

use super::transfer::{Completion, Transfer};
use super::{Action, Operation, Place, Router};
use crate::copy::{List, Output, Plan};
use crate::error::Result;
use crate::number::{Op, Update};
use crate::shape::PerAxis;

/// Bounds the memory that is staged for MPI.
pub(super) const NATIVE_PIECE: usize = 16 << 20;
/// Runs of fewer bytes count as short.
const SHORTEST_RUN: usize = 4 << 10;
const MOST_SHORT_RUNS: usize = 8;
/// A longer request needs MPI's rendezvous handshake. So an MPI that packs short runs itself does
/// better with a one-sided call.
const LONGEST_EAGER_REQUEST: usize = 8 << 10;
/// For a longer put or get, this crate's faster packing outweighs that handshake.
const LONGEST_COPY_PACKED_BY_MPI: usize = 64 << 10;

/// Open MPI 5 makes a transfer of every run, which over TCP is a thousand times slower than a packed
/// message for thousands of short ones. Only the target can unpack, so those go as requests.
#[inline]
fn are_many_and_short(runs: usize, run_bytes: usize) -> bool {
    runs > MOST_SHORT_RUNS && run_bytes < SHORTEST_RUN
}

fn is_packed_by_mpi(router: &Router<'_>, bytes: usize) -> bool {
    bytes > LONGEST_EAGER_REQUEST && router.native().packs_short_runs()
}

/// Whether a put or get should go as a request.
pub(super) fn is_better_packed(router: &Router<'_>, place: Place<'_>) -> bool {
    let Place::Strided(section) = place else { return true };
    let (plan, size) = (section.plan(), router.size);
    let bytes = plan.len().saturating_mul(size);
    let is_left_to_mpi = bytes <= LONGEST_COPY_PACKED_BY_MPI && is_packed_by_mpi(router, bytes);
    let dense = plan.axes().first().filter(|axis| plan.run() == 1 && axis.remote == 1);
    let run = dense.map_or(plan.run(), |axis| axis.len);
    size > NATIVE_PIECE
        || (are_many_and_short(plan.len() / run.max(1), run * size) && !is_left_to_mpi)
        || section.overlaps_itself()
}

/// Carries out a blocking put or get straight from or to the caller's memory, if it is contiguous
/// on both sides. Returns whether it was.
pub(super) fn try_unstaged(
    router: &Router<'_>,
    operation: &Operation<'_>,
    result: Option<&mut Output<'_>>,
) -> Result<bool> {
    let (epoch, Operation { target, place, action, operand }) = (router.epoch, *operation);
    let is_one_run = matches!(place, Place::Strided(section) if section.is_run());
    let offset = router.bytes(place.span()).start;
    // MPI's call could overtake a put that went as a message, and the next call could overtake it.
    let flush = || epoch.complete(Some(target));
    match (operand.and_then(|data| data.as_packed()), result.and_then(Output::as_packed)) {
        _ if action.is_atomic() || !is_one_run || place.len() == 0 => return Ok(false),
        (Some(data), _) => flush().and_then(|()| epoch.put(target, offset, data)).and(flush())?,
        (_, Some(into)) => flush().and_then(|()| epoch.get(target, offset, into))?,
        (None, None) => return Ok(false),
    }
    Ok(true)
}

/// Whether to send this call to the target, which then makes it on its own memory.
fn is_better_at_target(router: &Router<'_>, call: &NativeCall<'_>) -> bool {
    let (run, runs) = match call.layout {
        NativeLayout::Strided(run, axes) => (run, axes.iter().map(|axis| axis.0).product()),
        NativeLayout::Listed(run, offsets) => (run, offsets.len()),
    };
    let run_bytes = run * call.element.size();
    // Short runs are as slow to a rank of this node, since the memory is not MPI's own.
    let is_peer = call.target != router.epoch.comm().rank();
    let is_exchange = matches!(call.action, NativeAction::Fetch(op) if op != NativeOp::NoOp);
    let is_slow =
        are_many_and_short(runs, run_bytes) && !is_packed_by_mpi(router, runs * run_bytes);
    (is_peer && is_slow && router.epoch.can_call_at_target())
        || (is_exchange && runs > 1 && !router.native().can_fetch_with_gaps(call.target))
}

fn native_op(op: Op) -> NativeOp {
    match op {
        Op::Sum => NativeOp::Sum,
        Op::Min => NativeOp::Min,
        Op::Max => NativeOp::Max,
        Op::Replace => NativeOp::Replace,
    }
}

/// `layout` is told how many of MPI's elements make one of ours.
fn start<'a>(
    router: &Router<'_>,
    (target, action): (usize, Action),
    first: usize,
    layout: impl FnOnce(usize) -> NativeLayout<'a>,
    data: Buffer,
    is_batched: bool,
) -> Result<Completion> {
    progress::tick(router.epoch.comm())?;
    // MPICH unpacks a datatype of bytes one byte at a time.
    let word = [NativeType::U8, NativeType::U16, NativeType::U32, NativeType::U64]
        [router.size.trailing_zeros().min(3) as usize];
    let (kind, native_action) = match action {
        Action::Put => (word, NativeAction::Put),
        Action::Get => (word, NativeAction::Get),
        Action::Accumulate(Update { kind, op, .. }) => {
            (kind, NativeAction::Accumulate(native_op(op)))
        }
        Action::Fetch(Update { kind, op, .. }) => (kind, NativeAction::Fetch(native_op(op))),
        Action::AtomicGet(kind) => (kind, NativeAction::Fetch(NativeOp::NoOp)),
        Action::CompareSwap(kind) => (kind, NativeAction::CompareSwap),
    };
    // MPI cannot compare complex numbers, so it gets their parts.
    let compares = action.update().is_some_and(|update| matches!(update.op, Op::Min | Op::Max));
    let element = if compares { kind.scalar() } else { kind };
    let layout = layout(router.size / element.size());
    let offset = router.bytes(first..first).start;
    let call = NativeCall { target, offset, element, layout, action: native_action };
    if is_batched {
        return Ok(router.epoch.post_at_target(&call, data).map(|()| Completion::Posted)?);
    }
    if is_better_at_target(router, &call) {
        return Ok(Completion::Question(router.epoch.call_at_target(&call, data)?));
    }
    router.epoch.count(target, data.len(), 0);
    // This rank's direct stores must be in place before a peer sees what MPI does next.
    router.native().sync();
    Ok(Completion::Ticket(router.native().start(&call, data)))
}

pub(super) fn start_strided(
    router: &Router<'_>,
    call: (usize, Action),
    plan: &Plan,
    data: Buffer,
    is_batched: bool,
) -> Result<Completion> {
    let axes: PerAxis<_> =
        plan.axes().iter().map(|axis| (axis.len, axis.remote * router.size)).collect();
    let layout = |parts| NativeLayout::Strided(plan.run() * parts, &axes);
    start(router, call, plan.remote().start, layout, data, is_batched)
}

/// A datatype with repeats loses updates on Open MPI 4, so each repeat goes in a later call.
pub(super) fn start_listed(
    router: &Router<'_>,
    transfer: &mut Transfer,
    action: Action,
    indices: &[usize],
    data: Buffer,
) -> Result<()> {
    let (size, target) = (router.size, transfer.target);
    if let [index] = *indices {
        let layout = |parts| NativeLayout::Strided(parts, &[]);
        transfer.add(start(router, (target, action), index, layout, data, false)?, None);
        return Ok(());
    }
    let is_order_free = matches!(action, Action::Accumulate(update) if update.kind.is_integer() && update.op != Op::Replace);
    let mut old = Buffer::with_len(if action.has_result() { indices.len() * size } else { 0 });
    let most = NATIVE_PIECE.min(message_limit(router.epoch.comm())) / size;
    for (number, round) in rounds(indices).iter().enumerate() {
        if number > 0 && !is_order_free {
            router.epoch.complete(Some(target))?;
        }
        for positions in round.chunks(most) {
            let mut operand =
                Buffer::with_len(if data.is_empty() { 0 } else { positions.len() * size });
            let list = List { indices: positions, first: 0, size };
            list.get(data[..].into(), &mut operand);
            let first = indices[positions[0]];
            let offsets = Vec::from_iter(positions.iter().map(|&at| (indices[at] - first) * size));
            let layout = |parts| NativeLayout::Listed(parts, &offsets);
            let completion = start(router, (target, action), first, layout, operand, false)?;
            if action.has_result() {
                let fetched = completion.wait(router, target)?;
                list.put((&mut *old).into(), &fetched);
            } else {
                transfer.add(completion, None);
            }
        }
    }
    transfer.add(Completion::Done(old), None);
    Ok(())
}

/// Round `n` holds the position of the `n`-th occurrence of each index, by ascending index.
fn rounds(indices: &[usize]) -> Vec<Vec<usize>> {
    let mut positions = Vec::from_iter(0..indices.len());
    positions.sort_by_key(|&position| indices[position]);
    let mut rounds = Vec::new();
    for occurrences in positions.chunk_by(|&a, &b| indices[a] == indices[b]) {
        rounds.resize(rounds.len().max(occurrences.len()), Vec::new());
        rounds.iter_mut().zip(occurrences).for_each(|(round, &position)| round.push(position));
    }
    rounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_go_to_later_rounds_in_their_order() {
        assert_eq!(rounds(&[5, 3, 3, 9, 3, 5]), [vec![1, 0, 3], vec![2, 5], vec![4]]);
    }
}
