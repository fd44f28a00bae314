//! The memory that a collective shares with the other ranks of its shm group.

use std::io;
use std::ops::Range;

use super::context::CollectiveCtx;
use crate::net::shm_allgather::{SETTLED, ShmAllgather};
use crate::shm::allgather::{STAGING_LEN, Width};
use crate::shm::handshake::share;
use crate::shm::segment::Segment;

impl CollectiveCtx<'_> {
    /// The shm allgather of this rank's shm group, `None` if it is alone there. All of the shm
    /// group must call this.
    ///
    /// It has wide buffers of 256 KiB for the rest of the call, or keeps those of 16 KiB if the memory
    /// cannot be had. So shm groups may differ.
    #[inline]
    pub async fn shm_allgather(&mut self) -> Option<&mut ShmAllgather> {
        let member = &self.shm.as_ref()?.member;
        let width = if self.is_blocking() && member.staging.is_some() {
            self.assert_outermost();
            Width::Staged
        } else if member.own_wide.is_some() || Box::pin(self.make_wide_buffers()).await.is_some() {
            Width::OwnWide
        } else {
            Width::Narrow
        };
        let shm = self.shm.as_deref_mut()?;
        shm.member.width = width;
        Some(shm)
    }

    /// A non-blocking call cannot use the staging areas, since it runs during other calls.
    async fn make_wide_buffers(&mut self) -> Option<()> {
        let shm = self.shm.as_ref()?;
        let (len, start) = (shm.members() * STAGING_LEN, shm.index() * STAGING_LEN);
        let segment = self.shm_group_segment(len, start..start + STAGING_LEN).await;
        let (segment, shm) = (self.channel().or_messages(segment).flatten(), self.shm.as_mut()?);
        let have_all = shm.publish_checked(u64::from(segment.is_some()), &[]).await != 0;
        have_all.then(|| shm.member.own_wide = segment)
    }

    /// One segment for the whole shm group, which must all call this. Only some may get an error. If
    /// the shm group's first rank does, the others get `None`.
    pub(crate) async fn shm_group_segment(
        &mut self,
        len: usize,
        own: Range<usize>,
    ) -> io::Result<Option<Segment>> {
        let sharing = self.comm().state().host.sharing();
        let Some(shm) = &mut self.shm else {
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
