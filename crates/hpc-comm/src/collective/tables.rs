//! Tables with an entry for each rank, which a large job keeps once on each node.

use std::sync::Arc;

use bytemuck::Pod;

use super::context::CollectiveCtx;
use super::signature::Signature;
use crate::base::buffer::Buffer;
use crate::base::error::Result;
use crate::base::table::Table;
use crate::comm::handle::Comm;
use crate::net::shm_allgather::ShmAllgather;

/// In a job of this many ranks, a table of its own costs a rank less than the steps to share one.
const MOST_RANKS_WITH_OWN_TABLES: usize = 64;
/// A copy of this many bytes is cheaper than a segment.
const LONGEST_COPIED: usize = 2 << 10;

/// Whether only the leaders of the shm groups work out tables. The same on all ranks.
#[inline]
pub fn shares_tables(comm: &Comm) -> bool {
    comm.size() > MOST_RANKS_WITH_OWN_TABLES
}

impl CollectiveCtx<'_> {
    /// A header exchange that returns all ranks' records, end to end in rank order, on the ranks that
    /// work out tables. `call` must fix the number of each rank's.
    pub async fn gather_records<R: Pod>(
        &mut self,
        call: &Signature,
        own: &[R],
    ) -> Result<Option<Vec<R>>> {
        let (comm, is_for_all, mut all) = (self.comm(), !shares_tables(self.comm()), Buffer::new());
        all.push(comm.rank() as u32);
        all.extend_from_slice(bytemuck::cast_slice(own));
        let merge = &mut Buffer::extend_from_slice;
        if !self.exchange_among(call.fingerprint(), &mut all, merge, is_for_all).await {
            return Err(self.error_of(call).await);
        }
        let is_leader = self.shm.as_ref().is_none_or(|shm| shm.index() == 0);
        Ok((is_for_all || is_leader).then(|| {
            let (mut records, len) = (vec![R::zeroed(); own.len() * comm.size()], size_of_val(own));
            for (rank, bytes) in all.chunks_exact(4 + len).map(|each| each.split_at(4)) {
                let rank = bytemuck::pod_read_unaligned::<u32>(rank) as usize;
                bytemuck::cast_slice_mut(&mut records)[rank * len..][..len].copy_from_slice(bytes);
            }
            records
        }))
    }

    /// Gives this rank the table that it has worked out, or else that of its leader. All ranks must
    /// call this, and those that work out tables must pass one.
    pub async fn share_table<T: Pod + Send + Sync>(&mut self, made: Option<Vec<T>>) -> Table<T> {
        if !shares_tables(self.comm()) || self.shm.is_none() {
            return made.expect("this rank works out its own tables").into();
        }
        let bytes: &[u8] = bytemuck::cast_slice(made.as_deref().unwrap_or_default());
        let mut head = Buffer::copy_of(if bytes.len() <= LONGEST_COPIED { bytes } else { &[] });
        head.push(bytes.len());
        self.own_shm().spread(&mut head).await;
        let len: usize = head.pop();
        if len > LONGEST_COPIED {
            if let Some(table) = Box::pin(self.try_share_segment(bytes, len)).await {
                return table;
            }
            head.assign(bytes);
            self.own_shm().spread(&mut head).await;
        }
        bytemuck::pod_collect_to_vec(&head).into()
    }

    /// `bytes` are the leader's `len` bytes, and empty elsewhere.
    #[allow(unsafe_code)]
    async fn try_share_segment<T: Pod>(&mut self, bytes: &[u8], len: usize) -> Option<Table<T>> {
        let segment = self.shm_group_segment(len, 0..bytes.len()).await;
        let segment = self.channel().or_messages(segment).flatten();
        if let Some(segment) = &segment {
            // SAFETY: the segment is new, and the others read it only after the step below.
            unsafe { &mut *segment.bytes(0, bytes.len()) }.copy_from_slice(bytes);
        }
        let have_all = self.own_shm().publish_checked(u64::from(segment.is_some()), &[]).await != 0;
        let segment = segment.filter(|_| have_all)?;
        // SAFETY: the leader has written the bytes, and nobody writes them again.
        Some(unsafe { Table::over(segment.bytes(0, len), Arc::new(segment)) })
    }

    fn own_shm(&mut self) -> &mut ShmAllgather {
        self.shm.as_mut().expect("the shm group has several ranks")
    }
}
