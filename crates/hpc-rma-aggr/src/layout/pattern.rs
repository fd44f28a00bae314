//! The one form that every kind of extent takes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub count: u64,
    pub stride: u64,
}

/// Pieces of one length on a grid. It is never empty.
///
/// A *position* counts the pattern's own bytes, and an *offset* the file's. Unless the pattern
/// overlaps itself, offsets rise with positions, so a range of one is a range of the other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pattern {
    pub offset: u64,
    /// The bytes in one piece.
    pub len: u64,
    /// The fastest first.
    pub axes: Box<[Axis]>,
}

/// Evenly spaced pieces whose positions are consecutive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Row {
    pub offset: u64,
    pub len: u64,
    pub stride: u64,
    pub count: u64,
}

impl Pattern {
    /// Merges axes where it can. `None` if the bytes or the end exceed what a file can hold.
    pub fn new(offset: u64, mut len: u64, axes: impl IntoIterator<Item = Axis>) -> Option<Self> {
        let (mut bytes, mut end) = (len, offset.checked_add(len)?);
        let mut merged = Vec::<Axis>::new();
        for axis in axes.into_iter().filter(|axis| axis.count > 1) {
            bytes = bytes.checked_mul(axis.count)?;
            end = end.checked_add(axis.stride.checked_mul(axis.count - 1)?)?;
            match merged.last_mut() {
                None if axis.stride == len => len = bytes,
                Some(inner) if inner.stride.checked_mul(inner.count) == Some(axis.stride) => {
                    inner.count *= axis.count;
                }
                _ => merged.push(axis),
            }
        }
        (bytes.max(end) <= i64::MAX as u64).then(|| Self { offset, len, axes: merged.into() })
    }

    pub fn pieces(&self) -> u64 {
        self.axes.iter().map(|axis| axis.count).product()
    }

    pub fn bytes(&self) -> u64 {
        self.len * self.pieces()
    }

    pub fn end(&self) -> u64 {
        let last = self.axes.iter().map(|axis| axis.stride * (axis.count - 1)).sum::<u64>();
        self.offset + last + self.len
    }

    /// An offset that two of its own pieces share. Only a strided extent can have one.
    pub fn own_overlap(&self) -> Option<u64> {
        let axis = self.axes.first()?;
        (axis.stride < self.len).then(|| self.offset + axis.stride)
    }

    /// The same with the gaps of less than `gap` bytes filled. It must not overlap itself.
    pub fn bridged(&self, gap: u64) -> Self {
        let (mut len, mut axes) = (self.len, &*self.axes);
        while let [axis, outer @ ..] = axes
            && axis.stride - len < gap
        {
            (len, axes) = (len + axis.stride * (axis.count - 1), outer);
        }
        Self { offset: self.offset, len, axes: axes.into() }
    }

    /// How many of its bytes lie before `offset`. It must not overlap itself.
    pub fn position_of(&self, offset: u64) -> u64 {
        let (mut rest, mut piece) = (offset.saturating_sub(self.offset), 0);
        for axis in self.axes.iter().rev() {
            let index = (rest / axis.stride).min(axis.count - 1);
            piece = piece * axis.count + index;
            rest -= index * axis.stride;
        }
        piece * self.len + rest.min(self.len)
    }

    pub fn offset_of(&self, position: u64) -> u64 {
        let (mut piece, mut offset) = (position / self.len, self.offset + position % self.len);
        for axis in &self.axes {
            offset += piece % axis.count * axis.stride;
            piece /= axis.count;
        }
        offset
    }

    /// The positions of its bytes among `offsets`. It must not overlap itself.
    pub fn clip(&self, offsets: &Range<u64>) -> Range<u64> {
        self.position_of(offsets.start)..self.position_of(offsets.end)
    }

    /// The offsets from the first to the last of `positions`, which are not empty.
    pub fn hull(&self, positions: &Range<u64>) -> Range<u64> {
        self.offset_of(positions.start)..self.offset_of(positions.end - 1) + 1
    }

    pub fn rows(&self, mut positions: Range<u64>) -> impl Iterator<Item = Row> {
        std::iter::from_fn(move || {
            let left = positions.end.checked_sub(positions.start).filter(|&left| left > 0)?;
            let offset = self.offset_of(positions.start);
            let (piece, inside) = (positions.start / self.len, positions.start % self.len);
            let row = match self.axes.first() {
                Some(&Axis { count, stride }) if inside == 0 && left >= self.len => {
                    let count = (count - piece % count).min(left / self.len);
                    Row { offset, len: self.len, stride, count }
                }
                _ => {
                    let len = left.min(self.len - inside);
                    Row { offset, len, stride: len, count: 1 }
                }
            };
            positions.start += row.len * row.count;
            Some(row)
        })
    }

    /// The offsets of each piece among `positions`, in their order.
    pub fn runs(&self, positions: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.rows(positions).flat_map(|Row { offset, len, stride, count }| {
            (0..count).map(move |index| offset + index * stride..offset + index * stride + len)
        })
    }
}
