//! Allreduce, reduce and reduce-scatter.

pub(crate) mod halving;
pub(crate) mod method;
mod partial;
pub(crate) mod pipeline;
pub(crate) mod vector;

use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::internal::collective::{
    CollectiveCtx, Signature, checksum, collective, spawn_collective,
};
use hpc_comm::internal::progress;
use hpc_comm::{Comm, ErrorKind, Request};

use self::method::{Method, may_group, rides_in_header};
use self::partial::Blocks;
use self::vector::{Dense, Origin, Reducer, kernel};
use crate::bytes::{Store, bytes, bytes_mut};
use crate::error::{Result, rooted, typed};
use crate::lanes::Lanes;
use crate::op::Op;
use crate::parts::{check_part_count, check_total};
use crate::team::{Team, segment_len};
use crate::transposed;

/// From this many bytes on, MPI's own allreduce does the step between nodes.
const SHORTEST_NATIVE: usize = 64 << 10;

/// The signature of a call that applies an `O` to `len` elements.
#[inline]
pub(crate) fn signature<T, O: Op<T>>(name: &'static str, len: usize) -> Signature {
    typed::<T>(name).same("operation", O::NAME).same("length", len)
}

#[inline]
pub(crate) fn allreduce<T: Pod, O: Op<T>>(
    comm: &Comm,
    call: &Signature,
    data: &mut [T],
    op: O,
) -> Result<()> {
    allreduce_bytes(comm, call, bytes_mut(data), Reducer::new::<T, O>(&kernel(op)))?;
    O::finish(data);
    Ok(())
}

fn allreduce_bytes(
    comm: &Comm,
    call: &Signature,
    data: &mut [u8],
    reducer: Reducer<'_>,
) -> Result<()> {
    collective(comm, call.name(), async |ctx| in_place(ctx, call, data, reducer).await)
}

pub(crate) fn iallreduce<T: Pod, O: Op<T> + 'static>(
    comm: &Comm,
    mut data: Vec<T>,
    op: O,
) -> Result<Request<Vec<T>>> {
    let task = spawn_collective(comm, "iallreduce", async move |ctx| {
        let (call, kernel) = (signature::<T, O>("iallreduce", data.len()), kernel(op));
        in_place(ctx, &call, bytes_mut(&mut data), Reducer::new::<T, O>(&kernel)).await?;
        O::finish(&mut data);
        Ok(data)
    });
    task.map(progress::request)
}

pub(crate) fn reduce<T: Pod, O: Op<T>>(
    comm: &Comm,
    data: &mut [T],
    op: O,
    root: usize,
) -> Result<()> {
    let call = rooted(comm, signature::<T, O>("reduce", data.len()), root);
    partial::reduce(comm, &call, bytes_mut(data), Reducer::new::<T, O>(&kernel(op)), root)?;
    if comm.rank() == root {
        O::finish(data);
    }
    Ok(())
}

pub(crate) fn reduce_scatter<T: Pod, O: Op<T>>(
    comm: &Comm,
    data: &[T],
    counts: &[usize],
    op: O,
    into: &mut Vec<T>,
) -> Result<()> {
    let checked =
        check_part_count(counts.len(), comm.size()).and_then(|()| check_total(counts, data.len()));
    let kind = if checked.is_ok() { ErrorKind::OutOfMemory } else { ErrorKind::InvalidInput };
    let mut end = 0;
    let block = |count: &usize| {
        let start = end;
        end += count * size_of::<T>();
        start..end
    };
    let blocks = checked.and_then(|()| {
        Store::reserve(into, counts[comm.rank()] * size_of::<T>())?;
        Ok(counts.iter().map(block).collect::<Blocks>())
    });
    let call = signature::<T, O>("reduce_scatter", data.len())
        .same("checksum of the counts", checksum(counts))
        .failing_as(kind, blocks.as_ref().err());
    let kernel = kernel(op);
    let operand = (bytes(data), Reducer::new::<T, O>(&kernel));
    partial::reduce_scatter(comm, &call, operand, blocks.as_deref().unwrap_or_default(), into)?;
    O::finish(into);
    Ok(())
}

#[inline]
async fn in_place(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    data: &mut [u8],
    reducer: Reducer<'_>,
) -> Result<()> {
    if rides_in_header(ctx.comm(), data.len(), reducer) {
        let merge = |ours: &mut [u8], theirs: &[u8]| (reducer.merge)(ours, theirs, Origin::Later);
        return ctx.fold_in_place(call, data, merge).await;
    }
    Box::pin(async {
        let comm = ctx.comm();
        if !may_group(comm, reducer) && transposed::rides_in_header(comm, data.len()) {
            let total = transposed::fold_in_header(ctx, call, data, (comm.size(), reducer)).await?;
            data.copy_from_slice(&total.unwrap_or_default());
            return Ok(());
        }
        ctx.agree(call).await?;
        for data in data.chunks_mut(segment_len(comm).next_multiple_of(reducer.unit_len)) {
            reduce_segment(ctx, &mut Dense { data, reducer }).await?;
        }
        Ok(())
    })
    .await
}

async fn reduce_segment(ctx: &mut CollectiveCtx<'_>, dense: &mut Dense<'_>) -> Result<()> {
    let (comm, reducer) = (ctx.comm(), dense.reducer);
    match Method::of(ctx, dense.data.len(), reducer) {
        Method::Messages => {
            return halving::allreduce_dense(ctx, Team::everyone(comm), dense).await;
        }
        Method::Transposed => {
            return Box::pin(transposed::allreduce(ctx, dense.data, reducer)).await;
        }
        Method::ByShmGroup => {}
    }
    by_shm_group(ctx, dense, async |ctx, team, dense, units| {
        let data = &mut dense.data[reducer.bytes_of(units)];
        if let Some((element, op)) = reducer.native.filter(|_| data.len() >= SHORTEST_NATIVE)
            && team
                .as_native(async |team| ctx.native_allreduce(team, data, element, op).await)
                .await
        {
            return Ok(());
        }
        halving::allreduce_dense(ctx, team, &mut Dense { data, reducer }).await
    })
    .await
}

/// Reduces inside each shm group, lets each lane's team reduce its units `between` the groups, and
/// spreads the result.
pub(crate) async fn by_shm_group<V: vector::Vector>(
    ctx: &mut CollectiveCtx<'_>,
    vector: &mut V,
    between: impl AsyncFn(&mut CollectiveCtx<'_>, Team<'_>, &mut V, Range<usize>) -> Result<()>,
) -> Result<()> {
    let (comm, units) = (ctx.comm(), vector.units());
    let lanes = Lanes::for_long_data(comm, units * vector.unit_len());
    let is_one_group = Team::leaders(comm).count == 1;
    if let Some(shm) = ctx.shm_allgather().await {
        let wanted = if is_one_group { 0..units } else { lanes.share(lanes.own(comm), units) };
        pipeline::reduce(shm, vector, wanted).await;
    }
    if is_one_group {
        return Ok(());
    }
    for lane in lanes.own(comm) {
        let team = Team::of_lane(comm, lane, lanes);
        between(ctx, team, vector, lanes.share(lane..lane + 1, units)).await?;
    }
    if let Some(shm) = ctx.shm_allgather().await {
        pipeline::complete(shm, vector, &lanes.shares(shm.members(), units)).await;
    }
    Ok(())
}
