//! Data that is divided among ranks: what a call takes, and what it returns.

use std::ops::Range;

use crate::error::Result;

/// One slice from each rank, end to end in rank order. Its methods are local.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parts<T> {
    pub(crate) flat: Vec<T>,
    ends: Vec<usize>,
}

impl<T> Default for Parts<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Parts<T> {
    /// No parts yet: a buffer for the `_into` calls.
    pub const fn new() -> Self {
        Self { flat: Vec::new(), ends: Vec::new() }
    }

    /// All elements, in rank order.
    pub fn as_flat(&self) -> &[T] {
        &self.flat
    }

    /// All elements, to change in place.
    pub fn as_flat_mut(&mut self) -> &mut [T] {
        &mut self.flat
    }

    /// All elements, without a copy.
    pub fn into_flat(self) -> Vec<T> {
        self.flat
    }

    /// What came from `rank`. Panics if there is no such rank.
    pub fn part(&self, rank: usize) -> &[T] {
        &self.flat[rank.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[rank]]
    }

    /// Every rank's part, in rank order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + DoubleEndedIterator {
        (0..self.ends.len()).map(|rank| self.part(rank))
    }

    /// The length of every rank's part.
    pub fn counts(&self) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator {
        self.iter().map(<[T]>::len)
    }

    /// Divides the elements into `count` parts, given as `(part, bytes)` where they are not empty.
    pub(crate) fn divide(&mut self, count: usize, sizes: impl IntoIterator<Item = (usize, usize)>) {
        self.ends.clear();
        let mut end = 0;
        for (part, bytes) in sizes {
            self.ends.resize(part, end);
            end += bytes / size_of::<T>();
            self.ends.push(end);
        }
        self.ends.resize(count, end);
    }
}

/// One slice from each rank that sent anything, end to end in rank order. Its methods are local.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SparseParts<T> {
    pub(crate) parts: Parts<T>,
    pub(crate) sources: Vec<usize>,
}

impl<T> Default for SparseParts<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> SparseParts<T> {
    /// No parts yet: a buffer for the `_into` call.
    pub const fn new() -> Self {
        Self { parts: Parts::new(), sources: Vec::new() }
    }

    /// The ranks that sent anything, ascending.
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// All elements, in rank order.
    pub fn as_flat(&self) -> &[T] {
        self.parts.as_flat()
    }

    /// All elements, without a copy.
    pub fn into_flat(self) -> Vec<T> {
        self.parts.into_flat()
    }

    /// What came from `rank`, which may be nothing.
    pub fn part(&self, rank: usize) -> &[T] {
        self.sources.binary_search(&rank).map_or(&[], |index| self.parts.part(index))
    }

    /// Each source with its part, in rank order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &[T])> + DoubleEndedIterator {
        self.sources.iter().copied().zip(self.parts.iter())
    }
}

/// One slice for each rank, in any of these forms:
///
/// - a reference to a slice, array or `Vec` of slices, arrays or `Vec`s:
///   `&vec![vec![1, 2], vec![3]]`;
/// - a flat buffer and the count for each rank: `(&[1, 2, 3], &[2, 1])`;
/// - a buffer, the counts, and the displacement at which each part starts:
///   `(&[3, 0, 1, 2], &[2, 1], &[2, 0])`. Parts may overlap, or leave gaps;
/// - a reference to the [`Parts`] of an earlier call, to answer each rank.
pub trait Outgoing<T>: Divided<T> {}

impl<T, D: Divided<T>> Outgoing<T> for D {}

pub trait Divided<T> {
    #[doc(hidden)]
    fn parts<'a>(&'a self) -> Result<impl ExactSizeIterator<Item = &'a [T]>, String>
    where
        T: 'a;
}

macro_rules! nested {
    ($([$($parameter:tt)*] $type:ty),*) => {$(
        impl<T, P: AsRef<[T]>, $($parameter)*> Divided<T> for &$type {
            fn parts<'a>(&'a self) -> Result<impl ExactSizeIterator<Item = &'a [T]>, String>
            where
                T: 'a,
            {
                Ok(self.iter().map(P::as_ref))
            }
        }
    )*};
}
nested!([] [P], [] Vec<P>, [const N: usize] [P; N]);

impl<T> Divided<T> for &Parts<T> {
    fn parts<'a>(&'a self) -> Result<impl ExactSizeIterator<Item = &'a [T]>, String>
    where
        T: 'a,
    {
        Ok(self.iter())
    }
}

impl<T, F: AsRef<[T]>, C: AsRef<[usize]>> Divided<T> for (F, C) {
    fn parts<'a>(&'a self) -> Result<impl ExactSizeIterator<Item = &'a [T]>, String>
    where
        T: 'a,
    {
        let (mut rest, counts) = (self.0.as_ref(), self.1.as_ref());
        check_total(counts, rest.len())?;
        Ok(counts.iter().map(move |&count| rest.split_off(..count).unwrap_or_default()))
    }
}

impl<T, F: AsRef<[T]>, C: AsRef<[usize]>, D: AsRef<[usize]>> Divided<T> for (F, C, D) {
    fn parts<'a>(&'a self) -> Result<impl ExactSizeIterator<Item = &'a [T]>, String>
    where
        T: 'a,
    {
        let flat = self.0.as_ref();
        Ok(ranges(self.1.as_ref(), self.2.as_ref(), flat.len())?.map(|range| &flat[range]))
    }
}

/// Where each part lies among `len` elements. The displacement of an empty part does not matter.
pub(crate) fn ranges<'a>(
    counts: &'a [usize],
    displacements: &'a [usize],
    len: usize,
) -> Result<impl ExactSizeIterator<Item = Range<usize>> + 'a, String> {
    if counts.len() != displacements.len() {
        return Err(format!(
            "there are {} counts but {} displacements",
            counts.len(),
            displacements.len()
        ));
    }
    let parts = counts.iter().zip(displacements).map(|(&count, &start)| (count, start));
    let is_outside = |&(_, (count, start)): &(usize, (usize, usize))| {
        count > 0 && start.checked_add(count).is_none_or(|end| end > len)
    };
    match parts.clone().enumerate().find(is_outside) {
        Some((rank, (count, start))) => Err(format!(
            "the part of rank {rank} has {count} elements from {start}, but the buffer has {len}"
        )),
        None => {
            Ok(parts.map(|(count, start)| if count == 0 { 0..0 } else { start..start + count }))
        }
    }
}

pub(crate) fn check_total(counts: &[usize], len: usize) -> Result<(), String> {
    match counts.iter().map(|&count| count as u128).sum::<u128>() {
        total if total == len as u128 => Ok(()),
        total => Err(format!("the counts add up to {total}, but there are {len} elements")),
    }
}

pub(crate) fn check_part_count(parts: usize, ranks: usize) -> Result<(), String> {
    if parts == ranks { Ok(()) } else { Err(format!("there are {parts} parts for {ranks} ranks")) }
}
