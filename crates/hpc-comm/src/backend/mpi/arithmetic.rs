//! Whether MPI computes with integers as Rust does.
//!
//! MPICH 4 compares unsigned ones as if they had a sign. Open MPI's vector code saturates sums of
//! 8 and 16 bits, on the processors where it is used. Its `rdma` component takes the minimum or
//! maximum of a single element with a signed atomic, which no local test can show.

use super::ffi::{self, call, int};
use crate::base::buffer::Buffer;
use crate::transport::native::{NativeOp, NativeType};

/// Enough for the widest vector code.
const LEN: usize = 256;

/// Tries `op` on values that show those faults.
pub(super) fn is_right(element: NativeType, op: NativeOp) -> bool {
    use NativeType::*;
    let (size, ones) = (element.size(), u64::MAX);
    let signed_max = ones >> (65 - 8 * size);
    let (left, right, expected) = match (element, op) {
        (U32 | U64, _) if ffi::library().starts_with("Open MPI") => return false,
        (U8 | U16 | U32 | U64, NativeOp::Min) => (ones, 1, 1),
        (U8 | U16 | U32 | U64, NativeOp::Max) => (ones, 1, ones),
        (U8 | U16 | U32 | U64, NativeOp::Sum) => (ones, 2, 1),
        (I8 | I16 | I32 | I64, NativeOp::Sum) => (signed_max, 1, signed_max + 1),
        _ => return true,
    };
    let filled = |value: u64| {
        let low = if cfg!(target_endian = "little") { 0 } else { 8 - size };
        Buffer::copy_of(&value.to_ne_bytes()[low..low + size].repeat(LEN))
    };
    let (left, mut right) = (filled(left), filled(right));
    let (from, into) = (left.as_ptr().cast(), right.as_mut_ptr().cast());
    // SAFETY: both buffers hold `LEN` aligned elements.
    unsafe {
        call!(MPI_Reduce_local(from, into, int(LEN), ffi::datatype(element), ffi::operation(op)))
    };
    *right == *filled(expected)
}
