//! Calls into the CUDA driver, through `cudarc`.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::result::{self, device};
use cudarc::driver::sys::{self, CUcomputemode, CUdevice_attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError};

use super::library;
use crate::{ComputeMode, Error, Gpu, Uuid, loader};

/// The GPUs that this process sees, by ordinal.
pub(super) fn list() -> Result<Vec<Gpu>, String> {
    if !library::is_installed()? {
        return Ok(Vec::new());
    }
    match result::init() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => return Ok(Vec::new()),
        // A stub need not be able to describe its errors.
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            return Err("the CUDA toolkit's stub library was loaded in place of the driver: \
                        take its folder out of LD_LIBRARY_PATH"
                .to_owned());
        }
        started => started.map_err(failed("cuInit"))?,
    }
    let count = device::get_count().map_err(failed("cuDeviceGetCount"))?;
    let gpu = |ordinal| inspect(ordinal).map_err(|cause| format!("at ordinal {ordinal}, {cause}"));
    (0..count).map(gpu).collect()
}

impl Gpu {
    /// Opens the primary CUDA context of this GPU, and binds it to the calling thread. Local.
    ///
    /// The GPU is looked up by its UUID, so a value that was stored by a process with other
    /// ordinals still opens the same device, or fails with [`Error::NotVisible`]. A UUID of
    /// zeros, or one that several GPUs have, counts only with the PCI address. Another vendor's GPU
    /// is never visible to CUDA.
    pub fn open_context(&self) -> Result<Arc<CudaContext>, Error> {
        let (uuid, pci_key) = (self.uuid, self.pci_key());
        let error = |cause| Error::Context { uuid, cause };
        let mut gpus = list().map_err(error)?;
        gpus.retain(|gpu| gpu.uuid == uuid);
        let uuid_suffices = pci_key.is_none() || (gpus.len() == 1 && !uuid.is_nil());
        let gpu = gpus.into_iter().find(|gpu| uuid_suffices || gpu.pci_key() == pci_key);
        let ordinal = gpu.ok_or(Error::NotVisible(uuid))?.ordinal;
        CudaContext::new(ordinal).map_err(|cause| error(explain(cause)))
    }
}

fn inspect(ordinal: i32) -> Result<Gpu, String> {
    let handle = device::get(ordinal).map_err(failed("cuDeviceGet"))?;

    // `cudarc` calls the first version when built for CUDA 12, and that confuses MIG instances.
    let mut uuid = sys::CUuuid { bytes: [0; 16] };
    // SAFETY: the driver made the handle, and `uuid` is there to be written.
    let status = unsafe { sys::cuDeviceGetUuid_v2(&mut uuid, handle) };
    status.result().map_err(failed("cuDeviceGetUuid_v2"))?;

    // SAFETY: the driver made the handle.
    let memory = unsafe { device::total_mem(handle) }.map_err(failed("cuDeviceTotalMem"))?;

    // NVML tells the mode too, but may be missing, and an exclusive GPU must never be shared.
    let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE;
    // SAFETY: the driver made the handle.
    let mode = unsafe { device::get_attribute(handle, attribute) };
    let compute_mode = match mode.map_err(failed("cuDeviceGetAttribute"))? {
        mode if mode == CUcomputemode::CU_COMPUTEMODE_DEFAULT as i32 => ComputeMode::Default,
        mode if mode == CUcomputemode::CU_COMPUTEMODE_PROHIBITED as i32 => ComputeMode::Prohibited,
        _ => ComputeMode::Exclusive,
    };

    Ok(Gpu {
        name: Some(device::get_name(handle).map_err(failed("cuDeviceGetName"))?),
        pci_address: pci_address(handle),
        memory_bytes: Some(memory as u64),
        compute_mode,
        ..Gpu::new(ordinal as usize, Uuid::from_bytes(uuid.bytes.map(|c| c.to_ne_bytes()[0])))
    })
}

/// In lower case, as Linux writes it. A GPU without one is still usable.
fn pci_address(handle: sys::CUdevice) -> Option<String> {
    let mut text = [0_u8; 32];
    // SAFETY: the driver made the handle, and writes no more than the length that it is given.
    unsafe { sys::cuDeviceGetPCIBusId(text.as_mut_ptr().cast(), text.len() as i32, handle) }
        .result()
        .ok()?;
    Some(loader::text(&text)?.to_ascii_lowercase())
}

fn failed(function: &'static str) -> impl Fn(DriverError) -> String {
    move |error| format!("{function} failed: {}", explain(error))
}

/// In the driver's own words: it may know codes that `cudarc` was not built with.
fn explain(error: DriverError) -> String {
    match (error.error_string(), error.error_name()) {
        (Ok(text), Ok(name)) => format!("{}: {}", name.to_string_lossy(), text.to_string_lossy()),
        _ => format!("CUDA error {}", error.0 as u32),
    }
}
