//! The three ways to name a target's elements, and the checks of an operation on them.

use std::ops::Range;

use hpc_comm::internal::window::LONGEST_SMALL;

use self::sealed::Elements;
use crate::copy::{Extent, Input};
use crate::error::{Error, Result};
use crate::route::{Action, Operation, Place, Router};
use crate::section::Section;

/// Some of a target's elements: a [`Section`], a range `a..b`, or a list of indices as a slice,
/// array or `Vec`; or a reference to one of these.
///
/// A range or a list goes with local data of any shape that has as many elements. A list may repeat
/// an index, and is carried out in order: of two puts the later stays, and all accumulates count.
pub trait Selection: sealed::Selection {}

impl<S: sealed::Selection + ?Sized> Selection for S {}

pub(super) mod sealed {
    pub enum Elements<'a> {
        Section(&'a crate::Section),
        Range(&'a std::ops::Range<usize>),
        List(&'a [usize]),
    }

    pub trait Selection {
        #[doc(hidden)]
        fn elements(&self) -> Elements<'_>;
    }
}

macro_rules! selections {
    ($([$($generics:tt)*] $type:ty => $make:expr),*) => {$(
        impl<$($generics)*> sealed::Selection for $type {
            #[inline]
            fn elements(&self) -> Elements<'_> {
                $make(self)
            }
        }
    )*};
}

selections!(
    [] Section => Elements::Section,
    [] Range<usize> => Elements::Range,
    [] [usize] => Elements::List,
    [] Vec<usize> => Elements::List,
    [const N: usize] [usize; N] => Elements::List,
    [S: sealed::Selection + ?Sized] &S => S::elements
);

impl Router<'_> {
    /// The byte at which the `elements` start, if they are a few `T`s in a row that `target` has, and
    /// fit the `local` ones. Anything else, errors included, is for [`Router::checked`].
    #[inline(always)]
    pub(super) fn small_run<T>(
        &self,
        target: usize,
        elements: &Elements<'_>,
        local: Extent<'_>,
    ) -> Option<usize> {
        let len = local.len();
        let start = match *elements {
            _ if len == 0 || len > LONGEST_SMALL / size_of::<T>() => return None,
            Elements::Range(range) if range.end.checked_sub(range.start) == Some(len) => {
                range.start
            }
            Elements::List(&[index]) if len == 1 => index,
            Elements::Section(section)
                if section.is_run() && local.has_shape(section.shape(), section.len()) =>
            {
                section.offset()
            }
            _ => return None,
        };
        let elements = (self.epoch.lens().get(target)? - self.base) / size_of::<T>();
        (len <= elements.checked_sub(start)?).then(|| self.base + start * size_of::<T>())
    }

    /// Passes the operation to `body` if it is sound. It has an operand, a result, or both.
    #[inline(always)]
    pub(super) fn checked<R>(
        &self,
        target: usize,
        elements: Elements<'_>,
        action: Action,
        operand: Option<Input<'_>>,
        result: Option<Extent<'_>>,
        body: impl FnOnce(&Operation<'_>) -> Result<R>,
    ) -> Result<R> {
        let extents = || [operand.map(|operand| operand.extent()), result];
        let (made, span);
        let place = match elements {
            Elements::Section(section) => Place::Strided(section),
            Elements::Range(range) => {
                made = section_of(range, extents())?;
                Place::Strided(&made)
            }
            Elements::List(indices) => {
                span = span_of(indices, extents())?;
                Place::Listed(indices, &span)
            }
        };
        self.check_bounds(target, place.span().end)?;
        if let Place::Strided(section) = place {
            if let Some(result) = &result {
                result.check_shape(section.shape(), section.len())?;
            }
            if let Some(operand) = &operand {
                operand.extent().check_shape(section.shape(), section.len())?;
                if section.overlaps_itself() {
                    return Err(self_overlap(section));
                }
            }
        }
        body(&Operation { target, place, action, operand })
    }
}

#[cold]
fn self_overlap(section: &Section) -> Error {
    Error::SelfOverlap { shape: section.shape().to_vec(), strides: section.strides().to_vec() }
}

/// The range, in the shape of the local data.
fn section_of(range: &Range<usize>, extents: [Option<Extent<'_>>; 2]) -> Result<Section> {
    if range.start > range.end {
        return Err(Error::InvalidArgument(format!("the range {range:?} runs backwards")));
    }
    let shaped = extents
        .iter()
        .flatten()
        .max_by_key(|extent| (extent.shape().len() != 1, extent.shape().len()));
    let extent = shaped.expect("an operation has local data");
    extent.check_len(range.len())?;
    match extent.shape() {
        [_] if range.end < isize::MAX as usize => Ok(Section::run(range)),
        shape => Section::contiguous(range.start, shape),
    }
}

fn span_of(indices: &[usize], extents: [Option<Extent<'_>>; 2]) -> Result<Range<usize>> {
    extents.iter().flatten().try_for_each(|extent| extent.check_len(indices.len()))?;
    let Some(&first) = indices.first() else { return Ok(0..0) };
    let (low, high) =
        indices.iter().fold((first, first), |(low, high), &at| (low.min(at), high.max(at)));
    Ok(low..high.checked_add(1).ok_or(Error::TooLarge { what: "an index" })?)
}
