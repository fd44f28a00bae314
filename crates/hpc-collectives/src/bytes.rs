//! Typed data as bytes, so that each algorithm is compiled once.

use bytemuck::Pod;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{CollectiveCtx, Signature};
use hpc_comm::internal::ranks::shm_groups;
use hpc_comm::{Comm, ErrorKind};

use crate::error::Result;

/// The bytes that always fit in a header exchange, less 64 for this crate's own labels.
pub(crate) const HEADER_ROOM: usize = (16 << 10) - 64;
/// Between shm groups, sending this many bytes in the steps of a header exchange takes about as long
/// as the further message that it saves.
const MOST_SENT_IN_HEADER: usize = 56 << 10;
/// Smaller allocations abort on failure, as any other in Rust does. That spares short calls a
/// second header exchange, to agree that all ranks have the memory.
const LARGE_ALLOCATION: u64 = 16 << 20;

/// The bytes that are worth sending along in a header exchange.
#[inline]
pub(crate) fn header_room(comm: &Comm) -> usize {
    match shm_groups(comm).count().next_power_of_two().ilog2() as usize {
        0 => HEADER_ROOM,
        steps => HEADER_ROOM.max(MOST_SENT_IN_HEADER / steps),
    }
}

/// Whether the ranks can read each other's part of a header exchange in place.
#[inline]
pub(crate) fn is_one_shm_group(comm: &Comm) -> bool {
    comm.size() > 1 && shm_groups(comm).count() == 1
}

#[inline]
pub(crate) fn bytes<T: Pod>(data: &[T]) -> &[u8] {
    const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
    bytemuck::cast_slice(data)
}

#[inline]
pub(crate) fn bytes_mut<T: Pod>(data: &mut [T]) -> &mut [u8] {
    const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
    bytemuck::cast_slice_mut(data)
}

/// The element at `index` of an array that need not be aligned.
#[inline(always)]
pub(crate) fn read_at<T: Pod>(array: &[u8], index: usize) -> T {
    bytemuck::pod_read_unaligned(&array[index * size_of::<T>()..][..size_of::<T>()])
}

/// The elements of an array that need not be aligned.
#[inline(always)]
pub(crate) fn read_all<T: Pod>(array: &[u8]) -> impl Iterator<Item = T> {
    array.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// Where a result goes. Lengths are in bytes.
pub(crate) trait Store {
    /// Makes sure that `resize` will find the memory, and keeps the contents.
    fn reserve(&mut self, len: usize) -> Result<(), String>;

    fn resize(&mut self, len: usize) -> &mut [u8];
}

impl<T: Pod> Store for Vec<T> {
    fn reserve(&mut self, len: usize) -> Result<(), String> {
        let more = (len / size_of::<T>()).saturating_sub(self.len());
        self.try_reserve_exact(more).map_err(|_| no_memory(len))
    }

    fn resize(&mut self, len: usize) -> &mut [u8] {
        self.reserve_exact((len / size_of::<T>()).saturating_sub(self.len()));
        self.resize(len / size_of::<T>(), T::zeroed());
        bytes_mut(self)
    }
}

impl Store for Buffer {
    fn reserve(&mut self, len: usize) -> Result<(), String> {
        if len > self.capacity() {
            let mut larger = Buffer::try_with_len(len).ok_or_else(|| no_memory(len))?;
            larger.assign(self);
            *self = larger;
        }
        Ok(())
    }

    fn resize(&mut self, len: usize) -> &mut [u8] {
        Buffer::resize(self, len);
        self
    }
}

/// For calls in which the ranks have agreed on the length.
impl Store for &mut [u8] {
    fn reserve(&mut self, _: usize) -> Result<(), String> {
        Ok(())
    }

    fn resize(&mut self, len: usize) -> &mut [u8] {
        &mut self[..len]
    }
}

pub(crate) fn no_memory(len: usize) -> String {
    format!("there is no memory for {len} bytes")
}

/// Fails on every rank if `allocate` fails on one. All must pass the same `bound` on their needs.
pub(crate) async fn agree_on_memory(
    ctx: &mut CollectiveCtx<'_>,
    bound: u64,
    allocate: impl FnOnce() -> Result<(), String>,
) -> Result<()> {
    if bound < LARGE_ALLOCATION {
        return Ok(());
    }
    let call = Signature::new("allocation").failing_as(ErrorKind::OutOfMemory, allocate().err());
    Box::pin(ctx.agree(&call)).await
}

#[cfg(test)]
mod tests {
    use hpc_comm::Sim;

    use super::*;
    use crate::{allgather, broadcast, exchange};

    /// Rank 1 has no memory.
    struct Scarce(usize);

    impl Store for Scarce {
        fn reserve(&mut self, len: usize) -> Result<(), String> {
            if self.0 == 1 { Err(no_memory(len)) } else { Ok(()) }
        }

        fn resize(&mut self, _: usize) -> &mut [u8] {
            unreachable!("the call has failed")
        }
    }

    #[test]
    fn a_rank_without_memory_fails_the_call_on_all() {
        let job = Sim::new(3).ranks_per_node(2).run(|comm| {
            let (call, into) = (Signature::new("test"), &mut Scarce(comm.rank()));
            let mut data = vec![0; if comm.rank() == 0 { LARGE_ALLOCATION as usize } else { 0 }];
            let part = (comm.rank() == 0).then_some((1, &data[..]));
            let exchanged = exchange::exchange(comm, &call, part.as_slice(), into).err();
            let gathered = allgather::allgather(comm, &call, &data, into).err();
            let len = data.len();
            let into: &mut dyn Store = if comm.rank() == 0 { &mut data } else { into };
            let spread = broadcast::broadcast(comm, call, (into, len), 0).err();
            Ok([exchanged, gathered, spread].map(|error| error.map(|error| error.to_string())))
        });
        let message = "rank 1 failed: there is no memory for 16777216 bytes";
        assert!(job.unwrap().iter().flatten().all(|error| error.as_deref() == Some(message)));
    }

    #[test]
    fn a_vector_that_cannot_grow_keeps_its_contents() {
        let mut data = vec![1_u64, 2];
        assert!(Store::reserve(&mut data, 1 << 60).is_err());
        assert_eq!(data, [1, 2]);
    }
}
