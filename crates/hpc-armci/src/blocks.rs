//! Equal blocks of bytes at regular distances, which is one side of a strided call.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use bytemuck::Pod;
use hpc_strided::Section;
use hpc_strided::internal::overlaps_itself;
use hpc_strided::ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};
use smallvec::SmallVec;

use crate::arguments::{count, slice};
use crate::error::{Result, ensure};

/// Far more than any array has. A larger number is more likely a wrong argument.
const MOST_LEVELS: usize = 32;

type PerLevel<T> = SmallVec<[T; 4]>;

/// How many blocks there are. Both sides of a call have the same.
pub struct Counts<'a> {
    /// The bytes of one block.
    run: usize,
    repeats: &'a [c_int],
    /// The bytes of all blocks.
    pub total: usize,
}

impl<'a> Counts<'a> {
    #[inline]
    pub fn one_block(bytes: c_int) -> Result<Self> {
        count("number of bytes", bytes).map(|run| Self { run, repeats: &[], total: run })
    }

    /// # Safety
    /// `counts` must be NULL or point to `levels + 1` values.
    #[inline(always)]
    pub unsafe fn new(counts: *const c_int, levels: c_int) -> Result<Self> {
        let levels = count("number of stride levels", levels)?;
        ensure!(levels <= MOST_LEVELS, "{levels} stride levels are more than {MOST_LEVELS}");
        // SAFETY: the caller vouches for the array.
        let counts = unsafe { slice("counts", counts, levels + 1)? };
        let mut total = 1_usize;
        for &value in counts {
            total = total.saturating_mul(count("count", value)?);
        }
        ensure!(total <= isize::MAX as usize, "the counts {counts:?} are too large");
        Ok(Self { run: counts[0] as usize, repeats: &counts[1..], total })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Level {
    count: usize,
    stride: usize,
}

/// It only describes memory, which may be another process's. There is at least one byte.
#[derive(Clone)]
pub struct Blocks {
    pub start: *mut u8,
    run: usize,
    /// Fastest first, and without those that have one block.
    levels: PerLevel<Level>,
    pub total: usize,
    /// The distance from the start to the end of the last block.
    pub span: usize,
}

impl Blocks {
    #[inline(always)]
    pub fn unset() -> Self {
        Self { start: std::ptr::null_mut(), run: 0, levels: PerLevel::new(), total: 0, span: 0 }
    }

    /// # Safety
    /// `strides` must be NULL or point to a value for each level of `counts`.
    #[inline(always)]
    pub unsafe fn new(start: *mut c_void, strides: *const c_int, counts: &Counts) -> Result<Self> {
        let mut blocks = Self::unset();
        // SAFETY: the caller vouches for the array.
        unsafe { blocks.set(start, strides, counts) }.map(|()| blocks)
    }

    /// Like [`Blocks::new`], on [`Blocks::unset`]. To move the result takes longer than a small put.
    #[inline(always)]
    pub unsafe fn set(
        &mut self,
        start: *mut c_void,
        strides: *const c_int,
        counts: &Counts,
    ) -> Result {
        let Counts { run, repeats, total } = *counts;
        ensure!(!start.is_null(), "an address is NULL");
        (self.start, self.run, self.total, self.span) = (start.cast(), run, total, run);
        if total > run {
            // SAFETY: the caller vouches for the array.
            self.repeat(repeats, unsafe { slice("strides", strides, repeats.len())? })?;
        }
        Ok(())
    }

    fn repeat(&mut self, repeats: &[c_int], strides: &[c_int]) -> Result {
        for (&repeat, &stride) in repeats.iter().zip(strides).filter(|(repeat, _)| **repeat > 1) {
            let level = Level { count: repeat as usize, stride: count("stride", stride)? };
            self.span = self.span.saturating_add((level.count - 1).saturating_mul(level.stride));
            self.levels.push(level);
        }
        ensure!(self.span <= isize::MAX as usize, "the strides {strides:?} are too large");
        Ok(())
    }

    /// Whether the blocks lie end to end, in their order.
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.span == self.total && self.is_nested()
    }

    #[inline]
    pub fn is_one_block(&self) -> bool {
        self.levels.is_empty()
    }

    /// Whether the spans meet, if both are in this process.
    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.start.addr(), other.start.addr());
        ours.wrapping_sub(theirs) < other.span || theirs.wrapping_sub(ours) < self.span
    }

    /// Whether the blocks are whole, aligned elements of one array of `T`.
    #[inline]
    pub fn is_array_of<T>(&self) -> bool {
        let lengths = self.levels.iter().fold(self.run, |bits, level| bits | level.stride);
        self.start.cast::<T>().is_aligned() && lengths.is_multiple_of(size_of::<T>())
    }

    /// Whether each level steps past all that the faster ones reach, as in any array.
    #[inline]
    pub fn is_nested(&self) -> bool {
        let reach_if_nested = |reach: usize, level: &Level| {
            (level.stride >= reach).then(|| reach + (level.count - 1) * level.stride)
        };
        self.levels.iter().try_fold(self.run, reach_if_nested).is_some()
    }

    /// Checks that no two blocks share a byte, as a destination needs.
    #[inline]
    pub fn check_apart(&self) -> Result {
        ensure!(
            self.is_nested() || !overlaps_itself(&self.section::<u8>()?),
            "the destination's strides make its blocks overlap"
        );
        Ok(())
    }

    /// The same blocks from the start of a window.
    fn section<T>(&self) -> Result<Section> {
        let (mut counts, mut strides) = (PerLevel::new(), PerLevel::new());
        counts.push(self.run);
        for level in &self.levels {
            counts.push(level.count);
            strides.push(level.stride as isize);
        }
        Ok(Section::from_armci::<T>(0, &counts, &strides)?)
    }

    #[inline]
    fn shape<T>(&self) -> StrideShape<IxDyn> {
        let (mut shape, mut strides) = (PerLevel::new(), PerLevel::new());
        for level in self.levels.iter().rev() {
            shape.push(level.count);
            strides.push(level.stride / size_of::<T>());
        }
        shape.push(self.run / size_of::<T>());
        strides.push(1);
        IxDyn(&shape).strides(IxDyn(&strides))
    }

    /// # Safety
    /// The blocks must be [an array](Self::is_array_of) that stays readable for `'a`.
    #[inline]
    pub unsafe fn view<'a, T>(&self) -> ArrayViewD<'a, T> {
        // SAFETY: no stride is negative, the span fits an `isize`, and the caller vouches for the rest.
        unsafe { ArrayViewD::from_shape_ptr(self.shape::<T>(), self.start.cast()) }
    }

    /// # Safety
    /// The blocks must be [nested](Self::is_nested) and writable, and otherwise unused for `'a`.
    #[inline]
    pub unsafe fn view_mut<'a>(&self) -> ArrayViewMutD<'a, u8> {
        // SAFETY: as in `view`.
        unsafe { ArrayViewMutD::from_shape_ptr(self.shape::<u8>(), self.start) }
    }

    /// Calls `copy` with the address of each block, and its offset if all lie end to end.
    fn for_each_block(&self, mut copy: impl FnMut(*mut u8, usize)) {
        fn walk(levels: &[Level], start: *mut u8, visit: &mut impl FnMut(*mut u8)) {
            let Some((slowest, rest)) = levels.split_last() else { return visit(start) };
            for index in 0..slowest.count {
                walk(rest, start.wrapping_add(index * slowest.stride), visit);
            }
        }
        let mut offset = 0;
        walk(&self.levels, self.start, &mut |block| {
            copy(block, offset);
            offset += self.run;
        });
    }

    /// # Safety
    /// The blocks must be readable, and `packed` must have room for all of them.
    pub unsafe fn pack_into(&self, packed: *mut u8) {
        // SAFETY: the caller vouches for both sides.
        self.for_each_block(|block, at| unsafe { block.copy_to(packed.add(at), self.run) });
    }

    /// # Safety
    /// The blocks must be writable, and `packed` must hold the bytes of all of them.
    pub unsafe fn unpack(&self, packed: *const u8) {
        // SAFETY: the caller vouches for both sides.
        self.for_each_block(|block, at| unsafe { block.copy_from(packed.add(at), self.run) });
    }

    /// # Safety
    /// The blocks must be readable.
    pub unsafe fn packed<T: Pod>(&self) -> Vec<T> {
        let mut packed = vec![T::zeroed(); self.total.div_ceil(size_of::<T>())];
        // SAFETY: there is room for all bytes, and the caller vouches for the blocks.
        unsafe { self.pack_into(packed.as_mut_ptr().cast()) };
        packed
    }

    /// # Safety
    /// These blocks must be readable, and those of `destination` writable and of the same counts.
    pub unsafe fn copy_to(&self, destination: &Self) {
        // SAFETY: the caller vouches for both sides, and each way allows them to overlap.
        unsafe {
            match self.is_one_block() {
                true => self.pack_into(destination.start),
                false => destination.unpack(self.packed::<u8>().as_ptr()),
            }
        }
    }
}

/// The last section that was asked for. Programs move many patches of one shape, and for a small one
/// making the section takes as long as the copy.
#[derive(Default)]
pub struct LastSection(Option<(usize, Blocks, Rc<Section>)>);

impl LastSection {
    /// `blocks` as elements of the type `T`, from the start of a window.
    #[inline]
    pub fn of<T>(&mut self, blocks: &Blocks) -> Result<Rc<Section>> {
        if let Some((size, last, section)) = &self.0
            && (*size, last.run, &last.levels) == (size_of::<T>(), blocks.run, &blocks.levels)
        {
            return Ok(Rc::clone(section));
        }
        let section = Rc::new(blocks.section::<T>()?);
        self.0 = Some((size_of::<T>(), blocks.clone(), Rc::clone(&section)));
        Ok(section)
    }
}
