//! The caller's slices, seen end to end.

use std::ops::Range;

/// Bytes to be written, which may be packed or computed only when they are asked for.
pub(crate) trait Source {
    fn byte_len(&self) -> usize;

    /// Calls `visit` with the bytes in `range`, in order, in as many parts as it likes.
    fn visit(&self, range: Range<usize>, visit: &mut dyn FnMut(&[u8]));
}

pub(crate) enum Slices<'a, 'data> {
    /// They are written to the file.
    Source(&'a [&'data [u8]]),
    /// They are written to the file, and need not be in memory as they are there.
    Sources(&'a [&'data dyn Source]),
    /// They are filled from the file.
    Sink(&'a mut [&'data mut [u8]]),
}

/// A part of one slice.
pub(crate) enum Span<'a> {
    Source(&'a [u8]),
    Sink(&'a mut [u8]),
}

pub(crate) struct Data<'a, 'data> {
    slices: Slices<'a, 'data>,
    /// Where each slice ends.
    ends: Vec<u64>,
}

fn ends(lens: impl Iterator<Item = usize>) -> Vec<u64> {
    let mut end = 0;
    let add = |len| {
        end += len as u64;
        end
    };
    lens.map(add).collect()
}

impl<'a, 'data> Data<'a, 'data> {
    pub fn source(slices: &'a [&'data [u8]]) -> Self {
        Self { ends: ends(slices.iter().map(|slice| slice.len())), slices: Slices::Source(slices) }
    }

    pub fn sources(sources: &'a [&'data dyn Source]) -> Self {
        let ends = ends(sources.iter().map(|source| source.byte_len()));
        Self { ends, slices: Slices::Sources(sources) }
    }

    pub fn sink(slices: &'a mut [&'data mut [u8]]) -> Self {
        Self { ends: ends(slices.iter().map(|slice| slice.len())), slices: Slices::Sink(slices) }
    }

    pub fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn is_source(&self) -> bool {
        !matches!(self.slices, Slices::Sink(_))
    }

    /// Cuts `positions`, which count from byte `origin` of the data, at the ends of the slices.
    /// Calls `visit` with the positions and the bytes of each part.
    pub(super) fn visit(
        &mut self,
        origin: u64,
        positions: Range<u64>,
        mut visit: impl FnMut(Range<u64>, Span<'_>),
    ) {
        let (mut start, end) = (origin + positions.start, origin + positions.end);
        while start < end {
            let index = self.ends.partition_point(|&end| end <= start);
            let base = index.checked_sub(1).map_or(0, |before| self.ends[before]);
            let stop = end.min(self.ends[index]);
            let inside = (start - base) as usize..(stop - base) as usize;
            let part = start - origin..stop - origin;
            match &mut self.slices {
                Slices::Source(slices) => visit(part, Span::Source(&slices[index][inside])),
                Slices::Sink(slices) => visit(part, Span::Sink(&mut slices[index][inside])),
                Slices::Sources(sources) => {
                    let mut next = part.start;
                    sources[index].visit(inside, &mut |bytes| {
                        visit(next..next + bytes.len() as u64, Span::Source(bytes));
                        next += bytes.len() as u64;
                    });
                }
            }
            start = stop;
        }
    }
}
