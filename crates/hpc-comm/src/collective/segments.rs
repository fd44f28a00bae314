//! The memory that a collective shares with the other ranks of its shm group.

use std::io;
use std::ops::Range;

use super::context::CollectiveCtx;
use super::fold::SETTLED;
use crate::net::shm_allgather::{Shape, ShmAllgather};
use crate::shm::handshake::share;
use crate::shm::segment::Segment;

impl CollectiveCtx<'_> {
    /// The shm allgather of this rank's shm group, `None` if it is alone there. All of the shm
    /// group must call this.
    ///
    /// Its shm buffers hold 256 KiB, or 16 KiB if the memory for that cannot be had. So shm groups
    /// may differ.
    pub async fn shm_allgather(&mut self) -> Option<&mut ShmAllgather> {
        let narrow = self.shm.narrow.as_ref()?;
        if self.shm.wide.is_none() {
            let (index, members) = (narrow.index(), narrow.members());
            let len = Shape::WIDE.bytes_of(0..members).end;
            let segment =
                Box::pin(self.shm_group_segment(len, Shape::WIDE.bytes_of(index..index + 1))).await;
            let segment = self.channel().or_messages(segment).flatten();
            let narrow = self.shm.narrow.as_mut()?;
            if narrow.publish_checked(u64::from(segment.is_some()), &[]).await != 0 {
                let shm_groups = self.comm().shm_groups();
                let ranks = shm_groups.members(shm_groups.part_of(self.comm().rank()));
                self.shm.wide = segment
                    .map(|s| ShmAllgather::new(s, Shape::WIDE, self.comm().channel(), ranks));
            }
        }
        self.shm.wide.as_mut().or(self.shm.narrow.as_mut())
    }

    /// One segment for the whole shm group, which must all call this. Only some may get an error. If
    /// the shm group's first rank does, the others get `None`.
    pub(crate) async fn shm_group_segment(
        &mut self,
        len: usize,
        own: Range<usize>,
    ) -> io::Result<Option<Segment>> {
        let sharing = self.comm().state().host.sharing();
        let Some(shm) = &mut self.shm.narrow else {
            return Segment::private(len).map(Some);
        };
        let is_leader = shm.index() == 0;
        let broadcast = async |address: &[u8]| {
            shm.publish_checked(SETTLED, address).await;
            shm.part(0).to_vec()
        };
        let (segment, _offer) = share(sharing, is_leader, (len, own), broadcast).await;
        // The offer must stand until all have attached.
        shm.publish_checked(SETTLED, &[]).await;
        segment
    }
}
