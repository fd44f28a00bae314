//! Finds the CPUs that a rank had before GCC's OpenMP library bound it, ahead of `main`.
//!
//! With `OMP_PROC_BIND`, `OMP_PLACES` or `GOMP_CPU_AFFINITY`, it divides the rank's CPUs into
//! places as it is loaded, and binds the main thread to the first.
#![allow(unsafe_code)]

use std::ffi::c_int;

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::CpuSet;

/// The CPUs of all places if `bound` is one of them, and otherwise `bound`.
pub(crate) fn widen(bound: CpuSet) -> CpuSet {
    match places() {
        Some(places) if places.contains(&bound) => places.iter().flat_map(CpuSet::iter).collect(),
        _ => bound,
    }
}

fn places() -> Option<Vec<CpuSet>> {
    // SAFETY: with `RTLD_NOLOAD` no library's initializer runs. The types are those of OpenMP 4.5,
    // and each list has the length that the library has asked for.
    unsafe {
        let library = Library::open(Some("libgomp.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        // LLVM's library may go by this name. It binds threads only when it is first called, which
        // the calls below would do.
        if library.get::<unsafe extern "C" fn()>("__kmpc_fork_call").is_ok() {
            return None;
        }
        let count = library.get::<unsafe extern "C" fn() -> c_int>("omp_get_num_places").ok()?;
        let len = library.get::<unsafe extern "C" fn(c_int) -> c_int>("omp_get_place_num_procs");
        let list = library.get::<unsafe extern "C" fn(c_int, *mut c_int)>("omp_get_place_proc_ids");
        let (len, list) = (len.ok()?, list.ok()?);
        let place = |place| {
            let mut cpus = vec![0; usize::try_from(len(place)).ok()?];
            list(place, cpus.as_mut_ptr());
            cpus.into_iter().map(|cpu| usize::try_from(cpu).ok()).collect()
        };
        (0..count()).map(place).collect()
    }
}
