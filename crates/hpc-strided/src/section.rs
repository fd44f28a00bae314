//! Strided sets of a window's elements.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Order, SliceInfoElem};
use smallvec::smallvec;

use crate::copy::Plan;
use crate::error::{Error, Result, check_axes};
use crate::shape::{self, Patch, PerAxis};

/// The elements at `offset + i * strides[0] + j * strides[1] + ...`, for all indices in a shape.
/// All of its calls are local.
///
/// It has any number of axes, which may be empty. Making it works out its simplest form, so make it
/// once and use it many times.
#[derive(Clone)]
pub struct Section {
    offset: usize,
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    /// The loops that move it to or from a flat slice.
    plan: Plan,
    overlaps: OnceLock<bool>,
}

impl Section {
    /// From the offset of the element at index 0, a shape and signed strides, all in elements.
    ///
    /// ```
    /// let section = hpc_strided::Section::new(7, &[2, 2], &[-5, 2])?;
    /// assert!(section.indices().eq([7, 9, 2, 4]));
    /// # Ok::<(), hpc_strided::Error>(())
    /// ```
    pub fn new(offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        check_axes("strides", strides.len(), shape.len())?;
        if shape::checked_len(shape).ok_or(Error::TooLarge { what: "the section's length" })? > 0 {
            let (mut lowest, mut highest) = (offset as i128, offset as i128);
            for (&len, &stride) in shape.iter().zip(strides) {
                let reach = (len as i128 - 1) * stride as i128;
                *if reach < 0 { &mut lowest } else { &mut highest } += reach;
            }
            if lowest < 0 {
                return Err(Error::out_of_bounds(format!("the section reaches element {lowest}")));
            }
            if highest >= isize::MAX as i128 {
                return Err(Error::TooLarge { what: "the offset of the section's last element" });
            }
        }
        Ok(Self::valid(offset, shape.into(), strides.into()))
    }

    /// The part that [`s!`](ndarray::s) picks from an array that starts at element 0.
    ///
    /// ```
    /// use hpc_strided::Section;
    /// use hpc_strided::ndarray::{Order, s};
    ///
    /// let row = s![1, ..;-2];
    /// assert!(Section::slice(&[3, 4], Order::C, row)?.indices().eq([7, 5]));
    /// assert!(Section::slice(&[3, 4], Order::F, row)?.indices().eq([10, 4]));
    /// # Ok::<(), hpc_strided::Error>(())
    /// ```
    pub fn slice(
        shape: &[usize],
        order: Order,
        slice: impl AsRef<[SliceInfoElem]>,
    ) -> Result<Self> {
        Self::sliced(shape, order, slice.as_ref())
    }

    fn sliced(whole: &[usize], order: Order, picks: &[SliceInfoElem]) -> Result<Self> {
        check_axes("slices", picks.iter().filter(|pick| !pick.is_new_axis()).count(), whole.len())?;
        let at_least_one: PerAxis<_> = whole.iter().map(|&len| len.max(1)).collect();
        shape::checked_len(&at_least_one).ok_or(Error::TooLarge { what: "the array's length" })?;
        let dense = match order.is_column_major() {
            true => shape::dense_strides(whole, 0..whole.len()),
            false => shape::c_strides(whole),
        };
        let (mut axis, mut offset) = (0, 0);
        let (mut shape, mut strides) = (PerAxis::new(), PerAxis::new());
        for &pick in picks {
            let resolve = |index: isize, is_end: bool| {
                let len = whole[axis];
                let from_start =
                    if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) };
                from_start.filter(|&index| index < len + usize::from(is_end)).ok_or_else(|| {
                    Error::out_of_bounds(format!(
                        "{pick} is outside axis {axis} of the shape {whole:?}"
                    ))
                })
            };
            let first = match pick {
                SliceInfoElem::NewAxis => {
                    shape.push(1);
                    strides.push(0);
                    continue;
                }
                SliceInfoElem::Index(index) => resolve(index, false)?,
                SliceInfoElem::Slice { step: 0, .. } => {
                    return Err(Error::InvalidArgument(format!("the step along axis {axis} is 0")));
                }
                SliceInfoElem::Slice { start, end, step } => {
                    let range = resolve(start, true)?
                        ..end.map_or(Ok(whole[axis]), |end| resolve(end, true))?;
                    shape.push(range.len().div_ceil(step.unsigned_abs()));
                    // A step that is too large for this leaves one element at most.
                    strides.push(dense[axis].saturating_mul(step));
                    if step < 0 { range.last() } else { range.min() }.unwrap_or(0)
                }
            };
            offset += first * dense[axis] as usize;
            axis += 1;
        }
        Self::new(offset, &shape, &strides)
    }

    /// From the arguments of ARMCI's strided calls, for elements of type `T`.
    ///
    /// `offset`, `count[0]` and the strides are in bytes, and `count[i + 1]` blocks lie `stride[i]`
    /// apart. ARMCI lists the fastest axis first, so the section's shape is `count` backwards.
    ///
    /// ```
    /// let section = hpc_strided::Section::from_armci::<f64>(8, &[16, 3], &[40])?;
    /// assert_eq!(section.shape(), [3, 2]);
    /// assert!(section.indices().eq([1, 2, 6, 7, 11, 12]));
    /// # Ok::<(), hpc_strided::Error>(())
    /// ```
    pub fn from_armci<T>(offset: usize, count: &[usize], stride: &[isize]) -> Result<Self> {
        let size = size_of::<T>();
        if count.len() != stride.len() + 1 {
            let (counts, strides) = (count.len(), stride.len());
            return Err(Error::InvalidArgument(format!(
                "there must be one count more than strides, not {counts} and {strides}"
            )));
        }
        let elements = |what: &str, bytes: usize| match bytes.checked_rem(size) {
            Some(0) => Ok(bytes / size),
            _ => Err(Error::InvalidArgument(format!(
                "{what} of {bytes} bytes is not a whole number of elements of {size} bytes"
            ))),
        };
        let (mut shape, mut strides) = (PerAxis::new(), PerAxis::new());
        for (&len, &stride) in count[1..].iter().zip(stride).rev() {
            if len > 1 {
                elements("a stride", stride.unsigned_abs())?;
            }
            shape.push(len);
            strides.push(stride / size.max(1) as isize);
        }
        shape.push(elements("a count", count[0])?);
        strides.push(1);
        Self::new(elements("an offset", offset)?, &shape, &strides)
    }

    /// For arguments that [`Section::new`] would accept.
    fn valid(offset: usize, shape: PerAxis<usize>, strides: PerAxis<isize>) -> Self {
        let plan = Plan::new(offset, &shape, &strides, 0, &shape::c_strides(&shape));
        Self { offset, shape, strides, plan, overlaps: OnceLock::new() }
    }

    /// The whole of an array at `offset`, last axis fastest.
    pub(crate) fn contiguous(offset: usize, shape: &[usize]) -> Result<Self> {
        Self::new(offset, shape, &shape::c_strides(shape))
    }

    /// A quick form of [`Section::contiguous`], for one axis that ends before `isize::MAX`.
    #[inline]
    pub(crate) fn run(range: &Range<usize>) -> Self {
        let (shape, strides) = (smallvec![range.len()], smallvec![1]);
        let plan = Plan::of_run(range);
        Self { offset: range.start, shape, strides, plan, overlaps: false.into() }
    }

    /// The offset of the element at index 0.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.plan.len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements' places in the window, last axis fastest.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(|mut number| {
            self.shape.iter().zip(&self.strides).rev().fold(self.offset, |index, (len, stride)| {
                let along = number % len;
                number /= len;
                index.wrapping_add_signed(along as isize * stride)
            })
        })
    }

    #[inline]
    pub(crate) fn is_run(&self) -> bool {
        self.plan().axes().is_empty()
    }

    #[inline]
    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether some element occurs twice. Call it after the bounds check, since the answer may take
    /// time and memory for each element.
    #[inline]
    pub(crate) fn overlaps_itself(&self) -> bool {
        *self.overlaps.get_or_init(|| self.find_overlap())
    }

    fn find_overlap(&self) -> bool {
        if self.is_empty() {
            return false;
        }
        // An axis that steps past all that the faster ones reach cannot cause an overlap.
        let (mut shape, mut strides) = (PerAxis::new(), PerAxis::new());
        let (mut reach, mut entangled) = (0, 0);
        for axis in self.fastest_first().into_iter().filter(|&axis| self.shape[axis] > 1) {
            shape.push(self.shape[axis]);
            strides.push(self.strides[axis].abs());
            if self.strides[axis].abs() <= reach {
                entangled = shape.len();
            }
            reach += (self.shape[axis] - 1) as isize * self.strides[axis].abs();
        }
        if entangled == 0 {
            return false;
        }
        let core = Self::valid(0, shape[..entangled].into(), strides[..entangled].into());
        core.len() > core.plan.remote().len() || {
            let mut indices = Vec::from_iter(core.indices());
            indices.sort_unstable();
            indices.windows(2).any(|pair| pair[0] == pair[1])
        }
    }

    fn fastest_first(&self) -> PerAxis<usize> {
        let mut axes: PerAxis<usize> = (0..self.shape.len()).rev().collect();
        axes.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        axes
    }

    /// A box of this section, which must have elements and lie inside.
    pub(crate) fn part(&self, patch: &[Range<usize>]) -> Self {
        let offset = self.offset.wrapping_add_signed(shape::corner_offset(patch, &self.strides));
        Self::valid(offset, shape::shape_of(patch), self.strides.clone())
    }

    /// Where the elements lie if they are put end to end in the order of their addresses.
    pub(crate) fn packed(&self) -> Self {
        let mut strides = shape::dense_strides(&self.shape, self.fastest_first().into_iter());
        let mut offset = 0;
        for axis in (0..strides.len()).filter(|&axis| self.strides[axis] < 0) {
            offset += (self.shape[axis] - 1) * strides[axis] as usize;
            strides[axis] = -strides[axis];
        }
        Self::valid(offset, self.shape.clone(), strides)
    }

    /// Whether [`Section::packed`] has the last axis fastest, as a flat slice does.
    pub(crate) fn packs_flat(&self) -> bool {
        self.strides.iter().rev().is_sorted() && self.strides.last().is_none_or(|&last| last >= 0)
    }

    /// The loops that move elements between this section and another of its shape.
    pub(crate) fn plan_with(&self, local: &Self) -> Plan {
        Plan::new(self.offset, &self.shape, &self.strides, local.offset, &local.strides)
    }

    /// Cuts the slowest axes, so that no box holds more than `most` elements.
    pub(crate) fn pieces(&self, most: usize) -> Vec<Patch> {
        let (mut cuts, mut room) = (vec![Vec::new(); self.shape.len()], most.max(1));
        for axis in self.fastest_first() {
            let len = self.shape[axis];
            let step = len.div_ceil(len.div_ceil(room).max(1)).max(1);
            cuts[axis].extend((0..len).step_by(step).map(|start| start..len.min(start + step)));
            room /= step;
        }
        shape::combinations(&cuts).map(|ranges| ranges.into_iter().cloned().collect()).collect()
    }
}

impl PartialEq for Section {
    fn eq(&self, other: &Self) -> bool {
        (self.offset, &self.shape, &self.strides) == (other.offset, &other.shape, &other.strides)
    }
}

impl Eq for Section {}

impl std::fmt::Debug for Section {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Section")
            .field("offset", &self.offset)
            .field("shape", &self.shape)
            .field("strides", &self.strides)
            .finish()
    }
}
