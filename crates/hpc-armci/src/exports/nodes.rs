//! Which ranks share memory, and the domains that they form.

use std::ffi::c_int;

use crate::arguments::read;
use crate::entry::enter;
use crate::error::{Result, ensure};
use crate::groups::GroupHandle;
use crate::runtime::Runtime;

const DOMAIN_SMP: c_int = 0;

/// Calls `body` with the number of ranks in each domain.
#[inline]
fn query(call: &str, kind: c_int, body: impl FnOnce(&Runtime, usize) -> Result<usize>) -> c_int {
    enter(call, |runtime| {
        ensure!(kind == DOMAIN_SMP, "there is no kind of domain {kind}");
        body(runtime, runtime.groups.domain_size)
    }) as c_int
}

/// A negative `domain` stands for this rank's own.
fn checked(runtime: &Runtime, domain: c_int) -> Result<usize> {
    let (world, size) = (&runtime.world, runtime.groups.domain_size);
    let (domain, count) = (domain.try_into().unwrap_or(world.rank() / size), world.size() / size);
    ensure!(domain < count, "there is no domain {domain} among {count}");
    Ok(domain)
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_count(kind: c_int) -> c_int {
    query("armci_domain_count", kind, |runtime, size| Ok(runtime.world.size() / size))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_id(kind: c_int, rank: c_int) -> c_int {
    query("armci_domain_id", kind, |runtime, size| Ok(runtime.rank(rank)? / size))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_my_id(kind: c_int) -> c_int {
    query("armci_domain_my_id", kind, |runtime, size| Ok(runtime.world.rank() / size))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_nprocs(kind: c_int, domain: c_int) -> c_int {
    query("armci_domain_nprocs", kind, |runtime, size| checked(runtime, domain).map(|_| size))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_glob_proc_id(kind: c_int, domain: c_int, index: c_int) -> c_int {
    query("armci_domain_glob_proc_id", kind, |runtime, size| {
        ensure!((index as usize) < size, "there is no rank {index} among the domain's {size}");
        Ok(checked(runtime, domain)? * size + index as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_same_id(kind: c_int, rank: c_int) -> c_int {
    query("armci_domain_same_id", kind, |runtime, size| {
        Ok((runtime.rank(rank)? / size == runtime.world.rank() / size).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Same_node(rank: c_int) -> c_int {
    enter("ARMCI_Same_node", |runtime| {
        let nodes = runtime.groups.world().nodes();
        Ok((nodes.part_of(runtime.rank(rank)?) == nodes.part_of(runtime.world.rank())).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Uses_shm() -> c_int {
    enter("ARMCI_Uses_shm", |runtime| Ok(runtime.groups.world().shares_memory().into()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ARMCI_Uses_shm_grp(group: *const GroupHandle) -> c_int {
    enter("ARMCI_Uses_shm_grp", |runtime| {
        // SAFETY: the program vouches for its group.
        Ok(runtime.groups.get(unsafe { read("group", group)? })?.shares_memory().into())
    })
}
