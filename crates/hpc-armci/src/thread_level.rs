//! Has a plain `MPI_Init` give `MPI_THREAD_MULTIPLE`, which the progress thread needs.
//!
//! Most programs call it before `ARMCI_Init`, so only code that runs before `main` is early enough.
#![allow(unsafe_code)]

use std::env;

use hpc_comm::internal::settings::{parse_variable, switch};

#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = raise_default;

/// A linker takes from a static library only the objects that something refers to.
pub fn keep_constructor() {
    // SAFETY: it reads a static that never changes.
    unsafe { std::ptr::read_volatile(&raw const CONSTRUCTOR) };
}

extern "C" fn raise_default() {
    let progress = parse_variable("HPC_PROGRESS", env::var_os("HPC_PROGRESS"), "", switch);
    // That level slows the program's own MPI calls, so only a job that may need it gets it.
    if matches!(progress, Ok(Some(false))) || is_on_one_node() {
        return;
    }
    let defaults = [
        (c"OMPI_MPI_THREAD_LEVEL", c"3"),
        (c"MPIR_CVAR_DEFAULT_THREAD_LEVEL", c"MPI_THREAD_MULTIPLE"),
    ];
    for (name, value) in defaults {
        // SAFETY: a program that links this library has no other threads before `main`.
        unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 0) };
    }
}

/// An `mpirun` inside a Slurm job knows better than Slurm, so its variables come first.
fn is_on_one_node() -> bool {
    let equal = |here, all| Some(env::var_os(here)? == env::var_os(all)?);
    equal("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE")
        .or_else(|| equal("MPI_LOCALNRANKS", "PMI_SIZE"))
        .unwrap_or_else(|| env::var_os("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes == "1"))
}
