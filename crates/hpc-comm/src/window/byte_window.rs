//! The making of a window, and its bytes between epochs.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::epoch::Epoch;
use super::exposure::{self, expose};
use super::memory::Memory;
use super::requests::Requests;
use super::server::{Handler, Server};
use super::shared::{Shared, key_of};
use crate::base::buffer::Buffer;
use crate::base::error::Result;
use crate::base::group::Partition;
use crate::base::lengths::Lengths;
use crate::base::settings::RmaRoute;
use crate::collective::context::{CollectiveCtx, collective};
use crate::collective::signature::Signature;
use crate::comm::handle::Comm;
use crate::shm::segment::{Segment, check_room};
use crate::shm::spares::Shape;
use crate::shm::stripes::Layout;
use crate::transport::native::NativeType;

pub(super) const POISONED: &str = "the window is poisoned: an epoch on it did not end";

/// Zeroed bytes on every rank, open to the others during epochs only.
pub struct ByteWindow {
    /// Lent out only while the window is open.
    pub(super) epoch: Epoch,
    pub(super) epochs: u64,
}

impl ByteWindow {
    /// Makes a window with `len` bytes on this rank. Collective: `call` and `route` must agree,
    /// and `len` may differ.
    ///
    /// `call` names the constructor, and carries its checked arguments and any local failure.
    /// `route` overrides the default of this MPI, but not `HPC_RMA`. `handler` serves the peers'
    /// requests. The window falls back to two-sided messages if this MPI miscomputes accumulates of
    /// `element`, which must agree too.
    pub fn new(
        comm: &Comm,
        call: &Signature,
        len: usize,
        element: Option<NativeType>,
        route: Option<RmaRoute>,
        handler: Handler,
    ) -> Result<Self> {
        collective(comm, "the making of a window", async |ctx| {
            let channel = ctx.open_channel();
            let (lens, has_retired) = gather_lengths(ctx, call, len).await?;

            let route = comm.state().settings.rma.or(route);
            let call =
                Signature::new("the allocation of a window").same("route", format!("{route:?}"));
            let (shm_groups, memory) = allocate(ctx, call, &lens).await?;
            let native = match shm_groups.count() {
                1 => None,
                _ => {
                    let window = (key_of(&channel), &memory, &lens);
                    expose(ctx, window, element, route, has_retired).await?
                }
            };
            let requests = Requests::new(channel.clone()).into();
            let members = shm_groups.members(shm_groups.part_of(comm.rank()));
            let first = members.get(0);
            let neighbours =
                first..first + if shm_groups.is_contiguous() { members.len() } else { 0 };
            let window = Rc::new(Shared {
                comm: comm.clone(),
                channel,
                lens,
                shm_groups,
                neighbours,
                last_addition: None.into(),
                has_plain_stores: false.into(),
                memory,
                native,
                requests,
                has_batch_task: false.into(),
                deferred: 0.into(),
                is_open: false.into(),
                epoch: None.into(),
                failure: None.into(),
                serving: None.into(),
            });
            window.listen_for_failures();
            if window.shm_groups.count() > 1 {
                start_serving(&window, handler);
            }
            Ok(Self { epoch: Epoch { window }, epochs: 0 })
        })
    }

    /// The window's communicator.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.epoch.window.comm
    }

    /// The number of bytes on each rank.
    #[inline]
    pub fn lens(&self) -> &Lengths {
        &self.epoch.window.lens
    }

    /// Whether the job ended inside an epoch, so that peers may still use this rank's bytes.
    pub fn is_poisoned(&self) -> bool {
        self.epoch.window.is_open.get()
    }

    /// Has `call` check that all ranks mean this window, and that it is not poisoned.
    pub fn check(&self, call: Signature) -> Signature {
        call.same("window", self.epoch.window.channel.id())
            .failing(self.is_poisoned().then_some(POISONED))
    }

    /// This rank's bytes, page-aligned. Panics if the window is poisoned, or during a lease.
    pub fn local(&self) -> &[u8] {
        // SAFETY: see `own_bytes`; an epoch needs `&mut self`.
        unsafe { &*self.own_bytes() }
    }

    /// This rank's bytes, to write. Panics as [`ByteWindow::local`] does.
    pub fn local_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `local`.
        unsafe { &mut *self.own_bytes() }
    }

    /// Nobody else uses these bytes until this rank enters an epoch: all peers have left the last.
    fn own_bytes(&self) -> *mut [u8] {
        assert!(!self.is_poisoned(), "{POISONED}");
        self.epoch.window.memory.own_bytes_unleased()
    }

    /// Drops the window and frees MPI's part of it, which a plain drop leaves to a later
    /// constructor. Collective.
    pub fn close(self) -> Result<()> {
        let (comm, id) = (self.comm().clone(), self.epoch.window.channel.id());
        drop(self);
        let call = Signature::new("the closing of a window").same("window", id);
        collective(&comm, "the closing of a window", async |ctx| {
            exposure::reap(ctx, &call).await.map(drop)
        })
    }
}

/// A header exchange. Returns each rank's length, and whether any has a retired window.
async fn gather_lengths(
    ctx: &mut CollectiveCtx<'_>,
    call: &Signature,
    len: usize,
) -> Result<(Lengths, bool)> {
    let own = [len, ctx.comm().endpoint().windows.has_retired().into()];
    let table = ctx.gather_records(call, &[own]).await?.map(|records| {
        let has_retired = records.iter().any(|&[_, has_retired]| has_retired != 0);
        let listed = if records.iter().all(|&[other, _]| other == len) { 1 } else { records.len() };
        let lens = records[..listed].iter().map(|&[len, _]| len);
        Vec::from_iter([has_retired.into()].into_iter().chain(lens))
    });
    let table = ctx.share_table(table).await;
    Ok((Lengths::new(table.part(1..table.len()), ctx.comm().size()), table[0] != 0))
}

impl Drop for ByteWindow {
    fn drop(&mut self) {
        self.epoch.send_batches();
        self.epoch.window.stop_listening();
    }
}

fn start_serving(window: &Shared, handler: Handler) {
    let (comm, rank) = (&window.comm, window.comm.rank());
    let native = window.native.clone().filter(|_| !comm.endpoint().has_thread());
    let server =
        Server::new(window.memory.own_part(), handler, native.map(|native| (native, rank)));
    let node = comm.group().nodes.members(comm.node());
    let apart = node.iter().filter(|&peer| window.index_of(peer).is_none());
    let neighbours = apart.map(|peer| peer as u32).collect();
    // SAFETY: only MPI's window is tied to this thread, and with a progress thread it is left out.
    unsafe { window.channel.serve(Box::new(server), neighbours) };
}

/// The zeroed segment of an earlier window, if the whole shm group has let go of the same one. A header
/// exchange must follow before it is used.
async fn take_spare(ctx: &mut CollectiveCtx<'_>, shape: &Shape) -> Option<Segment> {
    let (spares, shm) = (&ctx.comm().state().spare_segments, ctx.shm.as_mut()?);
    let found = spares.borrow_mut().find(shape);
    let agreed = shm.publish_checked(found.unwrap_or(0), &[]).await;
    // SAFETY: all members have named this segment, and the caller's header exchange is a barrier.
    (agreed != 0).then(|| unsafe { spares.borrow().take_over(agreed, shape) })
}

/// Gives each shm group one segment. Where that fails, each rank of the group takes private memory
/// and counts as a group of its own. Returns the groups, and this rank's memory.
async fn allocate(
    ctx: &mut CollectiveCtx<'_>,
    call: Signature,
    lens: &Lengths,
) -> Result<(Rc<Partition>, Memory)> {
    let (comm, rank) = (ctx.comm(), ctx.comm().rank());
    let (shm_groups, shm_group) = (&comm.0.shm_groups, comm.shm_groups().part_of(rank));
    let layout = Layout::new(shm_groups.members(shm_group).iter().map(|rank| lens.of(rank)));
    let (index, total) = (shm_groups.index_in_part(rank), layout.total());
    let endpoint = Rc::as_ptr(comm.endpoint()).addr();
    let shape =
        Shape { endpoint, comm: comm.channel().id(), len: total, own: layout.bytes_of(index) };
    let (number, spare) = (ctx.new_id().max(1), take_spare(ctx, &shape).await);
    let is_new = spare.is_none() && ctx.shm.is_some();
    let segment = match spare {
        Some(spare) => Ok(Some(spare)),
        None => ctx.shm_group_segment(total, shape.own.clone()).await,
    };
    let mut failed = Buffer::new();
    if segment.is_err() {
        failed.push(shm_group);
    }
    ctx.fold(&call, &mut failed, Buffer::extend_from_slice).await?;
    let failed = BTreeSet::<usize>::from_iter(bytemuck::cast_slice(&failed).iter().copied());
    let (segment, cause) = segment.map_or_else(|cause| (None, Err(cause)), |own| (own, Ok(())));
    let memory = match segment.filter(|_| !failed.contains(&shm_group)) {
        Some(mut segment) => {
            if is_new {
                let members = shm_groups.members(shm_group).len();
                let mut spares = comm.state().spare_segments.borrow_mut();
                segment = spares.keep(number, shape, members, segment);
            }
            Ok(Memory::new(segment, layout, index))
        }
        None => {
            let layout = Layout::new([lens.of(rank)].into_iter());
            // The parts may each fit the node's memory, and still not all together.
            let room = if index == 0 { check_room(total, 0) } else { Ok(()) };
            let segment = room.and_then(|()| Segment::private(layout.total()));
            segment.map(|segment| Memory::new(segment, layout, 0))
        }
    };
    let mut shm_groups = Rc::clone(shm_groups);
    if !failed.is_empty() {
        ctx.agree(&call.failing_as(crate::ErrorKind::OutOfMemory, memory.as_ref().err())).await?;
        ctx.channel().or_messages(cause);
        comm.state().has_remote_peers.set(true);
        shm_groups =
            Rc::new(shm_groups.with_loners(|rank| failed.contains(&shm_groups.part_of(rank))));
    }
    Ok((shm_groups, memory.expect("all ranks have their memory")))
}
