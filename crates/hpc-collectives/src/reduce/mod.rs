//! Allreduce, reduce and reduce-scatter.

pub(crate) mod halving;
pub(crate) mod pipeline;
pub(crate) mod vector;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bytemuck::Pod;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature, collective, spawn_collective};
use hpc_comm::internal::progress;
use hpc_comm::internal::ranks::shm_groups;
use hpc_comm::{Comm, ErrorKind, Request};

use self::vector::{Dense, Origin, Reducer, kernel};
use crate::bytes::{Store, bytes, bytes_mut};
use crate::error::{Result, rooted, typed};
use crate::op::Op;
use crate::parts::{check_part_count, check_total};
use crate::team::{Team, segment_len};

/// The longest array that is reduced within the header exchange.
pub(crate) const LONGEST_SHORT: usize = 16 << 10;
/// In the header exchange, each rank reads all operands of its shm group. Past this many bytes, it
/// is faster to divide the work among the members.
const MOST_READ_IN_HEADER: usize = 64 << 10;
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
    if comm.rank() == root {
        return allreduce(comm, &call, data, op);
    }
    let kernel = kernel(op);
    keep_part(comm, &call, bytes(data), Reducer::new::<T, O>(&kernel), &mut |_, _| {})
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
    let place = checked.and_then(|()| {
        let start = counts[..comm.rank()].iter().sum::<usize>() * size_of::<T>();
        let len = counts[comm.rank()] * size_of::<T>();
        Store::reserve(into, len).map(|()| start..start + len)
    });
    let call = signature::<T, O>("reduce_scatter", data.len())
        .same("checksum of the counts", BuildHasherDefault::<DefaultHasher>::new().hash_one(counts))
        .failing_as(kind, place.as_ref().err());
    let (place, kernel) = (place.unwrap_or_default(), kernel(op));
    let keep = &mut |offset: usize, results: &[u8]| {
        let (start, end) = (place.start.max(offset), place.end.min(offset + results.len()));
        if start < end {
            Store::resize(into, place.len())[start - place.start..end - place.start]
                .copy_from_slice(&results[start - offset..end - offset]);
        }
    };
    keep_part(comm, &call, bytes(data), Reducer::new::<T, O>(&kernel), keep)?;
    into.truncate(place.len() / size_of::<T>());
    O::finish(into);
    Ok(())
}

/// Takes the steps of [`in_place`] on copies of `data`, a segment at a time, and hands each result
/// to `keep` with its offset.
fn keep_part(
    comm: &Comm,
    call: &Signature,
    data: &[u8],
    reducer: Reducer<'_>,
    keep: &mut dyn FnMut(usize, &[u8]),
) -> Result<()> {
    collective(comm, call.name(), async |ctx| {
        if rides_in_header(comm, data.len(), reducer) {
            let mut copy = Buffer::copy_of(data);
            in_place(ctx, call, &mut copy, reducer).await?;
            keep(0, &copy);
            return Ok(());
        }
        ctx.agree(call).await?;
        let len = segment_len(comm).next_multiple_of(reducer.unit_len);
        for (index, segment) in data.chunks(len).enumerate() {
            let mut copy = Buffer::copy_of(segment);
            reduce_segment(ctx, &mut Dense { data: &mut copy, reducer }).await?;
            keep(index * len, &copy);
        }
        Ok(())
    })
}

/// Whether reducing inside each shm group first keeps the operands in an order that `reducer`
/// allows.
#[inline]
fn may_group(comm: &Comm, reducer: Reducer<'_>) -> bool {
    reducer.commutes || shm_groups(comm).is_contiguous()
}

#[inline]
pub(crate) fn rides_in_header(comm: &Comm, len: usize, reducer: Reducer<'_>) -> bool {
    len <= LONGEST_SHORT
        && (len <= 1024 || len * comm.size() <= MOST_READ_IN_HEADER * shm_groups(comm).count())
        && may_group(comm, reducer)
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
        ctx.agree(call).await?;
        for data in data.chunks_mut(segment_len(ctx.comm()).next_multiple_of(reducer.unit_len)) {
            reduce_segment(ctx, &mut Dense { data, reducer }).await?;
        }
        Ok(())
    })
    .await
}

async fn reduce_segment(ctx: &mut CollectiveCtx<'_>, dense: &mut Dense<'_>) -> Result<()> {
    let (comm, reducer) = (ctx.comm(), dense.reducer);
    if !may_group(comm, reducer) || reducer.unit_len > pipeline::LONGEST_UNIT {
        return halving::allreduce_dense(ctx, Team::everyone(comm), dense).await;
    }
    by_shm_group(ctx, dense, async |ctx, leaders, dense| {
        if let Some((element, op)) = reducer.native.filter(|_| dense.data.len() >= SHORTEST_NATIVE)
            && ctx.native_allreduce(dense.data, element, op).await
        {
            return Ok(());
        }
        halving::allreduce_dense(ctx, leaders, dense).await
    })
    .await
}

/// Reduces inside each shm group, lets the leaders reduce `between` the groups, and spreads the
/// result.
pub(crate) async fn by_shm_group<V: vector::Vector>(
    ctx: &mut CollectiveCtx<'_>,
    vector: &mut V,
    between: impl AsyncFnOnce(&mut CollectiveCtx<'_>, Team<'_>, &mut V) -> Result<()>,
) -> Result<()> {
    let comm = ctx.comm();
    let leaders = Team::leaders(comm);
    if let Some(shm) = ctx.shm_allgather().await {
        pipeline::reduce(shm, vector, leaders.count == 1 || leaders.includes(comm)).await;
    }
    if leaders.count > 1 {
        if leaders.includes(comm) {
            between(ctx, leaders, vector).await?;
        }
        if let Some(shm) = ctx.shm_allgather().await {
            pipeline::broadcast(shm, vector).await;
        }
    }
    Ok(())
}
