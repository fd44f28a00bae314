//! What the reduction algorithms need to know of their data, and its dense form.

use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::kernels::vectorized;
use hpc_comm::internal::native::{NativeOp, NativeType};

use crate::op::Op;

/// Whether an operand comes from lower or from higher ranks than ours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Earlier,
    Later,
}

/// One rank's operand, which turns into the result. It is a row of units that travel whole.
pub(crate) trait Vector {
    fn units(&self) -> usize;

    /// The most bytes that `encode` writes for a unit.
    fn unit_len(&self) -> usize;

    /// Writes `units` to the start of `into`, and returns the length.
    fn encode(&mut self, units: Range<usize>, into: &mut [u8]) -> usize;

    /// Combines another rank's encoded `units` with ours.
    fn merge(&mut self, units: Range<usize>, encoded: &[u8], origin: Origin);

    /// Replaces `units` with a result that includes ours.
    fn assign(&mut self, units: Range<usize>, encoded: &[u8]);
}

/// An operation with its type erased.
#[derive(Clone, Copy)]
pub(crate) struct Reducer<'a> {
    pub unit_len: usize,
    pub commutes: bool,
    pub native: Option<(NativeType, NativeOp)>,
    pub merge: &'a Merge<'a>,
}

type Merge<'a> = dyn Fn(&mut [u8], &[u8], Origin) + 'a;

impl<'a> Reducer<'a> {
    /// `merge` is the [`kernel`] of an `O`.
    #[inline]
    pub fn new<T, O: Op<T>>(merge: &'a Merge<'a>) -> Self {
        Self { unit_len: size_of::<O::Unit>(), commutes: O::COMMUTES, native: O::NATIVE, merge }
    }

    pub fn bytes_of(self, units: Range<usize>) -> Range<usize> {
        units.start * self.unit_len..units.end * self.unit_len
    }

    /// Turns `total`, the operand number `own` of `count`, into the result. `operand` gives the others.
    #[inline]
    pub fn merge_around<'b>(
        self,
        total: &mut [u8],
        (own, count): (usize, usize),
        operand: impl Fn(usize) -> &'b [u8],
    ) {
        (0..own).rev().for_each(|index| (self.merge)(total, operand(index), Origin::Earlier));
        (own + 1..count).for_each(|index| (self.merge)(total, operand(index), Origin::Later));
    }

    /// The result of `count` operands, at least one, from first to last.
    pub fn fold<'b>(self, count: usize, operand: impl Fn(usize) -> &'b [u8]) -> Buffer {
        let mut total = Buffer::copy_of(operand(0));
        self.merge_around(&mut total, (0, count), operand);
        total
    }
}

/// Applies `op` to two arrays, and leaves the result in the first.
#[inline]
pub(crate) fn kernel<T, O: Op<T>>(op: O) -> impl Fn(&mut [u8], &[u8], Origin) {
    move |ours, theirs, origin| {
        vectorized(
            #[inline(always)]
            || match origin {
                Origin::Earlier if !O::COMMUTES => zip(ours, theirs, |a, b| op.apply(b, a)),
                _ => zip(ours, theirs, |a, b| op.apply(a, b)),
            },
        );
    }
}

#[inline(always)]
pub(crate) fn zip<U: Pod>(ours: &mut [u8], theirs: &[u8], apply: impl Fn(U, U) -> U) {
    let read = bytemuck::pod_read_unaligned::<U>;
    let len = size_of::<U>();
    for (ours, theirs) in ours.chunks_exact_mut(len).zip(theirs.chunks_exact(len)) {
        let result = apply(read(ours), read(theirs));
        ours.copy_from_slice(bytemuck::bytes_of(&result));
    }
}

/// A plain array, which travels as it is.
pub(crate) struct Dense<'a> {
    pub data: &'a mut [u8],
    pub reducer: Reducer<'a>,
}

impl Vector for Dense<'_> {
    fn units(&self) -> usize {
        self.data.len() / self.unit_len()
    }

    fn unit_len(&self) -> usize {
        self.reducer.unit_len
    }

    fn encode(&mut self, units: Range<usize>, into: &mut [u8]) -> usize {
        let bytes = &self.data[self.reducer.bytes_of(units)];
        into[..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }

    fn merge(&mut self, units: Range<usize>, encoded: &[u8], origin: Origin) {
        let bytes = self.reducer.bytes_of(units);
        (self.reducer.merge)(&mut self.data[bytes], encoded, origin);
    }

    fn assign(&mut self, units: Range<usize>, encoded: &[u8]) {
        let bytes = self.reducer.bytes_of(units);
        self.data[bytes].copy_from_slice(encoded);
    }
}
