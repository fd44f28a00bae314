//! Prefix reductions, by doubling distances: inside each cell, and then between the cells.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::{Buffer, Call, Session, cells, collective};

use crate::bytes::bytes_mut;
use crate::error::Result;
use crate::kinds;
use crate::op::Op;
use crate::reduce::vector::{Origin, Reducer, kernel};
use crate::reduce::{header, rides_in_header};
use crate::team::{Team, distances};

/// What a board shows in one exchange.
const SEGMENT: usize = 256 << 10;

pub(crate) fn inclusive<T: Pod, O: Op<T>>(comm: &Comm, data: &mut [T], op: O) -> Result<()> {
    let (call, kernel) = (header::<T, O>("inclusive_scan", data.len()), kernel(op));
    let reducer = Reducer::new::<T, O>(&kernel);
    scan(comm, &call, bytes_mut(data), reducer, size_of::<T>(), &|own, before| {
        before.inspect(|before| kernel(own, before, Origin::Earlier));
    })?;
    O::finish(data);
    Ok(())
}

pub(crate) fn exclusive<T: Pod, O: Op<T>>(
    comm: &Comm,
    data: &mut [T],
    first: T,
    op: O,
) -> Result<()> {
    let (call, kernel) = (header::<T, O>("exclusive_scan", data.len()), kernel(op));
    let reducer = Reducer::new::<T, O>(&kernel);
    scan(comm, &call, bytes_mut(data), reducer, size_of::<T>(), &|own, before| {
        bytemuck::cast_slice_mut(own).fill(first);
        before.inspect(|before| kernel(own, before, Origin::Later));
    })?;
    O::finish(data);
    Ok(())
}

/// Turns a segment of the caller's data into the result, given that of all earlier ranks.
type Finish<'a> = dyn Fn(&mut [u8], Option<&[u8]>) + 'a;

fn scan(
    comm: &Comm,
    call: &Call,
    data: &mut [u8],
    reducer: Reducer<'_>,
    element_len: usize,
    finish: &Finish<'_>,
) -> Result<()> {
    collective(comm, call.name(), async |session| {
        let is_one_cell = comm.size() > 1 && cells(comm).count() == 1;
        if is_one_cell && rides_in_header(comm, data.len(), reducer) {
            let board = session.agree_showing(call, data).await?;
            let mut earlier = (0..comm.rank()).map(|rank| board.part(rank));
            let before = earlier.next().map(Buffer::copy_of).map(|mut before| {
                earlier.for_each(|part| (reducer.merge)(&mut before, part, Origin::Later));
                before
            });
            finish(data, before.as_deref());
            return Ok(());
        }
        session.agree(call).await?;
        for segment in data.chunks_mut((SEGMENT / element_len).max(1) * element_len) {
            let before = earlier_ranks(session, segment, reducer).await;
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

    async fn extend_over(&mut self, session: &Session<'_>, team: Team<'_>) {
        let channel = session.channel();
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
    session: &mut Session<'_>,
    own: &[u8],
    reducer: Reducer<'_>,
) -> Option<Buffer> {
    let comm = session.comm();
    let mut ranks = Run { total: Buffer::copy_of(own), before: None, reducer };
    if !cells(comm).is_contiguous() {
        ranks.extend_over(session, Team::everyone(comm)).await;
        return ranks.before;
    }
    if let Some(board) = session.board().await {
        for distance in distances(board.members()) {
            board.show(&ranks.total).await;
            if let Some(earlier) = board.index().checked_sub(distance) {
                ranks.prepend(board.part(earlier));
            }
        }
    }
    // The last rank of a cell now holds the cell's total.
    let team = Team::last_of_each_cell(comm);
    let mut earlier_cells = None;
    if team.count > 1 && team.includes(comm) {
        let mut cells = Run { total: ranks.total.clone(), before: None, reducer };
        cells.extend_over(session, team).await;
        earlier_cells = cells.before;
    }
    if team.index > 0 {
        let shown = earlier_cells.as_deref().unwrap_or_default();
        match session.board().await {
            Some(board) => {
                board.show(shown).await;
                ranks.prepend(board.part(board.members() - 1));
            }
            None => ranks.prepend(shown),
        }
    }
    ranks.before
}
