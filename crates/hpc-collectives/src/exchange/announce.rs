//! The first step of an exchange: the ranks compare signatures, and each gets its part headers.
//!
//! The part headers travel in one of three ways:
//! - In a single shm group, each rank publishes its own, and the others read theirs in place.
//! - Among a few ranks, the header exchange gives everybody all of them.
//! - Otherwise they go between the shm groups in bundles: straight to their ranks if those are long,
//!   and else by Bruck's all-to-all.

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature};
use smallvec::SmallVec;

use super::part_header::{ENCODED_LEN, PartHeader, PartList};
use super::{bruck, forwarding};
use crate::bytes::{header_room, is_one_shm_group, read_at};
use crate::error::Result;

/// Up to this many ranks, sending all part headers to everybody is cheaper than routing them.
const FEW_RANKS: usize = 4;
/// The longest part that travels inline in a bundle between shm groups.
const LONGEST_BUNDLED: usize = 1024;

/// The bytes that an exchange moves, summed over ranks.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Volume {
    pub all: u64,
    /// The bytes of the parts that are not inline.
    pub long: u64,
    /// Wraps around to zero if the parts that ranks expect are those that are sent.
    pub unexpected: u64,
}

impl Volume {
    fn plus(self, other: Self) -> Self {
        Self {
            all: self.all.saturating_add(other.all),
            long: self.long.saturating_add(other.long),
            unexpected: self.unexpected.wrapping_add(other.unexpected),
        }
    }

    /// Splits what ends with a volume.
    fn split(bytes: &[u8]) -> (&[u8], Self) {
        let (rest, volume) = bytes.split_at(bytes.len() - size_of::<Self>());
        (rest, bytemuck::pod_read_unaligned(volume))
    }
}

pub(super) struct Announced<'a> {
    /// The part headers for this rank from the other ranks, perhaps among those for others.
    pub headers: Buffer,
    /// This rank's parts that are still to be sent.
    pub long: PartList<'a>,
    pub job: Volume,
}

#[inline]
pub(super) async fn announce<'a>(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    parts: &[(usize, &'a [u8])],
    unexpected: u64,
) -> Result<Announced<'a>> {
    let comm = ctx.comm();
    let (rank, size) = (comm.rank(), comm.size());
    let is_one_shm_group = is_one_shm_group(comm);
    let is_bundled = !is_one_shm_group && size > FEW_RANKS;
    let (longest, mut room) = match is_bundled {
        true => (LONGEST_BUNDLED, usize::MAX),
        false => {
            (usize::MAX, header_room(comm).saturating_sub(size * (ENCODED_LEN + size_of::<u32>())))
        }
    };
    let (mut written, mut long) = (Buffer::new(), PartList::new());
    let mut own = Volume { unexpected, ..Volume::default() };
    // The offset of each rank's part header, so that a reader need not parse the others.
    let mut starts = SmallVec::<[u32; 16]>::new();
    if is_one_shm_group {
        written.resize(size_of::<Volume>() + (size + 1) * size_of::<u32>());
    }
    for &(dest, bytes) in parts {
        own.all += bytes.len() as u64;
        if dest == rank {
            continue;
        }
        let is_inline = bytes.len() <= longest.min(room);
        if is_inline {
            room -= bytes.len();
        } else {
            own.long += bytes.len() as u64;
            long.push((dest, bytes));
        }
        if is_one_shm_group {
            starts.resize(dest + 1, written.len() as u32);
        }
        PartHeader::new(rank, dest, bytes, is_inline).write(&mut written);
    }

    let mut headers = Buffer::new();
    let job = if is_one_shm_group {
        starts.resize(size + 1, written.len() as u32);
        let (volume, table) = written.split_at_mut(size_of::<Volume>());
        volume.copy_from_slice(bytemuck::bytes_of(&own));
        table[..size_of_val(&starts[..])].copy_from_slice(bytemuck::cast_slice(&starts));
        let shm = ctx.agree_publishing(call, &written).await?;
        (0..size).filter(|&source| source != rank).fold(own, |job, source| {
            let read = |start: usize, len: usize| shm.parts().slice(source, start..start + len);
            let entry = size_of::<Volume>() + rank * size_of::<u32>();
            let [start, end] = read_at::<[u32; 2]>(read(entry, 2 * size_of::<u32>()), 0);
            headers.extend_from_slice(read(start as usize, (end - start) as usize));
            job.plus(read_at(read(0, size_of::<Volume>()), 0))
        })
    } else if is_bundled {
        let job = Box::pin(fold(ctx, call, &mut Buffer::new(), own)).await?;
        headers = match forwarding::suits(comm, job.all - job.long) {
            true => Box::pin(forwarding::deliver(ctx, written)).await,
            false => Box::pin(bruck::deliver(ctx, written, job.all - job.long)).await,
        };
        job
    } else {
        let job = Box::pin(fold(ctx, call, &mut written, own)).await?;
        headers = written;
        job
    };
    Ok(Announced { headers, long, job })
}

/// A header exchange that concatenates all ranks' part `headers`, and adds up their volumes.
async fn fold(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    headers: &mut Buffer,
    own: Volume,
) -> Result<Volume> {
    headers.push(own);
    let merge = |ours: &mut Buffer, theirs: &[u8]| {
        let (volume, (headers, other)) = (ours.pop::<Volume>(), Volume::split(theirs));
        ours.extend_from_slice(headers);
        ours.push(volume.plus(other));
    };
    ctx.fold(call, headers, merge).await?;
    Ok(headers.pop())
}
