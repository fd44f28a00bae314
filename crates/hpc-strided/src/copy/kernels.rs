//! The loops that carry out a plan.

use hpc_comm::internal::bytes::LINE;
use hpc_comm::internal::kernels::vectorized;

use super::combine;
use super::nest::{Loop, Nest};
use super::plan::{Axis, Plan};
use crate::number::{Op, Update};

/// Longer runs are worth the call of `memcpy`.
const LONGEST_INLINE_RUN: usize = 2048;

#[derive(Clone, Copy)]
pub(super) enum Direction<'a> {
    Put(Option<&'a Update>),
    Get,
}

/// # Safety
/// `remote` must point to the plan's lowest element, and `local` to offset 0 of its other side. All
/// elements must be readable, and those of the destination writable and apart from the source's.
#[inline]
pub(super) unsafe fn run(
    plan: &Plan,
    size: usize,
    direction: Direction<'_>,
    remote: *mut u8,
    local: *mut u8,
) {
    if plan.len() == 0 {
        return;
    }
    let local = local.wrapping_offset(plan.local_start * size as isize);
    let (to, from) = match direction {
        Direction::Put(_) => (remote, local),
        Direction::Get => (local, remote),
    };
    let walk = Walk { plan, size, direction };
    // SAFETY: the caller vouches for the plan's elements.
    unsafe {
        match plan.axes().len() <= 3 && !plan.is_transposing {
            true => walk.nest(walk.first_three(), to, from),
            false => walk.outer(plan.axes().len(), to, from),
        }
    }
}

struct Walk<'a> {
    plan: &'a Plan,
    size: usize,
    direction: Direction<'a>,
}

impl Walk<'_> {
    #[inline(always)]
    fn along(&self, axis: usize) -> Loop {
        let Some(&Axis { len, remote, local }) = self.plan.axes().get(axis) else {
            return Loop::ONCE;
        };
        let (remote, local) = ((remote * self.size) as isize, local * self.size as isize);
        match self.direction {
            Direction::Put(_) => Loop { len, to: remote, from: local },
            Direction::Get => Loop { len, to: local, from: remote },
        }
    }

    #[inline(always)]
    fn first_three(&self) -> [Loop; 3] {
        [self.along(0), self.along(1), self.along(2)]
    }

    /// Runs the first `axes` loops. Its safety conditions are those of [`run`].
    unsafe fn outer(&self, axes: usize, to: *mut u8, from: *const u8) {
        // SAFETY: each call covers its own part of the plan's elements.
        unsafe {
            match (axes, self.plan.is_transposing) {
                (2, true) => self.in_strips(to, from),
                (3, false) => self.nest(self.first_three(), to, from),
                _ => self.along(axes - 1).each(to, from, |to, from| self.outer(axes - 1, to, from)),
            }
        }
    }

    /// Transposes a cache line's width at a time, so that both sides use whole lines.
    unsafe fn in_strips(&self, to: *mut u8, from: *const u8) {
        let (across, down) = (self.along(0), self.along(1));
        let width = (LINE / self.size).max(4).min(across.len);
        let (steps, count) = (width as isize, across.len / width);
        let strips = Loop { len: count, to: across.to * steps, from: across.from * steps };
        let rest = Loop { len: across.len % width, ..across };
        // SAFETY: the strips and the rest are the first loop, in two parts.
        unsafe {
            self.nest([Loop { len: width, ..across }, down, strips], to, from);
            let to = to.wrapping_offset(strips.to * count as isize);
            let from = from.wrapping_offset(strips.from * count as isize);
            self.nest([rest, down, Loop::ONCE], to, from);
        }
    }

    #[inline(always)]
    unsafe fn nest(&self, loops: [Loop; 3], to: *mut u8, from: *const u8) {
        let nest = Nest { run: self.plan.run() * self.size, loops, to, from };
        // SAFETY: the caller vouches for the elements.
        unsafe {
            match self.direction {
                Direction::Put(Some(update))
                    if update.op != Op::Replace || update.scale.is_some() =>
                {
                    combine::in_nest(update, &nest);
                }
                _ => copy(&nest),
            }
        }
    }
}

/// # Safety
/// As for [`run`].
#[inline(never)]
unsafe fn copy(nest: &Nest) {
    // SAFETY: every arm moves exactly the bytes of each run.
    unsafe {
        match nest.run {
            1 => exactly::<1>(nest),
            2..4 => both_ends::<2>(nest),
            4 => exactly::<4>(nest),
            5..8 => both_ends::<4>(nest),
            8 => exactly::<8>(nest),
            16 if (nest.to.addr() | nest.from.addr()).is_multiple_of(16) => exactly::<16>(nest),
            // Two moves are quicker than one that straddles two cache lines.
            9..=16 => both_ends::<8>(nest),
            // Only longer runs gain from wide vectors, so the others are spared the dispatch.
            _ => vectorized(
                #[inline(always)]
                move || copy_long_runs(nest),
            ),
        }
    }
}

/// As [`copy`], for runs of more than 16 bytes.
#[inline(always)]
unsafe fn copy_long_runs(nest: &Nest) {
    let run = nest.run;
    // SAFETY: every arm moves exactly the bytes `0..run` of each run.
    unsafe {
        match run {
            17..32 => both_ends::<16>(nest),
            32 => exactly::<32>(nest),
            33..=64 => both_ends::<32>(nest),
            65..=128 => both_ends::<64>(nest),
            129..=LONGEST_INLINE_RUN => nest.each_run(
                #[inline(always)]
                |to, from| {
                    // The last step may move some bytes a second time.
                    for at in (0..run).step_by(128).map(|at| at.min(run - 128)) {
                        move_bytes::<128>(to.add(at), from.add(at));
                    }
                },
            ),
            _ => nest.each_run(|to, from| to.copy_from_nonoverlapping(from, run)),
        }
    }
}

#[inline(always)]
unsafe fn move_bytes<const N: usize>(to: *mut u8, from: *const u8) {
    // SAFETY: the caller vouches for `N` bytes on both sides.
    unsafe { to.copy_from_nonoverlapping(from, N) }
}

/// For runs of `N` bytes.
#[inline(always)]
unsafe fn exactly<const N: usize>(nest: &Nest) {
    // SAFETY: the caller vouches for the runs.
    nest.each_run(
        #[inline(always)]
        |to, from| unsafe { move_bytes::<N>(to, from) },
    );
}

/// For runs of `N` to `2 * N` bytes.
#[inline(always)]
unsafe fn both_ends<const N: usize>(nest: &Nest) {
    let last = nest.run - N;
    // SAFETY: the caller vouches for the runs, and both moves lie inside one.
    nest.each_run(
        #[inline(always)]
        |to, from| unsafe {
            move_bytes::<N>(to, from);
            move_bytes::<N>(to.add(last), from.add(last));
        },
    );
}
