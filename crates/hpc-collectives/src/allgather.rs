//! Allgather, of equal and of unequal parts.

use std::ops::Range;

use hpc_comm::Comm;
use hpc_comm::internal::{Buffer, Call, Session, cells, collective};
use smallvec::SmallVec;

use crate::bytes::{HEADER_ROOM, Store, agree_on_memory, no_memory};
use crate::cell;
use crate::error::Result;
use crate::exchange::Senders;
use crate::exchange::note::{self, Note};
use crate::team::Team;

/// A part rides in the header if one like it from every rank makes no more than this.
const MOST_IN_HEADER: usize = 128 << 10;

pub(crate) fn allgather(
    comm: &Comm,
    call: &Call,
    own: &[u8],
    into: &mut dyn Store,
) -> Result<Senders> {
    collective(comm, call.name(), async |session| {
        let mut written = Buffer::new();
        if !own.is_empty() {
            let rides = own.len() <= HEADER_ROOM && own.len() * comm.size() <= MOST_IN_HEADER;
            Note::new(comm.rank(), comm.rank(), own, rides).write(&mut written);
        }
        session.fold(call, &mut written, Buffer::extend_from_slice).await?;
        let mut notes: SmallVec<[_; 8]> = note::read(&written).collect();
        notes.sort_unstable_by_key(|note| note.source);
        let senders: Senders = notes.iter().map(|note| (note.source, note.len)).collect();
        let total = notes.iter().fold(0_usize, |total, note| total.saturating_add(note.len));
        if notes.iter().all(|note| note.bytes.is_some()) {
            note::unpack(&notes, into.resize(total), |_, _| {});
        } else {
            Box::pin(long(session, own, &senders, total, into)).await?;
        }
        Ok(senders)
    })
}

async fn long(
    session: &mut Session<'_>,
    own: &[u8],
    senders: &Senders,
    total: usize,
    into: &mut dyn Store,
) -> Result<()> {
    let comm = session.comm();
    let cells = cells(comm);
    // Each cell's parts must lie side by side while they travel.
    let mut staging = None;
    agree_on_memory(session, total as u64, || {
        if !cells.is_contiguous() {
            staging = Some(Buffer::try_with_len(total).ok_or_else(|| no_memory(total))?);
        }
        into.reserve(total)
    })
    .await?;
    let mut places = vec![0..0; comm.size()];
    senders.iter().for_each(|&(rank, len)| places[rank] = 0..len);
    let mut cell_starts = vec![0];
    for cell in 0..cells.count() {
        let mut end = cell_starts[cell];
        for &rank in cells.members(cell) {
            let place = &mut places[rank as usize];
            *place = end..end + place.end;
            end = place.end;
        }
        cell_starts.push(end);
    }
    let mut result = into.resize(total);
    if cells.is_contiguous() {
        return gather_by_cell(session, own, &places, &cell_starts, result).await;
    }
    let mut staging = staging.unwrap_or_else(|| Buffer::with_len(total));
    gather_by_cell(session, own, &places, &cell_starts, &mut staging).await?;
    for place in places {
        let part = result.split_off_mut(..place.len()).expect("the parts make up the total");
        part.copy_from_slice(&staging[place]);
    }
    Ok(())
}

async fn gather_by_cell(
    session: &mut Session<'_>,
    own: &[u8],
    places: &[Range<usize>],
    cell_starts: &[usize],
    into: &mut [u8],
) -> Result<()> {
    let comm = session.comm();
    let leaders = Team::leaders(comm);
    if let Some(board) = session.board().await {
        let members = cells(comm).members(leaders.index).iter();
        let places: Vec<_> = members.map(|&rank| places[rank as usize].clone()).collect();
        cell::allgather(board, own, &places, into).await;
    } else {
        into[places[comm.rank()].clone()].copy_from_slice(own);
    }
    if leaders.includes(comm) {
        disseminate(session, leaders, cell_starts, into)?;
    }
    if let Some(board) = session.board().await {
        cell::broadcast(board, &mut into[..cell_starts[leaders.index]], 0).await;
        cell::broadcast(board, &mut into[cell_starts[leaders.index + 1]..], 0).await;
    }
    Ok(())
}

/// Bruck's allgather: in each step a member doubles the run of blocks that starts with its own.
fn disseminate(
    session: &Session<'_>,
    team: Team<'_>,
    starts: &[usize],
    data: &mut [u8],
) -> Result<()> {
    let Team { index, count, .. } = team;
    for distance in team.distances() {
        let blocks = distance.min(count - distance);
        // A run that passes the last block goes on at the first.
        let run = |first: usize| {
            let end = first + blocks;
            [starts[first]..starts[end.min(count)], 0..starts[end.saturating_sub(count)]]
        };
        let (ahead, behind) = ((index + distance) % count, (index + count - distance) % count);
        let ([a, b], [c, d]) = (run(index), run(ahead));
        let [a, b, c, d] = data.get_disjoint_mut([a, b, c, d]).expect("the runs are apart");
        let (source, dest) = (team.rank_of(ahead), team.rank_of(behind));
        session.transfer("allgather", &[(dest, a), (dest, b)], &mut [(source, c), (source, d)])?;
    }
    Ok(())
}
