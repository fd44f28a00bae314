//! Hooks for what an MPI does natively between nodes, so that its tuning and hardware are used.

use std::any::Any;

use serde::{Deserialize, Serialize};

/// An element type that MPI knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum NativeType {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    /// A complex number of two `F32`.
    C32,
    C64,
}

impl NativeType {
    /// In the order of their discriminants.
    pub const ALL: [Self; 12] = {
        use NativeType::*;
        [U8, U16, U32, U64, I8, I16, I32, I64, F32, F64, C32, C64]
    };

    /// The type itself, or that of a complex number's parts.
    #[inline]
    pub fn scalar(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            real => real,
        }
    }

    /// Whether its sums are the same in any order.
    #[inline]
    pub fn is_integer(self) -> bool {
        !matches!(self.scalar(), Self::F32 | Self::F64)
    }

    /// The size of one element, in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }
}

/// A reduction that MPI knows. `Replace` and `NoOp` are for windows only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum NativeOp {
    Sum,
    Product,
    Min,
    Max,
    Replace,
    NoOp,
}

/// An MPI communicator. Its calls block and check nothing, so make them only after the ranks have
/// agreed on the call.
pub(crate) trait NativeGroup: Any {
    /// Reduces in place, with the same bits on every rank. `data` fits the size limit.
    fn allreduce(&self, data: &mut [u8], element: NativeType, op: NativeOp);

    /// Copies `data`, which fits the size limit, from `root` to every rank.
    fn broadcast(&self, data: &mut [u8], root: usize);
}

/// Whether windows use this MPI's one-sided calls: by default, under `HPC_RMA=mpi`, or never.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "mpi"), allow(dead_code))]
pub(crate) enum RmaSupport {
    Preferred,
    OnRequest,
    Broken,
}

/// Some of a target's elements, in the order in which they travel. None may occur twice.
#[derive(Debug, Clone, Copy)]
pub enum NativeLayout<'a> {
    /// Runs of this many elements, repeated along `(length, stride in bytes)`, fastest axis first.
    Strided(usize, &'a [(usize, usize)]),
    /// Runs of this many elements at these offsets, in bytes.
    Listed(usize, &'a [usize]),
}

/// What happens to the elements. Operands and results are packed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum NativeAction {
    Put,
    Get,
    Accumulate(NativeOp),
    /// Like `Accumulate`, and the old values are the result. `NoOp` takes no operand.
    Fetch(NativeOp),
    /// The operand is the new integer and then the expected one. The old one is the result.
    CompareSwap,
}

/// A one-sided call on the elements that `layout` names, counted from the byte `offset` of
/// `target`. It must move 1 B to 1 GiB.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct NativeCall<'a> {
    pub target: usize,
    pub offset: usize,
    pub element: NativeType,
    pub layout: NativeLayout<'a>,
    pub action: NativeAction,
}

impl NativeCall<'_> {
    /// The number of elements.
    pub(crate) fn count(&self) -> usize {
        match self.layout {
            NativeLayout::Strided(run, axes) => {
                axes.iter().fold(run, |count, axis| count.saturating_mul(axis.0))
            }
            NativeLayout::Listed(run, offsets) => run.saturating_mul(offsets.len()),
        }
    }

    /// The bytes from `offset` to the end of the last element.
    pub(crate) fn reach(&self) -> usize {
        let (run, last) = match self.layout {
            NativeLayout::Strided(run, axes) => {
                let reaches = axes.iter().map(|&(len, stride)| (len - 1).saturating_mul(stride));
                (run, reaches.fold(0, usize::saturating_add))
            }
            NativeLayout::Listed(run, offsets) => (run, offsets.iter().copied().max().unwrap_or(0)),
        };
        last.saturating_add(run.saturating_mul(self.element.size()))
    }
}
