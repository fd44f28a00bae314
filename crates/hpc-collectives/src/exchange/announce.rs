//! The header of a personal exchange, and the three ways in which its notes travel.

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature};
use hpc_comm::internal::ranks::shm_groups;
use smallvec::SmallVec;

use super::note::{self, HEAD_LEN, Letters, Note};
use super::relay;
use crate::bytes::{HEADER_ROOM, read_at};
use crate::error::Result;

/// Up to this many ranks, everybody may as well get everybody's notes with the header.
const FEW_RANKS: usize = 4;
/// The longest part that is combined with others on its way between nodes.
const LONGEST_RELAYED: usize = 1024;

/// Bytes, summed over ranks.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Volume {
    pub all: u64,
    /// Those that do not come with their notes.
    pub long: u64,
}

impl Volume {
    fn plus(self, other: Self) -> Self {
        Self { all: self.all.saturating_add(other.all), long: self.long.saturating_add(other.long) }
    }

    /// Splits what ends with a volume.
    fn split(bytes: &[u8]) -> (&[u8], Self) {
        let (rest, volume) = bytes.split_at(bytes.len() - size_of::<Self>());
        (rest, bytemuck::pod_read_unaligned(volume))
    }
}

pub(super) struct Announced<'a> {
    /// The notes for this rank, from the other ranks.
    pub notes: Buffer,
    /// This rank's letters that are still to be sent.
    pub long: Letters<'a>,
    pub job: Volume,
}

#[inline]
pub(super) async fn announce<'a>(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    letters: &[(usize, &'a [u8])],
) -> Result<Announced<'a>> {
    let comm = ctx.comm();
    let (rank, size) = (comm.rank(), comm.size());
    let is_one_shm_group = size > 1 && shm_groups(comm).count() == 1;
    let is_relayed = !is_one_shm_group && size > FEW_RANKS;
    let (longest, mut room) = match is_relayed {
        true => (LONGEST_RELAYED, usize::MAX),
        false => (usize::MAX, HEADER_ROOM.saturating_sub(size * (HEAD_LEN + size_of::<u32>()))),
    };
    let (mut written, mut long, mut own) = (Buffer::new(), Letters::new(), Volume::default());
    // Where the note for each rank starts, so that it is found without reading the others. This and
    // the volume come first, where they arrive with the header's cache line.
    let mut starts = SmallVec::<[u32; 16]>::new();
    if is_one_shm_group {
        written.resize(size_of::<Volume>() + (size + 1) * size_of::<u32>());
    }
    for &(dest, bytes) in letters {
        own.all += bytes.len() as u64;
        if dest == rank {
            continue;
        }
        let carries = bytes.len() <= longest.min(room);
        if carries {
            room -= bytes.len();
        } else {
            own.long += bytes.len() as u64;
            long.push((dest, bytes));
        }
        if is_one_shm_group {
            starts.resize(dest + 1, written.len() as u32);
        }
        Note::new(rank, dest, bytes, carries).write(&mut written);
    }

    let mut notes = Buffer::new();
    let job = if is_one_shm_group {
        starts.resize(size + 1, written.len() as u32);
        let (volume, table) = written.split_at_mut(size_of::<Volume>());
        volume.copy_from_slice(bytemuck::bytes_of(&own));
        table[..size_of_val(&starts[..])].copy_from_slice(bytemuck::cast_slice(&starts));
        let shm = ctx.agree_publishing(call, &written).await?;
        (0..size).filter(|&source| source != rank).fold(own, |job, source| {
            let theirs = shm.part(source);
            let (volume, starts) = (read_at(theirs, 0), &theirs[size_of::<Volume>()..]);
            let [start, end] = [rank, rank + 1].map(|dest| read_at::<u32>(starts, dest) as usize);
            notes.extend_from_slice(&theirs[start..end]);
            job.plus(volume)
        })
    } else if is_relayed {
        let job = Box::pin(fold(ctx, call, &mut Buffer::new(), own)).await?;
        notes = Box::pin(relay::relay(ctx, written)).await;
        job
    } else {
        let job = Box::pin(fold(ctx, call, &mut written, own)).await?;
        note::read(&written)
            .filter(|note| note.dest == rank)
            .for_each(|note| note.write(&mut notes));
        job
    };
    Ok(Announced { notes, long, job })
}

/// A header exchange that joins all ranks' `notes`, and adds up their volumes.
async fn fold(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    notes: &mut Buffer,
    own: Volume,
) -> Result<Volume> {
    notes.push(own);
    let merge = |ours: &mut Buffer, theirs: &[u8]| {
        let (volume, (notes, other)) = (ours.pop::<Volume>(), Volume::split(theirs));
        ours.extend_from_slice(notes);
        ours.push(volume.plus(other));
    };
    ctx.fold(call, notes, merge).await?;
    Ok(notes.pop())
}
