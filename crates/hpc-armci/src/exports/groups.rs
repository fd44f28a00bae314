//! Groups of ranks.

use std::ffi::c_int;

use crate::arguments::{count, read, slice, write};
use crate::entry::enter;
use crate::groups::GroupHandle;

/// `parent` is `None` for the default group.
unsafe fn create(
    call: &str,
    (members, size): (*const c_int, c_int),
    group: *mut GroupHandle,
    parent: Option<*const GroupHandle>,
) {
    // SAFETY: the program vouches for its pointers.
    enter(call, |runtime| unsafe {
        let members = slice("list of ranks", members, count("group's size", size)?)?;
        let parent = parent.map_or(Ok(runtime.groups.default), |parent| read("parent", parent))?;
        write("new group", group, runtime.groups.create(members, parent)?)
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_create(
    size: c_int,
    members: *const c_int,
    group: *mut GroupHandle,
) {
    // SAFETY: the program vouches for its pointers.
    unsafe { create("ARMCI_Group_create", (members, size), group, None) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_create_child(
    size: c_int,
    members: *const c_int,
    group: *mut GroupHandle,
    parent: *const GroupHandle,
) {
    // SAFETY: the program vouches for its pointers.
    unsafe { create("ARMCI_Group_create_child", (members, size), group, Some(parent)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_free(group: *mut GroupHandle) {
    // SAFETY: the program vouches for its group.
    enter("ARMCI_Group_free", |runtime| unsafe {
        runtime.groups.free(read("group", group)?)?;
        write("group", group, GroupHandle::null())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_rank(group: *const GroupHandle, rank: *mut c_int) -> c_int {
    // SAFETY: the program vouches for its pointers.
    enter("ARMCI_Group_rank", |runtime| unsafe {
        let group = runtime.groups.check(read("group", group)?)?;
        write("rank", rank, group.rank).map(|()| (group.rank < 0).into())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_size(group: *const GroupHandle, size: *mut c_int) {
    // SAFETY: the program vouches for its pointers.
    enter("ARMCI_Group_size", |runtime| unsafe {
        write("size", size, runtime.groups.check(read("group", group)?)?.size)
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_set_default(group: *const GroupHandle) {
    enter("ARMCI_Group_set_default", |runtime| {
        // SAFETY: the program vouches for its group.
        runtime.groups.default = runtime.groups.check(unsafe { read("group", group)? })?;
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_get_default(group: *mut GroupHandle) {
    // SAFETY: the program vouches for room for a group.
    enter("ARMCI_Group_get_default", |runtime| unsafe {
        write("group", group, runtime.groups.default)
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Group_get_world(group: *mut GroupHandle) {
    // SAFETY: the program vouches for room for a group.
    enter("ARMCI_Group_get_world", |runtime| unsafe {
        write("group", group, runtime.groups.world().handle())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Absolute_id(group: *const GroupHandle, rank: c_int) -> c_int {
    enter("ARMCI_Absolute_id", |runtime| {
        // SAFETY: the program vouches for its group.
        let ranks = &runtime.groups.get(unsafe { read("group", group)? })?.all.absolute_ranks;
        let missing = || format!("there is no rank {rank} in the group's {}", ranks.len());
        Ok(*ranks.get(rank as usize).ok_or_else(missing)?)
    })
}
