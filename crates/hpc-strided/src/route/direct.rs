//! Loads and stores in the target's own memory, under its locks.

use std::ops::Range;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::window::{Route, ViewMut};

use super::packing::{flatten, unflatten};
use super::{Action, Operation, Place, Router};
use crate::copy::{List, Output, combine_run};
use crate::error::Result;
use crate::number::Update;

/// Up to this many bytes, a get takes the writers' lock, which is cheaper to release.
const LONGEST_EXCLUSIVE_GET: usize = 4 << 10;

impl Router<'_> {
    /// Whether an atomic operation on these locked bytes must go through [`run_beside_counters`].
    #[inline(always)]
    fn meets_counter(&self, target: usize, range: Range<usize>) -> bool {
        // A wider element is no integer, so only another use of the same bytes has made the counter.
        self.size <= size_of::<u64>() && self.epoch.has_counter(target, range)
    }

    /// Combines a short `operand` with the bytes at `offset` of `target`, without making a section.
    /// Returns `false`, and does nothing, unless that takes only their lock.
    #[inline(always)]
    pub fn try_update_small(
        &self,
        target: usize,
        offset: usize,
        update: &Update,
        operand: &[u8],
    ) -> Result<bool> {
        let range = || offset..offset + operand.len();
        let is_done = self.atomic_route(target) == Route::Direct
            && self.epoch.write(
                target,
                range(),
                #[inline(always)]
                |remote| {
                    if self.meets_counter(target, range()) {
                        return false;
                    }
                    combine_run(update, remote.whole(), operand);
                    true
                },
            )?;
        if is_done {
            self.epoch.count_direct(target, Some(operand.len()), None);
        }
        Ok(is_done)
    }
}

#[inline(always)]
pub(super) fn run(
    router: &Router<'_>,
    operation: &Operation<'_>,
    mut result: Option<&mut Output<'_>>,
) -> Result<()> {
    let Operation { target, place, ref action, ref operand } = *operation;
    let (epoch, range) = (router.epoch, router.bytes(place.span()));
    let bytes = place.len().saturating_mul(router.size);
    let (Range { start, end }, is_atomic) = (range.clone(), action.is_atomic());
    let meets_counter = move || is_atomic && router.meets_counter(target, start..end);
    let is_done = match (place, operand, &mut result) {
        (Place::Listed(indices, _), _, result) => {
            packed(router, operation, result.as_deref_mut(), |operand, old| {
                let list = List { indices, first: place.span().start, size: router.size };
                let apply = |remote: ViewMut<'_>| {
                    (!meets_counter()).then(|| apply_listed(action, list, remote, operand, old))
                };
                Ok(epoch.write(target, range.clone(), apply)?)
            })?
        }
        (Place::Strided(section), None, Some(result)) if bytes > LONGEST_EXCLUSIVE_GET => epoch
            .read(target, range.clone(), |remote| {
                (!meets_counter()).then(|| result.get(section, remote))
            })?,
        (Place::Strided(section), _, result) => epoch.write(
            target,
            range.clone(),
            #[inline(always)]
            |remote| {
                if meets_counter() {
                    return None;
                }
                if let Some(result) = result {
                    result.get(section, remote.view());
                }
                if let Some(operand) = operand {
                    operand.put(section, action.update(), remote);
                }
                Some(())
            },
        )?,
    };
    if is_done.is_none() {
        run_beside_counters(router, operation, result)?;
    }
    let bytes = (bytes > 0).then_some(bytes);
    epoch.count_direct(
        target,
        bytes.filter(|_| operand.is_some()),
        bytes.filter(|_| action.has_result()),
    );
    Ok(())
}

/// Calls `apply` with the operand and the room for the result, both end to end.
fn packed(
    router: &Router<'_>,
    operation: &Operation<'_>,
    mut result: Option<&mut Output<'_>>,
    apply: impl FnOnce(&[u8], &mut [u8]) -> Result<Option<()>>,
) -> Result<Option<()>> {
    let flattened = &mut None;
    let operand = operation.operand.map_or(&[][..], |input| {
        input.as_packed().unwrap_or_else(|| flattened.insert(flatten(input, router.size, None)))
    });
    let Some(result) = &mut result else { return apply(operand, &mut []) };
    if let Some(old) = result.as_packed() {
        return apply(operand, old);
    }
    let mut old = Buffer::with_len(operation.place.len() * router.size);
    Ok(apply(operand, &mut old)?.map(|()| unflatten(&old, result)))
}

/// Other ranks add to a counter without its lock, so each element takes an atomic instruction here.
#[cold]
fn run_beside_counters(
    router: &Router<'_>,
    operation: &Operation<'_>,
    result: Option<&mut Output<'_>>,
) -> Result<()> {
    let Operation { target, place, ref action, .. } = *operation;
    let (size, span) = (router.size, place.span());
    let indices: &mut dyn Iterator<Item = usize> = match place {
        Place::Listed(indices, _) => &mut indices.iter().copied(),
        Place::Strided(section) => &mut section.indices(),
    };
    let apply = |mut remote: ViewMut<'_>, operand: &[u8], old: &mut [u8]| {
        let (operand_len, old_len) = (operand.len() / place.len(), old.len() / place.len());
        for (position, start) in indices.map(|index| (index - span.start) * size).enumerate() {
            let operand = &operand[position * operand_len..][..operand_len];
            let old = &mut old[position * old_len..][..old_len];
            let one = List { indices: &[0], first: 0, size };
            remote.update_atomically(start..start + size, |copy| {
                apply_listed(action, one, copy.into(), operand, old)
            });
        }
    };
    let locked = |operand: &[u8], old: &mut [u8]| {
        Ok(Some(router.epoch.write(
            target,
            router.bytes(span.clone()),
            |remote| { apply }(remote, operand, old),
        )?))
    };
    packed(router, operation, result, locked).map(drop)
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
