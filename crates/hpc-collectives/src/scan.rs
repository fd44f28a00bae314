//! Prefix reductions by recursive doubling: inside each shm group, and then between the groups.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature, collective};
use hpc_comm::internal::ranks::shm_groups;

use crate::bytes::bytes_mut;
use crate::error::Result;
use crate::kinds;
use crate::op::Op;
use crate::reduce::vector::{Origin, Reducer, kernel};
use crate::reduce::{rides_in_header, signature};
use crate::team::{Team, distances};

/// The bytes that are scanned at a time: what a member can publish in one exchange.
const SEGMENT: usize = 256 << 10;

/// The scan is exclusive if it has a `first` operand, and inclusive otherwise.
pub(crate) fn scan<T: Pod, O: Op<T>>(
    comm: &Comm,
    data: &mut [T],
    first: Option<T>,
    op: O,
) -> Result<()> {
    let name = if first.is_some() { "exclusive_scan" } else { "inclusive_scan" };
    let (call, kernel) = (signature::<T, O>(name, data.len()), kernel(op));
    let reducer = Reducer::new::<T, O>(&kernel);
    let origin = if first.is_some() { Origin::Later } else { Origin::Earlier };
    scan_bytes(comm, &call, bytes_mut(data), reducer, size_of::<T>(), &|own, before| {
        first.inspect(|&first| bytemuck::cast_slice_mut(own).fill(first));
        before.inspect(|before| kernel(own, before, origin));
    })?;
    O::finish(data);
    Ok(())
}

/// Turns a segment of the caller's data into the result, given that of all earlier ranks.
type Finish<'a> = dyn Fn(&mut [u8], Option<&[u8]>) + 'a;

fn scan_bytes(
    comm: &Comm,
    call: &Signature,
    data: &mut [u8],
    reducer: Reducer<'_>,
    element_len: usize,
    finish: &Finish<'_>,
) -> Result<()> {
    collective(comm, call.name(), async |ctx| {
        let is_one_shm_group = comm.size() > 1 && shm_groups(comm).count() == 1;
        if is_one_shm_group && rides_in_header(comm, data.len(), reducer) {
            let shm = ctx.agree_publishing(call, data).await?;
            let mut earlier = (0..comm.rank()).map(|rank| shm.part(rank));
            let before = earlier.next().map(Buffer::copy_of).map(|mut before| {
                earlier.for_each(|part| (reducer.merge)(&mut before, part, Origin::Later));
                before
            });
            finish(data, before.as_deref());
            return Ok(());
        }
        ctx.agree(call).await?;
        for segment in data.chunks_mut((SEGMENT / element_len).max(1) * element_len) {
            let before = earlier_ranks(ctx, segment, reducer).await;
            finish(segment, before.as_deref());
        }
        Ok(())
    })
}

/// The reduction of a run of ranks that ends with this one, and of the same run without it.
struct Run<'a> {
    total: Buffer,
    before: Option<Buffer>,
    reducer: Reducer<'a>,
}

impl Run<'_> {
    fn prepend(&mut self, earlier: &[u8]) {
        (self.reducer.merge)(&mut self.total, earlier, Origin::Earlier);
        match &mut self.before {
            Some(before) => (self.reducer.merge)(before, earlier, Origin::Earlier),
            None => self.before = Some(Buffer::copy_of(earlier)),
        }
    }

    async fn extend_over(&mut self, ctx: &CollectiveCtx<'_>, team: Team<'_>) {
        let channel = ctx.channel();
        for distance in team.distances() {
            if team.index + distance < team.count {
                let later = team.rank_of(team.index + distance);
                channel.send(later, kinds::PARTIAL_RESULT, self.total.clone());
            }
            if let Some(earlier) = team.index.checked_sub(distance) {
                self.prepend(&channel.receive(team.rank_of(earlier), kinds::PARTIAL_RESULT).await);
            }
            channel.flush().await;
        }
    }
}

async fn earlier_ranks(
    ctx: &mut CollectiveCtx<'_>,
    own: &[u8],
    reducer: Reducer<'_>,
) -> Option<Buffer> {
    let comm = ctx.comm();
    let mut ranks = Run { total: Buffer::copy_of(own), before: None, reducer };
    if !shm_groups(comm).is_contiguous() {
        ranks.extend_over(ctx, Team::everyone(comm)).await;
        return ranks.before;
    }
    if let Some(shm) = ctx.shm_allgather().await {
        for distance in distances(shm.members()) {
            shm.publish(&ranks.total).await;
            if let Some(earlier) = shm.index().checked_sub(distance) {
                ranks.prepend(shm.part(earlier));
            }
        }
    }
    // The last rank of a shm group now holds the shm group's total.
    let team = Team::last_of_each_shm_group(comm);
    let mut earlier_shm_groups = None;
    if team.count > 1 && team.includes(comm) {
        let mut shm_groups = Run { total: ranks.total.clone(), before: None, reducer };
        shm_groups.extend_over(ctx, team).await;
        earlier_shm_groups = shm_groups.before;
    }
    if team.index > 0 {
        let published = earlier_shm_groups.as_deref().unwrap_or_default();
        match ctx.shm_allgather().await {
            Some(shm) => {
                shm.publish(published).await;
                ranks.prepend(shm.part(shm.members() - 1));
            }
            None => ranks.prepend(published),
        }
    }
    ranks.before
}
