//! How a rank declares its bytes of a file.

use std::ops::Range;

use crate::layout::{Axis, Pattern};

/// Some bytes of a file. It takes the same memory however many pieces it has, and making one is
/// local.
///
/// An extent may be empty, and must end before byte 2⁶³. [`Plan::new`](crate::Plan::new) checks
/// it, so that a bad one is an error on every rank.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extent {
    offset: u64,
    shape: Shape,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Shape {
    Strided { len: u64, stride: u64, count: u64 },
    Block { element_size: u64, block: Box<Block> },
}

impl Extent {
    /// `len` bytes from `offset`.
    pub fn new(offset: u64, len: u64) -> Self {
        Self::strided(offset, len, len, 1)
    }

    /// `count` pieces of `len` bytes. The first starts at `offset`, and each of the others `stride`
    /// bytes after the start of the one before.
    pub fn strided(offset: u64, len: u64, stride: u64, count: u64) -> Self {
        Self { offset, shape: Shape::Strided { len, stride, count } }
    }

    /// A block of an array that starts at byte `offset`, with elements of `element_size` bytes. In
    /// the file and in the rank's data, the last axis is the fastest.
    pub fn block(offset: u64, element_size: u64, block: &Block) -> Self {
        Self { offset, shape: Shape::Block { element_size, block: Box::new(block.clone()) } }
    }

    /// `None` if it is empty. An error is the rest of a sentence that starts "extent 3".
    pub(crate) fn pattern(&self) -> Result<Option<Pattern>, String> {
        let pattern = match self.shape {
            Shape::Strided { len: 0, .. } | Shape::Strided { count: 0, .. } => return Ok(None),
            Shape::Strided { len, stride, count } => {
                Pattern::new(self.offset, len, [Axis { count, stride }])
            }
            Shape::Block { element_size, ref block } => {
                block.check()?;
                if element_size == 0 || block.is_empty() {
                    return Ok(None);
                }
                block.pattern(self.offset, element_size)
            }
        };
        pattern.map(Some).ok_or_else(|| "does not fit a file of 2^63 bytes".to_owned())
    }
}

/// One rank's box in a global N-d array, counted in elements.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub(crate) shape: Vec<usize>,
    pub(crate) ranges: Vec<Range<usize>>,
}

impl Block {
    /// In an array of `shape`, the elements in one of `ranges` along each axis. An empty range
    /// makes the block empty. It is checked when it is planned.
    pub fn new(shape: &[usize], ranges: &[Range<usize>]) -> Self {
        Self { shape: shape.to_vec(), ranges: ranges.to_vec() }
    }

    pub(crate) fn counts(&self) -> Vec<usize> {
        self.ranges.iter().map(Range::len).collect()
    }

    /// The same elements in the transposed array.
    pub(crate) fn reversed(&self) -> Self {
        let mut block = self.clone();
        block.shape.reverse();
        block.ranges.reverse();
        block
    }

    /// The same with more axes at the end, all of which it holds whole.
    pub(crate) fn extended(&self, axes: &[usize]) -> Self {
        let mut block = self.clone();
        block.shape.extend(axes);
        block.ranges.extend(axes.iter().map(|&len| 0..len));
        block
    }

    /// How many elements it holds, up to `usize::MAX`.
    pub(crate) fn len(&self) -> usize {
        volume(&self.ranges)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ranges.iter().any(Range::is_empty)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let Self { shape, ranges } = self;
        let problem = if ranges.len() != shape.len() {
            "has another number of axes than"
        } else if ranges.iter().any(|range| range.start > range.end) {
            "runs backwards in"
        } else if !self.is_empty() && ranges.iter().zip(shape).any(|(range, &len)| range.end > len)
        {
            "leaves"
        } else {
            return Ok(());
        };
        Err(format!("{ranges:?} {problem} its array of shape {shape:?}"))
    }

    /// `None` on overflow. The block is valid and not empty.
    fn pattern(&self, mut offset: u64, element_size: u64) -> Option<Pattern> {
        let (mut stride, mut axes) = (element_size, Vec::new());
        for axis in (0..self.shape.len()).rev() {
            offset = offset.checked_add(stride.checked_mul(self.ranges[axis].start as u64)?)?;
            axes.push(Axis { count: self.ranges[axis].len() as u64, stride });
            stride = stride.checked_mul(self.shape[axis] as u64)?;
        }
        Pattern::new(offset, element_size, axes)
    }
}

/// The number of elements in these ranges of indices, one for each axis, up to `usize::MAX`.
pub(crate) fn volume(ranges: &[Range<usize>]) -> usize {
    ranges.iter().map(Range::len).fold(1, usize::saturating_mul)
}
