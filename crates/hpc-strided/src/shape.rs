//! Shapes, strides and boxes of any number of dimensions.

use std::ops::Range;

use smallvec::SmallVec;

/// One value for each axis.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

/// A box: a range of indices along each axis.
pub(crate) type Patch = PerAxis<Range<usize>>;

/// The number of elements, unless that is beyond `isize::MAX`.
pub(crate) fn checked_len(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    let len = shape.iter().try_fold(1_usize, |len, &axis| len.checked_mul(axis))?;
    isize::try_from(len).is_ok().then_some(len)
}

/// The strides of elements that lie end to end, with the axes in `order` from fastest to slowest.
pub(crate) fn dense_strides(shape: &[usize], order: impl Iterator<Item = usize>) -> PerAxis<isize> {
    let (mut strides, mut next) = (PerAxis::from_elem(0, shape.len()), 1_isize);
    for axis in order {
        strides[axis] = next;
        // Only a shape without elements can wrap.
        next = next.wrapping_mul(shape[axis] as isize);
    }
    strides
}

/// The strides of elements that lie end to end, last axis fastest.
pub(crate) fn c_strides(shape: &[usize]) -> PerAxis<isize> {
    dense_strides(shape, (0..shape.len()).rev())
}

pub(crate) fn shape_of(patch: &[Range<usize>]) -> PerAxis<usize> {
    patch.iter().map(Range::len).collect()
}

/// How far the first corner of a box with elements lies from that of the whole.
pub(crate) fn corner_offset(patch: &[Range<usize>], strides: &[isize]) -> isize {
    patch.iter().zip(strides).map(|(range, stride)| range.start as isize * stride).sum()
}

/// Every way to take one choice for each axis, last axis fastest.
pub(crate) fn combinations<C>(choices: &[Vec<C>]) -> impl Iterator<Item = PerAxis<&C>> {
    let count = choices.iter().map(Vec::len).product();
    (0..count).map(move |mut number: usize| {
        let mut chosen = PerAxis::new();
        for axis in choices.iter().rev() {
            chosen.push(&axis[number % axis.len()]);
            number /= axis.len();
        }
        chosen.reverse();
        chosen
    })
}

/// The indices of `part`, counted from the corner of `whole`.
pub(crate) fn within(part: &[Range<usize>], whole: &[Range<usize>]) -> Patch {
    let shift = |(part, whole): (&Range<usize>, &Range<usize>)| {
        part.start - whole.start..part.end - whole.start
    };
    part.iter().zip(whole).map(shift).collect()
}
