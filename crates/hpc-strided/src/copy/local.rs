//! The local side of a transfer: a slice or any `ndarray` view, with its element type erased.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::internal::window::{View, ViewMut};
use ndarray::{ArrayBase, ArrayRef, ArrayViewMut, Data, DataMut, Dimension};

use super::Plan;
use super::kernels::{self, Direction};
use crate::error::{Error, Result};
use crate::number::Update;
use crate::section::Section;
use crate::shape::{self, PerAxis};

/// Local elements to send: a slice, array or `Vec`, any `ndarray` array or view, or a reference to
/// one of these.
///
/// An `ndarray` must have the shape of the remote section. The others are flat: they hold its
/// elements with the last axis fastest.
pub trait Source<T>: sealed::Source<T> {}

/// Local elements to overwrite: an `ArrayViewMut`, or a `&mut` to any [`SinkBuffer`].
///
/// They are always borrowed, so that a call cannot fill a copy and drop it:
///
/// ```compile_fail,E0277
/// fn lost(rma: &hpc_strided::Rma<f64>, values: [f64; 4]) {
///     let _ = rma.get(0, 0..4, values);
/// }
/// ```
pub trait Sink<T>: SinkBuffer<T> + sealed::Borrowed {}

/// What a non-blocking get fills and hands back: the mutable forms of a [`Source`], owned or not.
pub trait SinkBuffer<T>: Source<T> + sealed::Sink<T> {}

impl<T, S: sealed::Source<T> + ?Sized> Source<T> for S {}
impl<T, S: sealed::Sink<T> + ?Sized> SinkBuffer<T> for S {}
impl<T: Pod, S: SinkBuffer<T> + ?Sized> Sink<T> for &mut S {}
impl<T: Pod, D: Dimension> Sink<T> for ArrayViewMut<'_, T, D> {}

mod sealed {
    pub trait Borrowed {}

    impl<S: ?Sized> Borrowed for &mut S {}
    impl<T, D> Borrowed for ndarray::ArrayViewMut<'_, T, D> {}

    pub trait Source<T> {
        #[doc(hidden)]
        fn input(&self) -> super::Input<'_>;
    }

    pub trait Sink<T>: Source<T> {
        #[doc(hidden)]
        fn output(&mut self) -> super::Output<'_>;
    }
}

/// How many elements there are, and where they lie.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    len: usize,
    /// The shape and strides. Flat data has none, and takes any shape.
    axes: Option<(&'a [usize], &'a [isize])>,
    /// Whether they lie end to end, last axis fastest.
    is_packed: bool,
}

impl Extent<'_> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        self.axes.map_or(std::slice::from_ref(&self.len), |(shape, _)| shape)
    }

    #[inline]
    pub(crate) fn has_shape(&self, shape: &[usize], len: usize) -> bool {
        // Shapes are too short for `memcmp` to pay.
        self.len == len && self.axes.is_none_or(|(ours, _)| ours.iter().eq(shape))
    }

    #[inline]
    pub(crate) fn check_shape(&self, shape: &[usize], len: usize) -> Result<()> {
        if self.has_shape(shape, len) { Ok(()) } else { Err(Error::shapes(self.shape(), shape)) }
    }

    pub(crate) fn check_len(&self, len: usize) -> Result<()> {
        if self.len == len { Ok(()) } else { Err(Error::shapes(self.shape(), &[len])) }
    }

    /// The loops between `section` and these elements: the section's own plan for packed data, and
    /// otherwise a new one, which is stored in `own`.
    #[inline(always)]
    fn plan<'p>(&self, section: &'p Section, own: &'p mut Option<Plan>) -> &'p Plan {
        assert!(self.has_shape(section.shape(), section.len()), "the shapes were checked");
        match self.axes {
            Some((shape, strides)) if !self.is_packed => {
                own.insert(Plan::new(section.offset(), shape, section.strides(), 0, strides))
            }
            _ => section.plan(),
        }
    }
}

/// Elements of `size` bytes that are borrowed for reading.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    start: *mut u8,
    size: usize,
    extent: Extent<'a>,
    borrow: PhantomData<&'a [u8]>,
}

/// Elements that are borrowed for writing.
pub struct Output<'a>(Input<'a>);

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn of<T>(source: &'a (impl Source<T> + ?Sized)) -> Self {
        source.input()
    }

    #[inline]
    fn flat(start: *mut u8, size: usize, len: usize) -> Self {
        let extent = Extent { len, axes: None, is_packed: true };
        Self { start, size, extent, borrow: PhantomData }
    }

    #[inline]
    fn shaped<T, D: Dimension>(start: *mut T, array: &'a ArrayRef<T, D>) -> Self {
        let axes = Some((array.shape(), array.strides()));
        let extent = Extent { len: array.len(), axes, is_packed: array.is_standard_layout() };
        Self { start: start.cast(), size: size_of::<T>(), extent, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn extent(&self) -> Extent<'a> {
        self.extent
    }

    /// The bytes, if the elements lie end to end with the last axis fastest.
    #[inline(always)]
    pub(crate) fn as_packed(&self) -> Option<&'a [u8]> {
        // SAFETY: these bytes are then exactly the borrowed elements, which are plain data.
        let bytes =
            || unsafe { std::slice::from_raw_parts(self.start, self.extent.len * self.size) };
        self.extent.is_packed.then(bytes)
    }

    /// Stores or combines the elements in `remote`, the bytes that `section` spans.
    #[inline]
    pub(crate) fn put(&self, section: &Section, update: Option<&Update>, mut remote: ViewMut<'_>) {
        let mut own = None;
        let plan = self.extent.plan(section, &mut own);
        plan.assert_spans(self.size, remote.view());
        let remote = remote.as_mut_ptr().cast();
        // SAFETY: the plan visits the borrowed elements, and writes inside `remote` only.
        unsafe { kernels::run(plan, self.size, Direction::Put(update), remote, self.start) }
    }

    /// Calls `body` with the non-empty box `patch` of these elements, which are taken to have
    /// `shape`.
    pub(crate) fn with_part<R>(
        &self,
        shape: &[usize],
        patch: &[Range<usize>],
        body: impl FnOnce(Input<'_>) -> R,
    ) -> R {
        let is_inside = |(range, &len): (&Range<usize>, _)| !range.is_empty() && range.end <= len;
        assert!(shape::checked_len(shape).is_some_and(|len| self.extent.has_shape(shape, len)));
        assert!(patch.len() == shape.len() && patch.iter().zip(shape).all(is_inside));
        let strides: PerAxis<isize> =
            self.extent.axes.map_or_else(|| shape::c_strides(shape), |(_, strides)| strides.into());
        let part = shape::shape_of(patch);
        let dense = shape::c_strides(&part);
        let is_packed = (0..part.len()).all(|axis| part[axis] == 1 || strides[axis] == dense[axis]);
        let offset = shape::corner_offset(patch, &strides) * self.size as isize;
        let extent =
            Extent { len: part.iter().product(), axes: Some((&part, &strides)), is_packed };
        body(Input { start: self.start.wrapping_offset(offset), extent, ..*self })
    }
}

impl<'a> Output<'a> {
    #[inline]
    pub(crate) fn of<T>(sink: &'a mut (impl SinkBuffer<T> + ?Sized)) -> Self {
        sink.output()
    }

    #[inline]
    pub(crate) fn extent(&self) -> Extent<'a> {
        self.0.extent
    }

    /// The mutable form of [`Input::as_packed`].
    #[inline(always)]
    pub(crate) fn as_packed(&mut self) -> Option<&mut [u8]> {
        let Input { start, size, extent, .. } = self.0;
        // SAFETY: as in `Input::as_packed`; the borrow is exclusive, and any bits are an element.
        extent
            .is_packed
            .then(|| unsafe { std::slice::from_raw_parts_mut(start, extent.len * size) })
    }

    /// Fills the elements from `remote`, the bytes that `section` spans.
    #[inline]
    pub(crate) fn get(&mut self, section: &Section, remote: View<'_>) {
        let Input { start, size, ref extent, .. } = self.0;
        let mut own = None;
        let plan = extent.plan(section, &mut own);
        plan.assert_spans(size, remote);
        // SAFETY: the plan reads inside `remote`, and writes the borrowed elements only.
        unsafe {
            kernels::run(plan, size, Direction::Get, remote.as_ptr().cast_mut().cast(), start)
        }
    }

    /// The mutable form of [`Input::with_part`].
    pub(crate) fn with_part<R>(
        &mut self,
        shape: &[usize],
        patch: &[Range<usize>],
        body: impl FnOnce(&mut Output<'_>) -> R,
    ) -> R {
        self.0.with_part(shape, patch, |part| body(&mut Output(part)))
    }
}

impl<T: Pod> sealed::Source<T> for [T] {
    #[inline]
    fn input(&self) -> Input<'_> {
        Input::flat(self.as_ptr().cast_mut().cast(), size_of::<T>(), self.len())
    }
}

impl<T: Pod> sealed::Sink<T> for [T] {
    #[inline]
    fn output(&mut self) -> Output<'_> {
        Output(Input::flat(self.as_mut_ptr().cast(), size_of::<T>(), self.len()))
    }
}

impl<T: Pod, D: Dimension> sealed::Source<T> for ArrayRef<T, D> {
    #[inline]
    fn input(&self) -> Input<'_> {
        Input::shaped(self.as_ptr().cast_mut(), self)
    }
}

impl<T: Pod, D: Dimension> sealed::Sink<T> for ArrayRef<T, D> {
    #[inline]
    fn output(&mut self) -> Output<'_> {
        Output(Input::shaped(self.as_mut_ptr(), self))
    }
}

/// Implements the traits for types that coerce to another that has them.
macro_rules! forward {
    ($([$($generics:tt)*] $outer:ty => $inner:ty $(, if $bound:ty: $needs:path)?;)*) => {$(
        impl<T: Pod, $($generics)*> sealed::Source<T> for $outer {
            #[inline]
            fn input(&self) -> Input<'_> {
                Input::of::<T>(self as &$inner)
            }
        }

        impl<T: Pod, $($generics)*> sealed::Sink<T> for $outer $(where $bound: $needs)? {
            #[inline]
            fn output(&mut self) -> Output<'_> {
                Output::of::<T>(self as &mut $inner)
            }
        }
    )*};
}

forward! {
    [] Vec<T> => [T];
    [] Box<[T]> => [T];
    [const N: usize] [T; N] => [T];
    [S: Data<Elem = T>, D: Dimension] ArrayBase<S, D> => ArrayRef<T, D>, if S: DataMut;
    [S: Source<T> + ?Sized] &mut S => S, if S: SinkBuffer<T>;
}

impl<T, S: Source<T> + ?Sized> sealed::Source<T> for &S {
    #[inline]
    fn input(&self) -> Input<'_> {
        S::input(self)
    }
}
