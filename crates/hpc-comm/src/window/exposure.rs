//! How a window's memory is handed to MPI, and taken back once all ranks have dropped it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::memory::Memory;
use crate::base::error::Result;
use crate::base::settings::RmaRoute;
use crate::collective::context::CollectiveCtx;
use crate::collective::signature::Signature;
use crate::net::native_windows::NativeEntry;
use crate::transport::native::{NativeType, RmaSupport};
use crate::transport::window::NativeWindow;

/// Each takes two of MPICH's 2,046 communicators. Further windows use messages.
const MOST_WINDOWS: usize = 256;

/// A window's use of MPI. Dropping it retires MPI's window.
pub(super) struct Exposure(pub Rc<NativeWindow>);

/// Hands the memory to MPI as well, if `route` and this MPI call for that. Collective.
pub(super) async fn expose(
    ctx: &mut CollectiveCtx<'_>,
    memory: &Memory,
    lens: &Rc<[usize]>,
    element: Option<NativeType>,
    route: Option<RmaRoute>,
) -> Result<Option<Exposure>> {
    let comm = ctx.comm();
    let transport = &comm.endpoint().carrier.transport;
    let is_wanted = match transport.rma_support() {
        RmaSupport::Preferred => route != Some(RmaRoute::Messages),
        RmaSupport::OnRequest => route == Some(RmaRoute::Mpi),
        RmaSupport::Broken => false,
    };
    if !is_wanted || !reap(ctx, &Signature::new("the exposure of a window")).await? {
        return Ok(None);
    }
    let key = (ctx.new_id(), comm.channel().address(0));
    let addresses = Vec::from_iter((0..comm.size()).map(|rank| comm.channel().address(rank)));
    let (pages, segment) = memory.own_pages();
    // SAFETY: these are whole pages that hold the rank's bytes, and the entry keeps them until the
    // window is freed.
    let window = unsafe {
        let Some(raw) = transport.window(&addresses, pages, element) else { return Ok(None) };
        Rc::new(NativeWindow::new(raw, Rc::clone(lens)))
    };
    let entry =
        NativeEntry { key, ranks: comm.size(), window: Rc::clone(&window), _memory: segment };
    comm.endpoint().native_windows.0.borrow_mut().push(entry);
    Ok(Some(Exposure(window)))
}

/// How many ranks have retired each window, and the most windows that one of them holds.
type Census = (BTreeMap<(u64, usize), usize>, usize);

/// Frees the windows whose ranks are all in this `Comm` and have all retired them. Collective, and
/// it checks `call`. Returns whether all ranks have room for one more window.
pub(super) async fn reap(ctx: &mut CollectiveCtx<'_>, call: &Signature) -> Result<bool> {
    let entries = &ctx.comm().endpoint().native_windows.0;
    let ours: BTreeMap<_, usize> =
        entries.borrow().iter().filter(|e| e.is_retired()).map(|e| (e.key, 1)).collect();
    let ours = (ours, entries.borrow().len());
    let add = |(mut counts, held): Census, (more, others): Census| {
        more.into_iter().for_each(|(key, count)| *counts.entry(key).or_default() += count);
        (counts, held.max(others))
    };
    let (counts, most_held) = ctx.fold_value(call, &ours, add).await?;
    // MPI's calls block, here and in the caller, and until then our peers may need our sends.
    ctx.channel().flush().await;
    let is_done = |entry: &mut NativeEntry| counts.get(&entry.key) == Some(&entry.ranks);
    // SAFETY: every rank has retired these windows, and their entries go.
    entries.borrow_mut().extract_if(.., is_done).for_each(|entry| unsafe { entry.window.free() });
    Ok(most_held < MOST_WINDOWS)
}
