//! Memory that other ranks read and write without its owner taking part.
#![allow(unsafe_code)]

pub(crate) mod epoch;
pub(crate) mod memory;
mod opening;
mod relay;
mod remote;
pub(crate) mod retired;
pub(crate) mod view;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use self::memory::{Layout, Memory};
use self::remote::Requests;
use self::retired::Exposure;
use self::view::ViewMut;
use crate::Comm;
use crate::buffer::Buffer;
use crate::collective::call::Call;
use crate::collective::session::{Session, collective};
use crate::error::Result;
use crate::group::Partition;
use crate::net::channel::Channel;
use crate::net::native::{NativeType, NativeWindow, RmaSupport};
use crate::settings::RmaRoute;
use crate::shm::segment::{Segment, check_room};

const POISONED: &str = "the window is poisoned: an epoch on it did not end";

/// Serves a request of the message route: `(request, the bytes that it named, an empty answer)`.
/// It runs on the target, under the lock of those bytes, and must not communicate.
pub type Handler = fn(&[u8], ViewMut<'_>, &mut Buffer);

/// How this rank reaches a target's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Loads and stores: the target is in this rank's cell.
    Direct,
    /// MPI's one-sided calls.
    Native,
    /// Requests that the target serves during its waits.
    Messages,
}

/// Zeroed bytes on every rank, open to the others during epochs only.
pub struct ByteWindow {
    shared: Rc<Shared>,
    epochs: u64,
}

struct Shared {
    comm: Comm,
    channel: Channel,
    lens: Rc<[usize]>,
    /// The groups of ranks that share this window's memory.
    cells: Rc<Partition>,
    memory: Memory,
    handler: Handler,
    exposure: Option<Exposure>,
    requests: RefCell<Requests>,
    /// How many actions of [`epoch::Epoch::after_flush`] are not done.
    deferred: Cell<usize>,
    /// Set while peers may be inside an epoch, and for good if one did not end properly.
    is_open: Cell<bool>,
}

impl ByteWindow {
    /// Collective. `call` names the constructor, and carries its facts and any local failure.
    ///
    /// `route` overrides the default of this MPI, but not `HPC_RMA`.
    pub fn new(
        comm: &Comm,
        call: &Call,
        len: usize,
        route: Option<RmaRoute>,
        handler: Handler,
    ) -> Result<Self> {
        Self::of_integers(comm, call, len, None, route, handler)
    }

    /// Like [`ByteWindow::new`]. It takes messages if MPI would get accumulates of `element` wrong.
    pub fn of_integers(
        comm: &Comm,
        call: &Call,
        len: usize,
        element: Option<NativeType>,
        route: Option<RmaRoute>,
        handler: Handler,
    ) -> Result<Self> {
        collective(comm, "the making of a window", async |session| {
            let channel = session.open_channel();
            let mut lens = vec![0; comm.size()];
            let visit = |rank, bytes: &[u8]| lens[rank] = bytemuck::pod_read_unaligned(bytes);
            session.allgather(call, bytemuck::bytes_of(&len), visit).await?;
            let lens = Rc::<[usize]>::from(lens);

            let route = comm.runtime().settings.rma.or(route);
            let call = Call::new("the allocation of a window").same("route", format!("{route:?}"));
            let (cells, memory) = allocate(session, call, &lens).await?;
            let exposure = match cells.count() {
                1 => None,
                _ => expose(session, &memory, &lens, element, route).await?,
            };
            let (comm, (requests, deferred, is_open)) = (comm.clone(), Default::default());
            let shared = Shared {
                comm,
                channel,
                lens,
                cells,
                memory,
                handler,
                exposure,
                requests,
                deferred,
                is_open,
            };
            Ok(Self { shared: Rc::new(shared), epochs: 0 })
        })
    }

    /// The window's communicator.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.shared.comm
    }

    /// The number of bytes on each rank.
    #[inline]
    pub fn lens(&self) -> &[usize] {
        &self.shared.lens
    }

    /// Whether the job ended inside an epoch, so that peers may still use this rank's bytes.
    pub fn is_poisoned(&self) -> bool {
        self.shared.is_open.get()
    }

    /// This rank's bytes, page-aligned. Panics if the window is poisoned, or during a lease.
    pub fn local(&self) -> &[u8] {
        // SAFETY: see `own_bytes`; an epoch needs `&mut self`.
        unsafe { &*self.own_bytes() }
    }

    /// The mutable form of [`ByteWindow::local`].
    pub fn local_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `local`.
        unsafe { &mut *self.own_bytes() }
    }

    /// Nobody else uses these bytes until this rank enters an epoch: all peers have left the last.
    fn own_bytes(&self) -> *mut [u8] {
        assert!(!self.is_poisoned(), "{POISONED}");
        self.shared.memory.own_bytes_unleased()
    }

    /// Drops the window, and frees MPI's part of it now and not at a later constructor. Collective.
    pub fn close(self) -> Result<()> {
        let (comm, id) = (self.comm().clone(), self.shared.channel.id());
        drop(self);
        let call = Call::new("the closing of a window").same("window", id);
        collective(&comm, "the closing of a window", async |session| {
            retired::reap(session, &call).await.map(drop)
        })
    }
}

impl Shared {
    #[inline]
    fn native(&self) -> Option<&dyn NativeWindow> {
        self.exposure.as_ref().map(|exposure| &*exposure.0)
    }

    #[inline(always)]
    fn route(&self, target: usize) -> Route {
        let cells = &self.cells;
        if cells.part_of(target) == cells.part_of(self.comm.rank()) {
            Route::Direct
        } else if self.exposure.is_some() {
            Route::Native
        } else {
            Route::Messages
        }
    }
}

/// Gives each cell one segment. The ranks of a cell that cannot have it each take private memory, and
/// become cells of their own.
async fn allocate(
    session: &mut Session<'_>,
    call: Call,
    lens: &[usize],
) -> Result<(Rc<Partition>, Memory)> {
    let (comm, rank) = (session.comm(), session.comm().rank());
    let (cells, cell) = (&comm.0.cells, comm.cells().part_of(rank));
    let layout = Layout::new(cells.members(cell).iter().map(|&rank| lens[rank as usize]));
    let (index, total) = (cells.index_in_part(rank), layout.total());
    let segment = session.cell_segment(total, layout.bytes_of(index)).await;
    let mut failed = Buffer::new();
    if segment.is_err() {
        failed.push(cell);
    }
    session.fold(&call, &mut failed, Buffer::extend_from_slice).await?;
    let failed = BTreeSet::<usize>::from_iter(bytemuck::cast_slice(&failed).iter().copied());
    let (segment, cause) = segment.map_or_else(|cause| (None, Err(cause)), |own| (own, Ok(())));
    let memory = match segment.filter(|_| !failed.contains(&cell)) {
        Some(segment) => Ok(Memory::new(segment, layout, index)),
        None => {
            let layout = Layout::new([lens[rank]].into_iter());
            // The parts may each fit the node's memory, and still not all together.
            let room = if index == 0 { check_room(total) } else { Ok(()) };
            let segment = room.and_then(|()| Segment::private(layout.total()));
            segment.map(|segment| Memory::new(segment, layout, 0))
        }
    };
    let mut cells = Rc::clone(cells);
    if !failed.is_empty() {
        session.agree(&call.failing(memory.as_ref().err())).await?;
        session.channel().or_messages(cause);
        comm.runtime().has_remote_peers.set(true);
        cells = Rc::new(cells.with_loners(|rank| failed.contains(&cells.part_of(rank))));
    }
    Ok((cells, memory.expect("all ranks have their memory")))
}

/// Hands the memory to MPI as well, if some ranks need that and it is the route to take.
async fn expose(
    session: &mut Session<'_>,
    memory: &Memory,
    lens: &Rc<[usize]>,
    element: Option<NativeType>,
    route: Option<RmaRoute>,
) -> Result<Option<Exposure>> {
    let comm = session.comm();
    let is_wanted = match comm.endpoint().transport.rma_support() {
        RmaSupport::Preferred => route != Some(RmaRoute::Messages),
        RmaSupport::OnRequest => route == Some(RmaRoute::Mpi),
        RmaSupport::Broken => false,
    };
    if !is_wanted {
        return Ok(None);
    }
    if !retired::reap(session, &Call::new("the exposure of a window")).await? {
        return Ok(None);
    }
    let id = session.new_id();
    let group = session.native_group().await;
    Ok(group.and_then(|group| Exposure::new(comm, id, group, memory, lens, element)))
}
