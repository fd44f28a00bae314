//! What the other crates of this workspace build on. It may change in any release.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::ranks::Table;

use crate::error::Result;
pub use crate::factoring::best_grid;
use crate::op::Op;

/// An all-to-all whose header is `call`. The `parts` are `(rank, bytes)`, ascending and not empty.
/// Returns what has arrived, end to end in rank order.
pub fn exchange(comm: &Comm, call: &Signature, parts: &[(usize, &[u8])]) -> Result<Buffer> {
    let mut arrived = Buffer::new();
    crate::exchange::exchange(comm, call, parts, &mut arrived).map(|_| arrived)
}

/// Combines each of `earlier` with its one of `later`, in place.
#[inline(always)]
pub fn combine<T: Pod, O: Op<T>>(op: &O, earlier: &mut [T], later: &[T]) {
    let earlier = bytemuck::cast_slice_mut::<T, O::Unit>(earlier);
    for (earlier, &later) in earlier.iter_mut().zip(bytemuck::cast_slice(later)) {
        *earlier = op.apply(*earlier, later);
    }
}

/// An allgather of equal parts, whose result a large job keeps once in each shm group.
pub fn allgather_shared<T: Pod + Send + Sync>(comm: &Comm, own: &[T]) -> Result<Table<T>> {
    let call = Signature::new("an allgather").same("length", own.len());
    collective(comm, call.name(), async |ctx| {
        let records = ctx.gather_records(&call, own).await?;
        Ok(ctx.share_table(records).await)
    })
}
