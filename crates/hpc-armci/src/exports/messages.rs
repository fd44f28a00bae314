//! Messages between two ranks, barriers and broadcasts.

use std::ffi::{c_int, c_void};

use hpc_collectives::Collectives;
use hpc_comm::Tagged;

use crate::arguments::{count, read, slice, slice_mut, write};
use crate::entry::enter;
use crate::error::Result;
use crate::groups::{GroupHandle, SCOPE_ALL, SCOPE_NODE, Team};
use crate::runtime::Runtime;

/// A scope of a group, or of the world group if there is none.
pub type Scope = (c_int, Option<*const GroupHandle>);

pub const WORLD: Scope = (SCOPE_ALL, None);

/// Runs the `body` of a collective, unless this rank is outside its scope.
pub unsafe fn in_scope(call: &str, (scope, group): Scope, body: impl FnOnce(&Team) -> Result) {
    enter(call, |Runtime { groups, .. }| {
        // SAFETY: the program vouches for its group.
        let group = group.map(|group| unsafe { read("group", group) }).transpose()?;
        let group = group.map_or(Ok(groups.world()), |group| groups.get(group))?;
        group.scope(scope)?.map_or(Ok(()), body)
    });
}

#[unsafe(no_mangle)]
extern "C" fn armci_msg_me() -> c_int {
    enter("armci_msg_me", |runtime| Ok(runtime.world.rank() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn armci_msg_nproc() -> c_int {
    enter("armci_msg_nproc", |runtime| Ok(runtime.world.size() as c_int))
}

fn tagged(runtime: &Runtime, tag: c_int) -> Result<Tagged> {
    Ok(runtime.world.tagged(count("tag", tag)? as u32))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_snd(tag: c_int, buffer: *const u8, bytes: c_int, rank: c_int) {
    enter("armci_msg_snd", |runtime| {
        // SAFETY: the program vouches for its buffer.
        let buffer = unsafe { slice("buffer", buffer, count("length", bytes)?)? };
        Ok(tagged(runtime, tag)?.send(runtime.rank(rank)?, buffer)?)
    });
}

/// Returns the sender. `rank` is `None` for any.
unsafe fn receive(
    call: &str,
    (tag, rank): (c_int, Option<c_int>),
    (buffer, room): (*mut u8, c_int),
    received: *mut c_int,
) -> c_int {
    enter(call, |runtime| {
        // SAFETY: the program vouches for its buffer.
        let buffer = unsafe { slice_mut("buffer", buffer, count("length", room)?)? };
        let messages = tagged(runtime, tag)?;
        let (sender, len) = match rank.map(|rank| runtime.rank(rank)).transpose()? {
            Some(rank) => (rank, messages.recv_into(rank, buffer)?),
            None => messages.recv_any_into(buffer)?,
        };
        if !received.is_null() {
            // SAFETY: the program vouches for room for the length.
            unsafe { write("length", received, len as c_int)? };
        }
        Ok(sender as c_int)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_rcv(
    tag: c_int,
    buffer: *mut u8,
    room: c_int,
    received: *mut c_int,
    rank: c_int,
) {
    // SAFETY: the program vouches for its pointers.
    unsafe { receive("armci_msg_rcv", (tag, Some(rank)), (buffer, room), received) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_rcvany(
    tag: c_int,
    buffer: *mut u8,
    room: c_int,
    received: *mut c_int,
) -> c_int {
    // SAFETY: the program vouches for its pointers.
    unsafe { receive("armci_msg_rcvany", (tag, None), (buffer, room), received) }
}

#[unsafe(no_mangle)]
extern "C" fn armci_msg_barrier() {
    enter("armci_msg_barrier", |runtime| Ok(runtime.world.barrier()?));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_group_barrier(group: *const GroupHandle) {
    let scope = (SCOPE_ALL, Some(group));
    // SAFETY: the program vouches for its group.
    unsafe { in_scope("armci_msg_group_barrier", scope, |team| Ok(team.comm.barrier()?)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_bintree(
    scope: c_int,
    root: *mut c_int,
    parent: *mut c_int,
    left: *mut c_int,
    right: *mut c_int,
) {
    enter("armci_msg_bintree", |runtime| {
        // The first master is rank 0, and a rank that is no master has no place in their tree.
        let relatives = runtime.groups.world().scope(scope)?.map_or([0, -1, -1, -1], |team| {
            let rank = team.comm.rank();
            let above = rank.checked_sub(1).map_or(usize::MAX, |before| before / 2);
            let relatives = [0, above, 2 * rank + 1, 2 * rank + 2];
            relatives.map(|rank| team.absolute_ranks.get(rank).copied().unwrap_or(-1))
        });
        let mut results = [root, parent, left, right].into_iter().zip(relatives);
        // SAFETY: the program vouches for room for the results.
        results.try_for_each(|(result, rank)| unsafe { write("result", result, rank) })
    });
}

/// `root` is an absolute rank, or `None` for the scope's first.
unsafe fn broadcast(
    call: &str,
    scope: Scope,
    buffer: *mut c_void,
    bytes: c_int,
    root: Option<c_int>,
) {
    // SAFETY: the program vouches for its pointers.
    unsafe {
        in_scope(call, scope, |team| {
            let buffer = slice_mut("buffer", buffer.cast::<u8>(), count("length", bytes)?)?;
            Ok(team.comm.broadcast(buffer, root.map_or(Ok(0), |root| team.rank_of(root))?)?)
        });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_bcast(buffer: *mut c_void, bytes: c_int, root: c_int) {
    // SAFETY: the program vouches for its buffer.
    unsafe { broadcast("armci_msg_bcast", WORLD, buffer, bytes, Some(root)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_brdcst(buffer: *mut c_void, bytes: c_int, root: c_int) {
    // SAFETY: the program vouches for its buffer.
    unsafe { broadcast("armci_msg_brdcst", WORLD, buffer, bytes, Some(root)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_clus_brdcst(buffer: *mut c_void, bytes: c_int) {
    // SAFETY: the program vouches for its buffer.
    unsafe { broadcast("armci_msg_clus_brdcst", (SCOPE_NODE, None), buffer, bytes, None) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_bcast_scope(
    scope: c_int,
    buffer: *mut c_void,
    bytes: c_int,
    root: c_int,
) {
    // SAFETY: the program vouches for its buffer.
    unsafe { broadcast("armci_msg_bcast_scope", (scope, None), buffer, bytes, Some(root)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_group_bcast_scope(
    scope: c_int,
    buffer: *mut c_void,
    bytes: c_int,
    root: c_int,
    group: *const GroupHandle,
) {
    let call = "armci_msg_group_bcast_scope";
    // SAFETY: the program vouches for its pointers.
    unsafe { broadcast(call, (scope, Some(group)), buffer, bytes, Some(root)) }
}
