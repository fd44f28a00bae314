//! Hooks for what an MPI does natively between nodes, so that its tuning and hardware are used.
#![allow(unsafe_code)]

use std::any::Any;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::base::buffer::Buffer;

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
    pub fn scalar(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            real => real,
        }
    }

    /// Whether its sums are the same in any order.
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

/// An MPI communicator. Its calls block, so they come straight after an agreement of our own.
pub(crate) trait NativeGroup: Any {
    /// Reduces in place, with the same bits on every rank. `data` fits the size limit.
    fn allreduce(&self, data: &mut [u8], element: NativeType, op: NativeOp);

    /// Copies `data`, which fits the size limit, from `root` to every rank.
    fn broadcast(&self, data: &mut [u8], root: usize);

    /// Exposes `memory`, or returns `None` on every rank if this MPI cannot, or would get
    /// accumulates of `element` wrong.
    ///
    /// # Safety
    /// `memory` must be whole pages, and stay valid until the window is freed. Each rank must
    /// expose at least its bytes of `lens`.
    unsafe fn window(
        &self,
        memory: *mut [u8],
        lens: Rc<[usize]>,
        element: Option<NativeType>,
    ) -> Option<Box<dyn NativeWindow>>;
}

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

/// One one-sided call. It must move 1 B to 1 GiB.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct NativeCall<'a> {
    pub target: usize,
    pub offset: usize,
    pub element: NativeType,
    pub layout: NativeLayout<'a>,
    pub action: NativeAction,
}

/// An MPI window, locked for all ranks as long as it lives. Offsets are in bytes, and a call that
/// leaves its target's bytes panics.
pub trait NativeWindow {
    /// Returns once `data` may be reused; it is in place after a flush.
    fn put(&self, target: usize, offset: usize, data: &[u8]);

    /// Returns once `into` is filled.
    fn get(&self, target: usize, offset: usize, into: &mut [u8]);

    /// Starts `call`, in no order with other calls. Returns the ticket for its result.
    fn start(&self, call: &NativeCall<'_>, operand: Buffer) -> u64;

    /// The result of a call, once `target` has been flushed. It is empty if the call has none.
    fn take(&self, target: usize, ticket: u64) -> Option<Buffer>;

    /// Carries out `call`, and returns its result. It waits in MPI, not in the wait loop.
    fn complete(&self, call: &NativeCall<'_>, operand: Buffer) -> Buffer {
        self.sync();
        let ticket = self.start(call, operand);
        self.flush(Some(call.target));
        self.sync();
        self.take(call.target, ticket).expect("the target is flushed")
    }

    /// Whether a fetching accumulate with an operand may have several runs at `target`.
    fn can_fetch_with_gaps(&self, target: usize) -> bool;

    /// Whether MPI itself sends many short runs as one message.
    fn packs_short_runs(&self) -> bool;

    /// Frees the results that nobody has taken.
    fn discard_results(&self);

    /// Completes this rank's operations at `target`, or at all ranks.
    fn flush(&self, target: Option<usize>);

    /// For use inside a poll: like `flush`, but only once a target has shown that it responds.
    fn try_flush(&self, target: Option<usize>) -> bool;

    /// Orders this rank's own loads and stores with MPI's access to the memory.
    fn sync(&self);

    /// Collective and blocking.
    ///
    /// # Safety
    /// No rank may use the window again.
    unsafe fn free(&self);
}
