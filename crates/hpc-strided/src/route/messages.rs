//! Operations as requests, which the target serves under the same locks as direct access.
//!
//! A request is the packed operand, the indices or the axes, and a trailer.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::native::NativeType;
use hpc_comm::internal::window::ViewMut;

use super::direct::apply_listed;
use super::transfer::Completion;
use super::{Action, Mode, Router};
use crate::copy::{List, Plan};
use crate::error::Result;
use crate::number::{Op, Update};
use crate::shape::{self, PerAxis};

const OPS: [Op; 4] = [Op::Sum, Op::Min, Op::Max, Op::Replace];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Trailer {
    size: usize,
    /// The number of indices, or twice that of the axes.
    words: usize,
    action: u16,
    kind: u16,
    op: u16,
    is_listed: u16,
}

impl Trailer {
    fn action(self) -> Action {
        let kind = NativeType::ALL[usize::from(self.kind)];
        let update = Update { kind, op: OPS[usize::from(self.op)], scale: None };
        let actions = [
            Action::Put,
            Action::Get,
            Action::Accumulate(update),
            Action::Fetch(update),
            Action::CompareSwap(kind),
        ];
        actions[usize::from(self.action)]
    }
}

/// Turns the packed operand `data`, which is scaled already, into a request.
fn encode(
    action: Action,
    size: usize,
    is_listed: bool,
    words: impl Iterator<Item = usize>,
    mut data: Buffer,
) -> Buffer {
    let (kind, op) =
        action.update().map_or((0, 0), |update| (update.kind as u16, update.op as u16));
    let action = match action {
        Action::Put => 0,
        Action::Get | Action::AtomicGet(_) => 1,
        Action::Accumulate(_) => 2,
        Action::Fetch(_) => 3,
        Action::CompareSwap(_) => 4,
    };
    data.resize(data.len().next_multiple_of(size_of::<usize>()));
    let words = words.map(|word| data.push(word)).count();
    data.push(Trailer { size, words, action, kind, op, is_listed: is_listed.into() });
    data
}

/// The request that adds `amount` to the one `u64` of its range.
pub(crate) fn sum_request(amount: u64) -> Buffer {
    let action = Action::Accumulate(Update::new::<u64>(Op::Sum));
    encode(action, 8, true, [0].into_iter(), Buffer::copy_of(&amount.to_ne_bytes()))
}

pub(super) fn strided_request(action: Action, size: usize, plan: &Plan, data: Buffer) -> Buffer {
    let axes = plan.axes().iter().flat_map(|axis| [axis.len, axis.remote]);
    encode(action, size, false, [plan.run(), 1].into_iter().chain(axes), data)
}

pub(super) fn listed_request(action: Action, list: List<'_>, data: Buffer) -> Buffer {
    encode(action, list.size, true, list.indices.iter().map(|index| index - list.first), data)
}

pub(super) fn send(
    router: &Router<'_>,
    target: usize,
    action: Action,
    mode: Mode,
    span: Range<usize>,
    request: Buffer,
) -> Result<Completion> {
    if action.has_result() || mode == Mode::NonBlocking {
        return Ok(Completion::Question(router.epoch.ask(target, router.bytes(span), request)?));
    }
    router.epoch.post(target, router.bytes(span), request)?;
    Ok(Completion::Posted)
}

/// Carries out a request at its target. It is the handler of every window.
pub(crate) fn serve(request: &[u8], remote: ViewMut<'_>, answer: &mut Buffer) {
    let (rest, trailer) = request.split_at(request.len() - size_of::<Trailer>());
    let trailer: Trailer = bytemuck::pod_read_unaligned(trailer);
    let (padded, words) = rest.split_at(rest.len() - trailer.words * size_of::<usize>());
    let (words, action, size): (&[usize], _, _) =
        (bytemuck::cast_slice(words), trailer.action(), trailer.size);
    let plan = (trailer.is_listed == 0).then(|| {
        let axes = words.chunks_exact(2).rev().map(|axis| (axis[0], axis[1] as isize));
        let (shape, strides): (PerAxis<_>, PerAxis<_>) = axes.unzip();
        Plan::new(0, &shape, &strides, 0, &shape::c_strides(&shape))
    });
    let bytes = plan.as_ref().map_or(words.len(), Plan::len) * size;
    let operand = match action {
        Action::Get => &[],
        Action::CompareSwap(_) => &padded[..2 * bytes],
        _ => &padded[..bytes],
    };
    if action.has_result() {
        answer.resize(bytes);
    }
    let Some(plan) = plan else {
        let list = List { indices: words, first: 0, size };
        return apply_listed(&action, list, remote, operand, answer);
    };
    if action.has_result() {
        plan.get(size, remote.view(), answer);
    }
    if !operand.is_empty() {
        plan.put(size, action.update(), remote, operand);
    }
}
