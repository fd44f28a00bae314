//! One-sided operations between their start and their flush, with no more order than MPI promises.
//!
//! A call is cut into *pieces*, which take effect one at a time and in any order. The exception is
//! MPI's default `accumulate_ordering`: accumulates from one origin to the same bytes keep theirs.
//! A piece reads its operand only when it takes effect, and its result arrives only with a flush.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::{Add, Range};
use std::rc::Rc;

use bytemuck::Pod;

use crate::transport::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};

const MOST_PIECES_OF_A_CALL: usize = 3;

/// What the ranks of one window share.
pub(super) struct Group {
    pub addresses: Vec<usize>,
    /// Each rank's memory, for as long as it has its window.
    pub memories: Vec<Cell<Option<*mut [u8]>>>,
    /// How many collective calls the ranks have entered, all together.
    pub arrivals: Cell<usize>,
}

/// Some consecutive elements of one call.
pub(super) struct Piece {
    pub group: Rc<Group>,
    pub target: usize,
    action: NativeAction,
    element: NativeType,
    /// The target's bytes, in the order of the operand and the result.
    runs: Vec<Range<usize>>,
    /// A range that holds all runs of the call.
    span: Range<usize>,
    operand: *const [u8],
    /// Holds the operand after a local flush.
    copy: Vec<u8>,
    pub result: *mut [u8],
}

impl Piece {
    pub fn is_write(&self) -> bool {
        !self.operand.is_empty()
    }

    /// Whether MPI must apply this piece before `later`, which has the same origin.
    fn precedes(&self, later: &Self) -> bool {
        let is_copy = |piece: &Self| matches!(piece.action, NativeAction::Put | NativeAction::Get);
        let overlaps = self.span.start < later.span.end && later.span.start < self.span.end;
        let is_same_memory = Rc::ptr_eq(&self.group, &later.group) && self.target == later.target;
        is_same_memory && overlaps && !is_copy(self) && !is_copy(later)
    }
}

/// The operations of one origin.
#[derive(Default)]
pub(super) struct Pending {
    /// Those that have not taken effect, oldest first.
    pieces: Vec<Piece>,
    /// Those that have, with the old bytes that their result still lacks.
    fetched: Vec<(Piece, Vec<u8>)>,
}

impl Pending {
    /// # Safety
    /// As for [`RawWindow::issue`](crate::transport::window::RawWindow::issue), with
    /// [`Pending::release`] or [`Pending::forget`] in place of the flush.
    pub unsafe fn add(
        &mut self,
        random: &mut fastrand::Rng,
        group: &Rc<Group>,
        call: &NativeCall<'_>,
        (operand, result): (*const [u8], *mut [u8]),
    ) {
        let NativeCall { target, offset, element, action, .. } = *call;
        let (size, count) = (element.size(), call.count());
        let (starts, run_len) = runs_of(call);
        let mut start = 0;
        for left in (0..MOST_PIECES_OF_A_CALL).rev() {
            let end = size * if left == 0 { count } else { random.usize(start / size..=count) };
            let runs = (start / run_len..end.div_ceil(run_len)).map(|run| {
                let (first, at) = (run * run_len, offset + starts[run]);
                at + start.saturating_sub(first)..at + run_len.min(end - first)
            });
            // A call of one element stays whole, and its operand may be a compare-and-swap's two.
            let part = |bytes: *mut [u8]| match bytes.is_empty() || count == 1 {
                true => bytes,
                false => std::ptr::slice_from_raw_parts_mut(
                    bytes.cast::<u8>().wrapping_add(start),
                    end - start,
                ),
            };
            if start < end {
                let (group, runs, span) =
                    (Rc::clone(group), runs.collect(), offset..offset + call.reach());
                let (operand, copy, result) = (part(operand.cast_mut()), Vec::new(), part(result));
                self.pieces.push(Piece {
                    group,
                    target,
                    action,
                    element,
                    runs,
                    span,
                    operand,
                    copy,
                    result,
                });
            }
            start = end;
        }
    }

    /// Removes any piece that `is_due`, or else one that must take effect before it.
    pub fn take(
        &mut self,
        random: &mut fastrand::Rng,
        is_due: impl Fn(&Piece) -> bool,
    ) -> Option<Piece> {
        let pieces = &mut self.pieces;
        let chosen =
            random.choice(Vec::from_iter((0..pieces.len()).filter(|&i| is_due(&pieces[i]))))?;
        let earlier_of =
            |later: usize, i: usize| if pieces[i].precedes(&pieces[later]) { i } else { later };
        let first = (0..chosen).rev().fold(chosen, earlier_of);
        Some(pieces.remove(first))
    }

    /// Makes a piece from [`Pending::take`] take effect.
    pub fn apply(&mut self, piece: Piece) {
        let Some(memory) = piece.group.memories[piece.target].get() else { return };
        // SAFETY: the caller of `add` vouches for the operand.
        let (operand, mut old) = (unsafe { &*piece.operand }, Vec::new());
        for run in &piece.runs {
            assert!(run.end <= memory.len(), "outside the window");
            // SAFETY: the target still has its window, and no rank borrows from that across a call.
            let bytes = unsafe {
                std::slice::from_raw_parts_mut(memory.cast::<u8>().add(run.start), run.len())
            };
            let new = operand.get(old.len()..old.len() + run.len()).unwrap_or_default();
            old.extend_from_slice(bytes);
            match piece.action {
                NativeAction::Get | NativeAction::Fetch(NativeOp::NoOp) => {}
                NativeAction::CompareSwap if *bytes != operand[run.len()..] => {}
                NativeAction::Put | NativeAction::CompareSwap => bytes.copy_from_slice(new),
                NativeAction::Accumulate(op) | NativeAction::Fetch(op) => {
                    accumulate(piece.element, op, bytes, new)
                }
            }
        }
        if !piece.result.is_empty() {
            self.fetched.push((piece, old));
        }
    }

    /// Ends the use of the origin's buffers by the pieces that `is_chosen`. Those that have a
    /// result must have taken effect.
    pub fn release(&mut self, is_chosen: impl Fn(&Piece) -> bool) {
        for (piece, old) in self.fetched.extract_if(.., |(piece, _)| is_chosen(piece)) {
            // SAFETY: the caller of `add` vouches for the result until now.
            unsafe { &mut *piece.result }.copy_from_slice(&old);
        }
        for piece in
            self.pieces.iter_mut().filter(|piece| is_chosen(piece) && piece.copy.is_empty())
        {
            // SAFETY: the same holds for the operand.
            piece.copy = unsafe { &*piece.operand }.to_vec();
            piece.operand = &*piece.copy;
        }
    }

    /// Drops the operations on a window.
    pub fn forget(&mut self, group: &Rc<Group>) {
        self.pieces.retain(|piece| !Rc::ptr_eq(&piece.group, group));
        self.fetched.retain(|(piece, _)| !Rc::ptr_eq(&piece.group, group));
    }
}

/// Where each run starts, in the order in which they travel, and their length. All are in bytes.
fn runs_of(call: &NativeCall<'_>) -> (Vec<usize>, usize) {
    let repeat = |inner: Vec<usize>, &(len, stride): &(usize, usize)| {
        (0..len).flat_map(|step| inner.iter().map(move |start| start + step * stride)).collect()
    };
    let (starts, run) = match call.layout {
        NativeLayout::Strided(run, axes) => (axes.iter().fold(vec![0], repeat), run),
        NativeLayout::Listed(run, offsets) => (offsets.to_vec(), run),
    };
    let (mut sorted, run_len) = (starts.clone(), run * call.element.size());
    sorted.sort_unstable();
    assert!(sorted.is_sorted_by(|a, b| a + run_len <= *b), "a datatype names an element twice");
    (starts, run_len)
}

fn accumulate(element: NativeType, op: NativeOp, into: &mut [u8], from: &[u8]) {
    fn each<T: Pod + PartialOrd>(add: fn(T, T) -> T, op: NativeOp, into: &mut [u8], from: &[u8]) {
        for (into, from) in into.chunks_mut(size_of::<T>()).zip(from.chunks(size_of::<T>())) {
            let [old, new] = [into, from].map(bytemuck::pod_read_unaligned::<T>);
            let value = match op {
                NativeOp::Sum => add(old, new),
                NativeOp::Min if old < new => old,
                NativeOp::Max if old > new => old,
                NativeOp::Min | NativeOp::Max | NativeOp::Replace => new,
                NativeOp::Product | NativeOp::NoOp => unreachable!("no window accumulates so"),
            };
            into.copy_from_slice(bytemuck::bytes_of(&value));
        }
    }
    match element {
        NativeType::U8 => each(u8::wrapping_add, op, into, from),
        NativeType::U16 => each(u16::wrapping_add, op, into, from),
        NativeType::U32 => each(u32::wrapping_add, op, into, from),
        NativeType::U64 => each(u64::wrapping_add, op, into, from),
        NativeType::I8 => each(i8::wrapping_add, op, into, from),
        NativeType::I16 => each(i16::wrapping_add, op, into, from),
        NativeType::I32 => each(i32::wrapping_add, op, into, from),
        NativeType::I64 => each(i64::wrapping_add, op, into, from),
        NativeType::F32 | NativeType::C32 => each(f32::add, op, into, from),
        NativeType::F64 | NativeType::C64 => each(f64::add, op, into, from),
    }
}
