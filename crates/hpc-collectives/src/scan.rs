//! Prefix reductions by recursive doubling: inside each shm group, and then between the groups.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, ShmAllgather, Signature, collective};
use hpc_comm::internal::ranks::{distances, shm_groups};

use crate::bytes::{bytes_mut, is_one_shm_group};
use crate::error::Result;
use crate::op::Op;
use crate::reduce::method::rides_in_header;
use crate::reduce::signature;
use crate::reduce::vector::{Origin, Reducer, kernel};
use crate::shm_group::one_way_step;
use crate::team::{Team, segment_len};
use crate::transposed;

/// The bytes that are scanned at a time: what a member can publish in one exchange.
const SEGMENT: usize = 256 << 10;

/// Longer operands go in several steps, so that copying and merging overlap.
const LONGEST_IN_HEADER: usize = 8 << 10;
/// Up to this many ranks, each merges the operands of all before it faster than by doubling.
const MOST_FOR_ONE_STEP: usize = 4;
/// Up to this many ranks on several nodes, the header exchange may give each all the short operands.
const MOST_GATHERED: usize = 32;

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
        // Nobody needs the last rank's operand.
        let is_last = comm.rank() + 1 == comm.size();
        let operand = |data: &[u8]| if is_last { 0 } else { data.len() };
        if is_one_shm_group(comm)
            && data.len() <= LONGEST_IN_HEADER
            && rides_in_header(comm, data.len(), reducer)
        {
            let shm = ctx.agree_publishing(call, &data[..operand(data)]).await?;
            finish_from_parts(shm, data, reducer, finish);
            return Ok(());
        }
        let may_gather = comm.size() <= MOST_GATHERED || !shm_groups(comm).is_contiguous();
        if !is_one_shm_group(comm) && may_gather && transposed::rides_in_header(comm, data.len()) {
            let (own, earlier) = (&data[..operand(data)], (comm.rank(), reducer));
            let before = Box::pin(transposed::fold_in_header(ctx, call, own, earlier)).await?;
            finish(data, before.as_deref());
            return Ok(());
        }
        ctx.agree(call).await?;
        let whole_elements = |len: usize| (len / element_len).max(1) * element_len;
        if is_one_shm_group(comm) && comm.size() <= MOST_FOR_ONE_STEP {
            let shm = ctx.shm_allgather().await.expect("the ranks share memory");
            for piece in data.chunks_mut(whole_elements(one_way_step(shm, data.len()))) {
                shm.publish(&piece[..operand(piece)]).await;
                finish_from_parts(shm, piece, reducer, finish);
            }
            return Ok(());
        }
        let uses_doubling =
            shm_groups(comm).is_contiguous() && shm_groups(comm).count() < comm.size();
        for segment in
            data.chunks_mut(whole_elements(if uses_doubling { SEGMENT } else { segment_len(comm) }))
        {
            let before = Box::pin(earlier_ranks(ctx, segment, reducer)).await?;
            finish(segment, before.as_deref());
        }
        Ok(())
    })
}

/// Finishes `data` with the operands that the earlier ranks have just published.
fn finish_from_parts(
    shm: &ShmAllgather,
    data: &mut [u8],
    reducer: Reducer<'_>,
    finish: &Finish<'_>,
) {
    match shm.index() {
        0 => finish(data, None),
        1 => finish(data, Some(shm.part(0))),
        earlier => finish(data, Some(&reducer.fold(earlier, |rank| shm.part(rank)))),
    }
}

/// A run of ranks that ends with this one.
struct Run<'a> {
    own: &'a [u8],
    /// The result of the ranks before this one, if the run has any.
    before: Option<Buffer>,
    reducer: Reducer<'a>,
}

impl Run<'_> {
    fn prepend(&mut self, mut earlier: Buffer) {
        self.before
            .take()
            .inspect(|before| (self.reducer.merge)(&mut earlier, before, Origin::Later));
        self.before = Some(earlier);
    }

    /// The result of the whole run, unless that is this rank's own operand.
    fn total(&self) -> Option<Buffer> {
        let mut total = self.before.clone()?;
        (self.reducer.merge)(&mut total, self.own, Origin::Later);
        Some(total)
    }

    fn extend_over(&mut self, ctx: &CollectiveCtx<'_>, team: Team<'_>) -> Result<()> {
        for distance in team.distances() {
            let later =
                (team.index + distance < team.count).then(|| team.rank_of(team.index + distance));
            let earlier = team.index.checked_sub(distance).map(|index| team.rank_of(index));
            let total = later.and_then(|_| self.total());
            let send = later.map(|later| (later, total.as_deref().unwrap_or(self.own)));
            let mut theirs = earlier.map(|earlier| (earlier, Buffer::with_len(self.own.len())));
            let mut receive = theirs.as_mut().map(|(earlier, theirs)| (*earlier, &mut theirs[..]));
            ctx.transfer("a scan", send.as_slice(), receive.as_mut_slice())?;
            theirs.into_iter().for_each(|(_, theirs)| self.prepend(theirs));
        }
        Ok(())
    }
}

async fn earlier_ranks(
    ctx: &mut CollectiveCtx<'_>,
    own: &[u8],
    reducer: Reducer<'_>,
) -> Result<Option<Buffer>> {
    let comm = ctx.comm();
    let mut ranks = Run { own, before: None, reducer };
    if !shm_groups(comm).is_contiguous() {
        if transposed::suits(ctx, own.len()) {
            return transposed::earlier_ranks(ctx, own, reducer).await;
        }
        return ranks.extend_over(ctx, Team::everyone(comm)).map(|()| ranks.before);
    }
    if let Some(shm) = ctx.shm_allgather().await {
        for distance in distances(shm.members()) {
            match shm.index() + distance < shm.members() {
                true => shm.publish(ranks.total().as_deref().unwrap_or(own)).await,
                false => shm.publish(&[]).await,
            }
            if let Some(earlier) = shm.index().checked_sub(distance) {
                ranks.prepend(Buffer::copy_of(shm.part(earlier)));
            }
        }
    }
    // The run of a shm group's last rank is now the whole group.
    let (team, mut earlier_groups) = (Team::last_of_each_shm_group(comm), None);
    if team.count > 1 && team.includes(comm) {
        let total = ranks.total();
        let mut groups = Run { own: total.as_deref().unwrap_or(own), before: None, reducer };
        groups.extend_over(ctx, team)?;
        earlier_groups = groups.before;
    }
    if team.index > 0 {
        let mut earlier = earlier_groups.unwrap_or_default();
        if let Some(shm) = ctx.shm_allgather().await {
            shm.publish(&earlier).await;
            earlier.assign(shm.part(shm.members() - 1));
        }
        ranks.prepend(earlier);
    }
    Ok(ranks.before)
}
