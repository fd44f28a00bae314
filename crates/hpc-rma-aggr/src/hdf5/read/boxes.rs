//! Boxes of an array, each given by a range of indices along every axis.

use std::ops::Range;

pub(super) use crate::extent::volume;
use crate::layout::Pattern;
use crate::{Block, Extent};

pub(super) type Ranges = Vec<Range<usize>>;

/// Its ends, in a form that collectives can carry.
pub(super) fn flatten(ranges: &[Range<usize>]) -> Vec<usize> {
    ranges.iter().flat_map(|range| [range.start, range.end]).collect()
}

pub(super) fn from_flat(ends: &[usize]) -> Ranges {
    ends.as_chunks().0.iter().map(|&[start, end]| start..end).collect()
}

pub(super) fn whole(shape: &[usize]) -> Ranges {
    shape.iter().map(|&len| 0..len).collect()
}

/// `None` if the boxes share no element.
pub(super) fn common(a: &[Range<usize>], b: &[Range<usize>]) -> Option<Ranges> {
    let common = a.iter().zip(b).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
    common.map(|range| (!range.is_empty()).then_some(range)).collect()
}

/// Boxes that cover `from` once, but for the elements of `taken`.
pub(super) fn subtract(mut from: Ranges, taken: &[Range<usize>]) -> Vec<Ranges> {
    let Some(common) = common(&from, taken) else { return vec![from] };
    let mut left = Vec::new();
    for (axis, common) in common.into_iter().enumerate() {
        for side in [from[axis].start..common.start, common.end..from[axis].end] {
            if !side.is_empty() {
                from[axis] = side;
                left.push(from.clone());
            }
        }
        from[axis] = common;
    }
    left
}

/// Where `inner`, which is not empty, lies among the bytes of `outer`.
pub(super) fn pattern(outer: &[Range<usize>], inner: &[Range<usize>], size: usize) -> Pattern {
    let shift = |(outer, inner): (&Range<usize>, &Range<usize>)| {
        inner.start - outer.start..inner.end - outer.start
    };
    let shape = outer.iter().map(Range::len).collect();
    let block = Block { shape, ranges: outer.iter().zip(inner).map(shift).collect() };
    let pattern = Extent::block(0, size as u64, &block).pattern();
    pattern.ok().flatten().expect("the outer box fits in memory or in a file")
}

pub(super) fn runs(pattern: &Pattern) -> impl Iterator<Item = Range<usize>> {
    pattern.runs(0..pattern.bytes()).map(|run| run.start as usize..run.end as usize)
}

/// Copies the elements, of `size` bytes, that two boxes share.
pub(super) fn copy(
    (source, from): (&[u8], &[Range<usize>]),
    (target, to): (&mut [u8], &[Range<usize>]),
    size: usize,
) {
    let Some(common) = common(from, to) else { return };
    let patterns = [from, to].map(|outer| pattern(outer, &common, size));
    // Runs merge whole axes, so the length of the shorter ones divides that of the longer.
    let len = patterns[0].len.min(patterns[1].len) as usize;
    let [from, to] = patterns.each_ref().map(|it| runs(it).flat_map(|run| run.step_by(len)));
    for (from, to) in from.zip(to) {
        target[to..to + len].copy_from_slice(&source[from..from + len]);
    }
}
