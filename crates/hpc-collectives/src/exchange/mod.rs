//! Personal exchanges: all-to-all, gather and scatter.
//!
//! First every rank gets a note from each rank that has something for it. Short parts come with
//! their notes. Long ones then move straight into the result. Empty pairs cost nothing.

mod announce;
mod long;
pub(crate) mod note;
mod relay;

use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, collective};
use smallvec::SmallVec;

pub(crate) use self::note::Letters;
use self::note::Note;
use crate::bytes::{Store, agree_on_memory};
use crate::error::Result;

/// `(rank, length in bytes)` for each part that is not empty, ascending.
pub(crate) type Senders = SmallVec<[(usize, usize); 8]>;

/// Sends the `letters`, and lays what arrives end to end in rank order.
pub(crate) fn exchange(
    comm: &Comm,
    call: &Signature,
    letters: &[(usize, &[u8])],
    into: &mut dyn Store,
) -> Result<Senders> {
    collective(comm, call.name(), async |ctx| {
        let (rank, announced) = (comm.rank(), announce::announce(ctx, call, letters).await?);
        let own = letters.binary_search_by_key(&rank, |&(dest, _)| dest).ok();
        let own = own.map(|index| Note::new(rank, rank, letters[index].1, true));
        let mut notes: SmallVec<[_; 8]> = note::read(&announced.notes).chain(own).collect();
        notes.sort_unstable_by_key(|note| note.source);
        let total = notes.iter().fold(0_usize, |total, note| total.saturating_add(note.len));
        agree_on_memory(ctx, announced.job.all, || into.reserve(total)).await?;
        let mut missing = SmallVec::<[_; 8]>::new();
        note::unpack(&notes, into.resize(total), |source, place| missing.push((source, place)));
        if announced.job.long > 0 {
            Box::pin(long::deliver(ctx, &announced.long, &mut missing)).await?;
        }
        Ok(notes.iter().map(|note| (note.source, note.len)).collect())
    })
}
