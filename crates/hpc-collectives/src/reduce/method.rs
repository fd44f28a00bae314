//! The choice among the ways to reduce.

use hpc_comm::Comm;
use hpc_comm::internal::collective::CollectiveCtx;
use hpc_comm::internal::ranks::shm_groups;

use super::pipeline::LONGEST_UNIT;
use super::vector::Reducer;
use crate::bytes::header_room;
use crate::transposed;

/// An array of up to this many bytes can always be reduced within the header exchange.
pub(crate) const LONGEST_SHORT: usize = 16 << 10;
/// In the header exchange, each rank reads all operands of its shm group. Past this many bytes, it
/// is faster to divide the work among the members.
const MOST_READ_IN_HEADER: usize = 64 << 10;

/// Whether reducing inside each shm group first keeps the operands in an order that `reducer`
/// allows.
#[inline]
pub(super) fn may_group(comm: &Comm, reducer: Reducer<'_>) -> bool {
    reducer.commutes || shm_groups(comm).is_contiguous()
}

#[inline]
pub(crate) fn rides_in_header(comm: &Comm, len: usize, reducer: Reducer<'_>) -> bool {
    let is_little_to_read = || len * comm.size() <= MOST_READ_IN_HEADER * shm_groups(comm).count();
    (len <= 1024 || (len <= LONGEST_SHORT.max(header_room(comm)) && is_little_to_read()))
        && may_group(comm, reducer)
}

/// How an array is reduced after the header exchange.
#[derive(PartialEq, Eq)]
pub(super) enum Method {
    /// Inside each shm group first, and then among one rank of each.
    ByShmGroup,
    /// See [`transposed`].
    Transposed,
    /// Among all ranks.
    Messages,
}

impl Method {
    pub fn of(ctx: &CollectiveCtx<'_>, len: usize, reducer: Reducer<'_>) -> Self {
        match reducer.unit_len <= LONGEST_UNIT {
            true if may_group(ctx.comm(), reducer) => Self::ByShmGroup,
            true if transposed::suits(ctx, len) => Self::Transposed,
            _ => Self::Messages,
        }
    }
}
