//! The entries of an array that one message carries, and the copies between the two.

use std::ops::Range;

use bytemuck::Pod;

use crate::packing::SendBuffer;

/// Fewer consecutive entries are copied faster one by one.
const SHORTEST_RUN: usize = 8;

enum Segment {
    Run(Range<usize>),
    Scattered(Box<[u32]>),
}

/// Indices in the order of a message, with the consecutive ones as runs.
#[derive(Default)]
pub(super) struct Indices {
    segments: Vec<Segment>,
    len: usize,
}

impl Indices {
    pub fn new(indices: &[u32]) -> Self {
        let (mut segments, mut scattered, mut position) = (Vec::new(), 0, 0);
        let listed = |range: Range<usize>| {
            (!range.is_empty()).then(|| Segment::Scattered(indices[range].into()))
        };
        for run in indices.chunk_by(|a, b| a.checked_add(1) == Some(*b)) {
            if run.len() >= SHORTEST_RUN {
                segments.extend(listed(scattered..position));
                segments.push(Segment::Run(run[0] as usize..run[0] as usize + run.len()));
                scattered = position + run.len();
            }
            position += run.len();
        }
        segments.extend(listed(scattered..position));
        Self { segments, len: indices.len() }
    }

    pub fn run(range: Range<usize>) -> Self {
        Self { len: range.len(), segments: vec![Segment::Run(range)] }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.segments.iter().flat_map(|segment| {
            let (run, scattered) = match segment {
                Segment::Run(run) => (run.clone(), &[][..]),
                Segment::Scattered(indices) => (0..0, &**indices),
            };
            run.chain(scattered.iter().map(|&index| index as usize))
        })
    }

    /// Packs these entries of `array` as one slice.
    #[inline]
    pub fn pack<T: Pod>(&self, array: &[T], buffer: &mut SendBuffer<'_>) {
        match &self.segments[..] {
            [Segment::Run(run)] => buffer.put_slice(&array[run.clone()]),
            _ => buffer.put_with(self.len, |packed| self.gather(array, packed)),
        };
    }

    #[inline]
    fn gather<T: Pod>(&self, array: &[T], mut packed: &mut [T]) {
        for segment in &self.segments {
            let places = packed.split_off_mut(..segment.len()).unwrap_or_default();
            match segment {
                Segment::Run(run) => places.copy_from_slice(&array[run.clone()]),
                Segment::Scattered(indices) => {
                    // The compiler does not unroll a loop that checks bounds.
                    let ((places, last_places), (fours, last)) =
                        (places.as_chunks_mut::<4>(), indices.as_chunks::<4>());
                    let entry = |index: u32| array[index as usize];
                    places
                        .iter_mut()
                        .zip(fours)
                        .for_each(|(places, four)| *places = four.map(entry));
                    last_places
                        .iter_mut()
                        .zip(last)
                        .for_each(|(place, &index)| *place = entry(index));
                }
            }
        }
    }

    /// Has `store` take the `packed` values into these entries of `array`, in order.
    #[inline]
    pub fn unpack<T: Pod>(
        &self,
        mut packed: &[T],
        array: &mut [T],
        store: impl Fn(&mut [T], &[T]),
    ) {
        for segment in &self.segments {
            let values = packed.split_off(..segment.len()).expect("both ranks have made one plan");
            match segment {
                Segment::Run(run) => store(&mut array[run.clone()], values),
                Segment::Scattered(indices) => {
                    let mut store_one = |(&index, value): (&u32, &T)| {
                        store(
                            std::slice::from_mut(&mut array[index as usize]),
                            std::slice::from_ref(value),
                        );
                    };
                    let ((fours, last), (values, last_values)) =
                        (indices.as_chunks::<4>(), values.as_chunks::<4>());
                    for (four, values) in fours.iter().zip(values) {
                        four.iter().zip(values).for_each(&mut store_one);
                    }
                    last.iter().zip(last_values).for_each(store_one);
                }
            }
        }
    }
}

impl Segment {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Scattered(indices) => indices.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_indices_become_runs_and_the_order_stays() {
        let list = Vec::from_iter([9, 3].into_iter().chain(20..30).chain([7, 8, 7]).chain(0..8));
        let indices = Indices::new(&list);
        assert!(indices.iter().eq(list.iter().map(|&index| index as usize)));
        let shape = |segment: &Segment| (matches!(segment, Segment::Run(_)), segment.len());
        assert!(indices.segments.iter().map(shape).eq([
            (false, 2),
            (true, 10),
            (false, 3),
            (true, 8)
        ]));
    }
}
