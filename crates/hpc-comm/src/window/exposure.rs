//! How a window's memory is handed to MPI, and how a window is freed once all ranks have dropped it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::memory::Memory;
use crate::base::error::Result;
use crate::base::lengths::Lengths;
use crate::base::settings::RmaRoute;
use crate::collective::context::CollectiveCtx;
use crate::collective::signature::Signature;
use crate::net::retired_windows::{WindowEntry, WindowKey};
use crate::transport::native::{NativeType, RmaSupport};
use crate::transport::window::NativeWindow;

/// Each takes two of MPICH's 2,046 communicators. Further windows use messages.
const MOST_WINDOWS: usize = 256;

/// Hands the memory to MPI as well, if `route` and this MPI call for that. Collective.
///
/// It first frees the retired windows, if it may need their room or any rank `has_retired` some.
pub(super) async fn expose(
    ctx: &mut CollectiveCtx<'_>,
    (key, memory, lens): (WindowKey, &Memory, &Lengths),
    element: Option<NativeType>,
    route: Option<RmaRoute>,
    has_retired: bool,
) -> Result<Option<Rc<NativeWindow>>> {
    let (comm, endpoint) = (ctx.comm(), ctx.comm().endpoint());
    let transport = &endpoint.carrier.transport;
    let is_wanted = match transport.rma_support() {
        RmaSupport::Broken => false,
        // A progress thread makes requests one-sided too, and they are faster for short runs.
        RmaSupport::Preferred if !endpoint.has_thread() => route != Some(RmaRoute::Messages),
        _ => route == Some(RmaRoute::Mpi),
    };
    let call = Signature::new("the exposure of a window");
    let has_room = (is_wanted || has_retired) && reap(ctx, &call).await?;
    if !is_wanted || !has_room {
        return Ok(None);
    }
    let addresses = Vec::from_iter((0..comm.size()).map(|rank| comm.channel().address(rank)));
    let (pages, segment) = memory.own_pages();
    // SAFETY: these are whole pages that hold the rank's bytes, and the entry keeps them until the
    // window is freed.
    let window = unsafe {
        let Some(raw) = transport.window(&addresses, pages, element) else { return Ok(None) };
        Rc::new(NativeWindow::new(raw, lens.clone()))
    };
    let native = Some((Rc::clone(&window), segment));
    let entry = WindowEntry { key, ranks: comm.size(), native, is_retired: false };
    endpoint.windows.0.borrow_mut().push(entry);
    Ok(Some(window))
}

/// How many ranks have retired each window, and the most of MPI's windows that one of them holds.
type Census = (BTreeMap<WindowKey, usize>, usize);

/// Frees the windows whose ranks are all in this `Comm` and have all retired them. Collective, and
/// it checks `call`. Returns whether all ranks have room for one more window.
pub(super) async fn reap(ctx: &mut CollectiveCtx<'_>, call: &Signature) -> Result<bool> {
    let endpoint = ctx.comm().endpoint();
    let entries = &endpoint.windows.0;
    let ours: BTreeMap<_, usize> =
        entries.borrow().iter().filter(|e| e.is_retired).map(|e| (e.key, 1)).collect();
    let ours = (ours, entries.borrow().iter().filter(|e| e.native.is_some()).count());
    let add = |(mut counts, held): Census, (more, others): Census| {
        more.into_iter().for_each(|(key, count)| *counts.entry(key).or_default() += count);
        (counts, held.max(others))
    };
    let (counts, most_held) = ctx.fold_value(call, &ours, add).await?;
    // MPI's calls block, here and in the caller, and until then our peers may need our sends.
    ctx.channel().flush().await;
    let is_done = |entry: &mut WindowEntry| counts.get(&entry.key) == Some(&entry.ranks);
    let done = Vec::from_iter(entries.borrow_mut().extract_if(.., is_done));
    for entry in done {
        endpoint.stop_serving(entry.key.0);
        // SAFETY: every rank has retired this window.
        unsafe { entry.free() };
    }
    Ok(most_held < MOST_WINDOWS)
}
