//! What a dataset's elements are, and where a rank keeps those that it writes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytemuck::cast_slice;
use ndarray::{ArrayBase, ArrayView, ArrayViewD, Axis, Data, Dimension};

use crate::scalar::Scalar;
use crate::transfer::Source;

/// What is packed or computed at a time. It stays in the second-level cache until it is copied on.
const BATCH_BYTES: usize = 256 << 10;

/// An element of a dataset: a [`Scalar`], or a fixed array of elements.
///
/// A fixed array adds an axis to the dataset. So 100 rows of `[f64; 3]` are a dataset of `f64` in
/// the shape `[100, 3]`, as h5py and yt expect.
pub trait Element: sealed::Element {}

pub(super) mod sealed {
    pub trait Element: Copy + bytemuck::Zeroable + 'static {
        #[doc(hidden)]
        type Number: super::Scalar;

        /// The lengths of the fixed arrays, outermost first.
        #[doc(hidden)]
        fn element_axes() -> Vec<usize>;

        #[doc(hidden)]
        fn as_numbers(elements: &[Self]) -> &[Self::Number];

        #[doc(hidden)]
        fn as_numbers_mut(elements: &mut [Self]) -> &mut [Self::Number];
    }
}

impl<T: Scalar> Element for T {}
impl<T: Scalar> sealed::Element for T {
    type Number = T;

    fn element_axes() -> Vec<usize> {
        Vec::new()
    }

    fn as_numbers(elements: &[T]) -> &[T] {
        elements
    }

    fn as_numbers_mut(elements: &mut [T]) -> &mut [T] {
        elements
    }
}

impl<T: Element, const N: usize> Element for [T; N] {}
impl<T: Element, const N: usize> sealed::Element for [T; N] {
    type Number = T::Number;

    fn element_axes() -> Vec<usize> {
        [vec![N], T::element_axes()].concat()
    }

    fn as_numbers(elements: &[Self]) -> &[T::Number] {
        T::as_numbers(elements.as_flattened())
    }

    fn as_numbers_mut(elements: &mut [Self]) -> &mut [T::Number] {
        T::as_numbers_mut(elements.as_flattened_mut())
    }
}

pub(super) fn bytes_of<T: Element>(elements: &[T]) -> &[u8] {
    cast_slice(T::as_numbers(elements))
}

/// A rank's elements of a dataset, as a [`Snapshot`](super::Snapshot) takes them: a slice or a
/// `Vec` in row-major order, or an [`ndarray`] array or view with any strides.
///
/// Nothing is copied until the file is written, and then a strided view is packed in small batches.
pub struct Elements<'a, T>(Storage<'a, T>)
where
    T: Element;

enum Storage<'a, T: Element> {
    Flat(Cow<'a, [T]>),
    View(ArrayViewD<'a, T>),
    Computed { len: usize, at: Box<dyn Fn(usize) -> T> },
}

impl<T: Element> Elements<'_, T> {
    pub(super) fn computed(len: usize, at: impl Fn(usize) -> T + 'static) -> Self {
        Self(Storage::Computed { len, at: Box::new(at) })
    }

    /// A slice has one axis.
    pub(super) fn shape(&self) -> Vec<usize> {
        match &self.0 {
            Storage::View(view) => view.shape().to_vec(),
            _ => vec![self.len()],
        }
    }

    pub(super) fn len(&self) -> usize {
        match &self.0 {
            Storage::Flat(elements) => elements.len(),
            Storage::View(view) => view.len(),
            Storage::Computed { len, .. } => *len,
        }
    }
}

impl<T: Element> Source for Elements<'_, T> {
    fn byte_len(&self) -> usize {
        self.len().saturating_mul(size_of::<T>())
    }

    fn visit(&self, bytes: Range<usize>, visit: &mut dyn FnMut(&[u8])) {
        match &self.0 {
            Storage::Flat(elements) => visit(&bytes_of(elements)[bytes]),
            Storage::View(view) => match view.as_slice() {
                Some(elements) => visit(&bytes_of(elements)[bytes]),
                None => in_batches(bytes, visit, |range, batch| pack(view, range, batch)),
            },
            Storage::Computed { at, .. } => {
                in_batches(bytes, visit, |range, batch| batch.extend(range.map(at)));
            }
        }
    }
}

/// Visits the `bytes` of the elements that `append` makes. They may start and end inside one.
fn in_batches<T: Element>(
    bytes: Range<usize>,
    visit: &mut dyn FnMut(&[u8]),
    append: impl Fn(Range<usize>, &mut Vec<T>),
) {
    let (size, mut next, mut batch) = (size_of::<T>(), bytes.start, Vec::new());
    while next < bytes.end {
        let end = bytes.end.min(next + BATCH_BYTES.max(size));
        let elements = next / size..end.div_ceil(size);
        batch.clear();
        batch.reserve(elements.len());
        append(elements, &mut batch);
        visit(&bytes_of(&batch)[next % size..][..end - next]);
        next = end;
    }
}

/// Appends the elements of `view` whose row-major indices are in `range`.
fn pack<T: Copy>(view: &ArrayViewD<'_, T>, range: Range<usize>, packed: &mut Vec<T>) {
    let inner: usize = view.shape()[1..].iter().product();
    let part = |index, range, packed: &mut Vec<T>| {
        pack(&view.index_axis(Axis(0), index), range, packed);
    };
    let whole = range.start.div_ceil(inner)..range.end / inner;
    if whole.start > whole.end {
        return part(whole.end, range.start % inner..range.end % inner, packed);
    }
    if !range.start.is_multiple_of(inner) {
        part(whole.start - 1, range.start % inner..inner, packed);
    }
    for row in view.slice_axis(Axis(0), whole.clone().into()).rows() {
        match row.as_slice() {
            Some(row) => packed.extend_from_slice(row),
            None => packed.extend(row),
        }
    }
    if !range.end.is_multiple_of(inner) {
        part(whole.end, 0..range.end % inner, packed);
    }
}

impl<'a, T: Element> From<&'a [T]> for Elements<'a, T> {
    fn from(elements: &'a [T]) -> Self {
        Self(Storage::Flat(elements.into()))
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Elements<'a, T> {
    fn from(elements: &'a [T; N]) -> Self {
        elements.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Elements<'a, T> {
    fn from(elements: &'a Vec<T>) -> Self {
        elements.as_slice().into()
    }
}

impl<T: Element> From<Vec<T>> for Elements<'_, T> {
    fn from(elements: Vec<T>) -> Self {
        Self(Storage::Flat(elements.into()))
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Elements<'a, T> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        Self(Storage::View(view.into_dyn()))
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>>
    for Elements<'a, T>
{
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<T: Element> fmt::Debug for Elements<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Elements").field("shape", &self.shape()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};

    use super::*;

    #[test]
    fn any_bytes_of_a_strided_view_come_in_row_major_order() {
        let array = Array3::from_shape_fn((5, 6, 7), |(i, j, k)| [i, j, k].map(|n| n as u16));
        let views = [
            array.slice(s![1..4, 1..5, 2..6]),
            array.slice(s![..;-2, .., ..;3]),
            array.slice(s![.., 2..3, 4..5]),
            array.view().reversed_axes(),
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for view in views {
            let (copy, elements) = (Vec::from_iter(view.iter().copied()), Elements::from(view));
            for _ in 0..300 {
                let start = rng.usize(..=elements.byte_len());
                let (range, mut seen) = (start..rng.usize(start..=elements.byte_len()), Vec::new());
                elements.visit(range.clone(), &mut |bytes| seen.extend_from_slice(bytes));
                assert_eq!(seen, bytes_of(&copy)[range]);
            }
        }
    }
}
