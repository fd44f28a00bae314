//! Loads and stores in the target's own memory, under its locks.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::window::ViewMut;

use super::packing::{flatten, unflatten};
use super::{Action, Operation, Place, Router};
use crate::copy::{List, Output};
use crate::error::Result;

/// Up to this many bytes, a get takes the writers' lock, which is cheaper to release.
const LONGEST_EXCLUSIVE_GET: usize = 4 << 10;

#[inline(always)]
pub(super) fn run(
    router: &Router<'_>,
    operation: &Operation<'_>,
    mut result: Option<&mut Output<'_>>,
) -> Result<()> {
    let Operation { target, place, ref action, ref operand } = *operation;
    let (epoch, range) = (router.epoch, router.bytes(place.span()));
    let bytes = place.len().saturating_mul(router.size);
    match (place, operand, &mut result) {
        (Place::Listed(indices, _), ..) => run_listed(router, operation, indices, result)?,
        (Place::Strided(section), None, Some(result)) if bytes > LONGEST_EXCLUSIVE_GET => {
            epoch.read(target, range, |remote| result.get(section, remote))?;
        }
        (Place::Strided(section), _, result) => epoch.write(target, range, |remote| {
            if let Some(result) = result {
                result.get(section, remote.view());
            }
            if let Some(operand) = operand {
                operand.put(section, action.update(), remote);
            }
        })?,
    }
    let sent = if operand.is_some() { bytes } else { 0 };
    epoch.count(target, sent, if action.has_result() { bytes } else { 0 });
    Ok(())
}

fn run_listed(
    router: &Router<'_>,
    operation: &Operation<'_>,
    indices: &[usize],
    mut result: Option<&mut Output<'_>>,
) -> Result<()> {
    let (span, size, flattened) = (operation.place.span(), router.size, &mut None);
    let operand = operation.operand.map_or(&[][..], |input| {
        input.as_packed().unwrap_or_else(|| flattened.insert(flatten(input, size, None)))
    });
    let list = List { indices, first: span.start, size };
    let apply = |old: &mut [u8]| {
        Ok(router.epoch.write(operation.target, router.bytes(span.clone()), |remote| {
            apply_listed(&operation.action, list, remote, operand, old);
        })?)
    };
    let Some(result) = &mut result else { return apply(&mut []) };
    if let Some(old) = result.as_packed() {
        return apply(old);
    }
    let mut old = Buffer::with_len(indices.len() * size);
    apply(&mut old).map(|()| unflatten(&old, result))
}

pub(super) fn apply_listed(
    action: &Action,
    list: List<'_>,
    remote: ViewMut<'_>,
    operand: &[u8],
    old: &mut [u8],
) {
    match action {
        _ if list.indices.is_empty() => {}
        Action::Put => list.put(remote, operand),
        Action::Get | Action::AtomicGet(_) => list.get(remote.view(), old),
        Action::Accumulate(update) => list.update(update, remote, operand, &mut []),
        Action::Fetch(update) => list.update(update, remote, operand, old),
        Action::CompareSwap(_) => {
            let ((new, expected), remote) = (operand.split_at(list.size), remote.whole());
            old.copy_from_slice(remote);
            if remote == expected {
                remote.copy_from_slice(new);
            }
        }
    }
}
