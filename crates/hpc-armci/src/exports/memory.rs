//! Allocation, and copies inside this process.

use std::ffi::{c_char, c_int, c_long, c_ulong, c_void};
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::sync::atomic::{Ordering, fence};

use crate::arguments::{count, read, slice_mut};
use crate::blocks::{Blocks, Counts};
use crate::entry::{enter, guarded, status};
use crate::error::{Result, ensure};
use crate::groups::GroupHandle;
use crate::runtime::Runtime;

/// A cache line, which suits every type and vector instruction.
const LOCAL_ALIGNMENT: usize = 64;

type Addresses = *mut *mut c_void;

/// `group` is `None` for the world group.
unsafe fn allocate(
    call: &str,
    addresses: Addresses,
    bytes: c_long,
    group: Option<*const GroupHandle>,
) -> c_int {
    status(call, |Runtime { memory, groups, .. }| {
        // SAFETY: the program vouches for the group.
        let group = group.map(|group| unsafe { read("group", group) }).transpose()?;
        let team = &group.map_or(Ok(groups.world()), |group| groups.get(group))?.all;
        // SAFETY: the program vouches for room for an address from each rank.
        let addresses = unsafe { slice_mut("addresses", addresses, team.comm.size())? };
        let starts =
            memory.allocations.create(team, count("size", bytes)?, groups.world().nodes())?;
        for (address, start) in addresses.iter_mut().zip(starts) {
            *address = with_exposed_provenance_mut(start);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Malloc(addresses: Addresses, bytes: c_long) -> c_int {
    // SAFETY: the program vouches for its pointers.
    unsafe { allocate("ARMCI_Malloc", addresses, bytes, None) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Malloc_memdev(
    addresses: Addresses,
    bytes: c_long,
    _device: *const c_char,
) -> c_int {
    // SAFETY: the program vouches for its pointers.
    unsafe { allocate("ARMCI_Malloc_memdev", addresses, bytes, None) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Malloc_group(
    addresses: Addresses,
    bytes: c_long,
    group: *const GroupHandle,
) -> c_int {
    // SAFETY: the program vouches for its pointers.
    unsafe { allocate("ARMCI_Malloc_group", addresses, bytes, Some(group)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Malloc_group_memdev(
    addresses: Addresses,
    bytes: c_long,
    group: *const GroupHandle,
    _device: *const c_char,
) -> c_int {
    // SAFETY: the program vouches for its pointers.
    unsafe { allocate("ARMCI_Malloc_group_memdev", addresses, bytes, Some(group)) }
}

fn free(call: &str, start: *mut c_void) -> c_int {
    status(call, |runtime| runtime.memory.free(&runtime.groups.world().all, start.addr()))
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Free(start: *mut c_void) -> c_int {
    free("ARMCI_Free", start)
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Free_memdev(start: *mut c_void) -> c_int {
    free("ARMCI_Free_memdev", start)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Free_group(start: *mut c_void, group: *const GroupHandle) -> c_int {
    status("ARMCI_Free_group", |runtime| {
        // SAFETY: the program vouches for the group.
        let group = runtime.groups.get(unsafe { read("group", group)? })?;
        runtime.memory.free(&group.all, start.addr())
    })
}

/// It needs no runtime, since Global Arrays' allocator may start before ARMCI does.
#[unsafe(no_mangle)]
extern "C" fn ARMCI_Malloc_local(bytes: c_long) -> *mut c_void {
    let (bytes, mut start) = (guarded("ARMCI_Malloc_local", || count("size", bytes)), null_mut());
    // SAFETY: the alignment is a power of two, and a multiple of a pointer's size.
    let failed =
        bytes == 0 || unsafe { libc::posix_memalign(&mut start, LOCAL_ALIGNMENT, bytes) } != 0;
    if failed { null_mut() } else { start }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Free_local(start: *mut c_void) -> c_int {
    // SAFETY: the program vouches that it came from `ARMCI_Malloc_local`.
    unsafe { libc::free(start) };
    0
}

/// There is nothing to reserve: each allocation gets shared memory of its own.
#[unsafe(no_mangle)]
extern "C" fn ARMCI_Set_shm_limit(_bytes: c_ulong) {}

/// Loads and stores reach the same bytes as one-sided calls do, so they need only be put in order.
fn order_accesses(call: &str, address: *mut c_void) {
    enter(call, |runtime| runtime.memory.locate::<u8>(runtime.world.rank(), address.addr(), 1));
    fence(Ordering::SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Access_begin(address: *mut c_void) {
    order_accesses("ARMCI_Access_begin", address);
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Access_end(address: *mut c_void) {
    order_accesses("ARMCI_Access_end", address);
}

/// The blocks to copy to or from `packed`, unless there are none.
unsafe fn to_copy(
    (start, strides): (*mut c_void, *const c_int),
    counts: &Counts,
    packed: *mut u8,
) -> Result<Option<Blocks>> {
    ensure!(counts.total == 0 || !packed.is_null(), "an address is NULL");
    // SAFETY: the program vouches for the strides.
    (counts.total > 0).then(|| unsafe { Blocks::new(start, strides, counts) }).transpose()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Copy(source: *mut c_void, destination: *mut u8, bytes: c_int) {
    // SAFETY: the program vouches for both sides.
    guarded("ARMCI_Copy", || unsafe {
        let source = to_copy((source, null()), &Counts::one_block(bytes)?, destination)?;
        Ok(source.map(|source| source.pack_into(destination)))
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_write_strided(
    start: *mut c_void,
    levels: c_int,
    strides: *const c_int,
    counts: *const c_int,
    packed: *mut u8,
) {
    // SAFETY: the program vouches for its pointers.
    guarded("armci_write_strided", || unsafe {
        let blocks = to_copy((start, strides), &Counts::new(counts, levels)?, packed)?;
        Ok(blocks.map(|blocks| blocks.pack_into(packed)))
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_read_strided(
    start: *mut c_void,
    levels: c_int,
    strides: *const c_int,
    counts: *const c_int,
    packed: *mut u8,
) {
    // SAFETY: the program vouches for its pointers.
    guarded("armci_read_strided", || unsafe {
        let blocks = to_copy((start, strides), &Counts::new(counts, levels)?, packed)?;
        blocks.map(|blocks| blocks.check_apart().map(|()| blocks.unpack(packed))).transpose()
    });
}
