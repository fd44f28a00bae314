//! Looks at the driver's library before `cudarc` does, which panics if it or a function is missing.
//!
//! `cudarc`'s own probe cannot serve: it does not exist in a program that links CUDA directly, and
//! it cannot tell a missing library from a damaged one.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use libloading::Library;

use crate::loader;

/// The name under which every driver is installed.
const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// What `cudarc` tries first: a link to the driver, or else the toolkit's stub.
const DEVELOPMENT_LINK: &str = "libcuda.so";

/// Every function that is called to list GPUs, or to open and close a context.
const FUNCTIONS: [&str; 14] = [
    "cuInit",
    "cuGetErrorName",
    "cuGetErrorString",
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDeviceGetUuid_v2",
    "cuDeviceGetName",
    "cuDeviceGetPCIBusId",
    "cuDeviceGetAttribute",
    "cuDeviceTotalMem_v2",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease_v2",
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
];

/// Whether there is a driver. If so, `cudarc` can call all of [`FUNCTIONS`].
pub(super) fn is_installed() -> Result<bool, String> {
    // Never unloaded, so that the driver's initializers run only once.
    static LOADED: OnceLock<Result<Vec<Library>, String>> = OnceLock::new();
    LOADED.get_or_init(load).as_ref().map(|loaded| !loaded.is_empty()).map_err(String::clone)
}

fn load() -> Result<Vec<Library>, String> {
    // SAFETY: only NVIDIA's libraries go by these names, and their initializers ask nothing of us.
    let open = |name: &str| unsafe { loader::open_first(&[name]) };
    let driver = open(DRIVER).map_err(|cause| format!("the CUDA driver cannot be loaded: {cause}"));
    let Some(driver) = driver? else { return Ok(Vec::new()) };
    let mut loaded = vec![driver];
    loaded.extend(open(DEVELOPMENT_LINK).ok().flatten());
    let used = &loaded[loaded.len() - 1];
    for function in FUNCTIONS {
        // SAFETY: the address is never used, so its type does not matter.
        if let Err(cause) = unsafe { loader::function::<*const ()>(used, function) } {
            return Err(format!("the CUDA driver is damaged, or older than CUDA 11.4: {cause}"));
        }
    }
    Ok(loaded)
}
