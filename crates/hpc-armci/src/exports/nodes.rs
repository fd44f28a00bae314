//! Which ranks share memory.

use std::ffi::c_int;

use crate::arguments::read;
use crate::entry::enter;
use crate::error::{Result, ensure};
use crate::groups::GroupHandle;
use crate::runtime::Runtime;

const DOMAIN_SMP: c_int = 0;

#[inline]
fn query(call: &str, domain: c_int, body: impl FnOnce(&Runtime) -> Result<usize>) -> c_int {
    enter(call, |runtime| {
        ensure!(domain == DOMAIN_SMP, "there is no domain {domain}");
        body(runtime)
    }) as c_int
}

#[inline]
fn node_of(runtime: &Runtime, rank: c_int) -> Result<usize> {
    Ok(runtime.groups.world().nodes().part_of(runtime.rank(rank)?))
}

#[inline]
fn own_node(runtime: &Runtime) -> Result<usize> {
    node_of(runtime, runtime.world.rank() as c_int)
}

/// A negative `node` stands for this rank's own.
fn members(runtime: &Runtime, node: c_int) -> Result<&[u32]> {
    let node = usize::try_from(node).or_else(|_| own_node(runtime))?;
    let nodes = runtime.groups.world().nodes();
    ensure!(node < nodes.count(), "there is no node {node} among {} nodes", nodes.count());
    Ok(nodes.members(node))
}

#[inline]
fn is_near(call: &str, domain: c_int, rank: c_int) -> c_int {
    query(call, domain, |runtime| Ok((node_of(runtime, rank)? == own_node(runtime)?).into()))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_count(domain: c_int) -> c_int {
    query("armci_domain_count", domain, |runtime| Ok(runtime.groups.world().nodes().count()))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_id(domain: c_int, rank: c_int) -> c_int {
    query("armci_domain_id", domain, |runtime| node_of(runtime, rank))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_my_id(domain: c_int) -> c_int {
    query("armci_domain_my_id", domain, own_node)
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_nprocs(domain: c_int, node: c_int) -> c_int {
    query("armci_domain_nprocs", domain, |runtime| Ok(members(runtime, node)?.len()))
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_glob_proc_id(domain: c_int, node: c_int, index: c_int) -> c_int {
    query("armci_domain_glob_proc_id", domain, |runtime| {
        let members = members(runtime, node)?;
        let missing = || format!("there is no rank {index} among the node's {}", members.len());
        Ok(*members.get(index as usize).ok_or_else(missing)? as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn armci_domain_same_id(domain: c_int, rank: c_int) -> c_int {
    is_near("armci_domain_same_id", domain, rank)
}

#[unsafe(no_mangle)]
extern "C" fn ARMCI_Same_node(rank: c_int) -> c_int {
    is_near("ARMCI_Same_node", DOMAIN_SMP, rank)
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
