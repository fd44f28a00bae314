//! What only NVML knows of a GPU. Whatever it cannot tell is left out.

use nvml_wrapper::enum_wrappers::device::ComputeMode as Mode;
use nvml_wrapper::{Device, Nvml};

use crate::gpu::pci_key;
use crate::{ComputeMode, Gpu};

pub(super) fn add_details(gpus: &mut [Gpu]) {
    if gpus.is_empty() {
        return;
    }
    match Nvml::init() {
        Ok(nvml) => gpus.iter_mut().for_each(|gpu| describe(&nvml, gpu)),
        Err(error) => tracing::warn!(%error, "without NVML, GPUs are assigned blind to distance"),
    }
}

fn describe(nvml: &Nvml, gpu: &mut Gpu) {
    // NVML's indices are not CUDA's ordinals, and MIG instances share a PCI address.
    let look_up = |uuid: crate::Uuid| nvml.device_by_uuid(uuid.to_string());
    let mut found = look_up(gpu.uuid).or_else(|_| look_up(gpu.uuid.as_mig()));
    // If GPUs report the same UUID, that may have found another of them, or none.
    let is_elsewhere = match &found {
        Ok(device) => {
            device.pci_info().is_ok_and(|pci| Some(pci_key(&pci.bus_id)) != gpu.pci_key())
        }
        Err(_) => gpu.uuid.is_nil(),
    };
    if let Some(address) = gpu.pci_address.as_deref().filter(|_| is_elsewhere) {
        found = nvml.device_by_pci_bus_id(address);
    }
    let device = match found {
        Ok(device) => device,
        Err(error) => return tracing::warn!(%error, uuid = %gpu.uuid, "NVML does not know a GPU"),
    };
    // A MIG instance knows its own mode, but only its parent knows which CPUs are near.
    gpu.compute_mode = match device.compute_mode() {
        Ok(Mode::Prohibited) => ComputeMode::Prohibited,
        Ok(Mode::ExclusiveProcess | Mode::ExclusiveThread) => ComputeMode::Exclusive,
        Ok(Mode::Default) | Err(_) => gpu.compute_mode,
    };
    if !device.mig_is_mig_device_handle().unwrap_or(false) {
        return locate(&device, gpu);
    }
    gpu.uuid = gpu.uuid.as_mig();
    if let Ok(parent) = device.mig_parent_device() {
        gpu.mig_parent = parent.uuid().ok().and_then(|uuid| uuid.parse().ok());
        locate(&parent, gpu);
    }
}

#[cfg(target_os = "linux")]
fn locate(device: &Device<'_>, gpu: &mut Gpu) {
    use std::ffi::c_ulong;

    // `NVML_AFFINITY_SCOPE_*`, which `nvml-wrapper` does not export.
    const NODE: u32 = 0;
    const SOCKET: u32 = 1;
    const BITS: usize = c_ulong::BITS as usize;
    const WORDS: usize = rustix::thread::CpuSet::MAX_CPU / BITS;

    let members = |mask: Vec<c_ulong>| {
        (0..mask.len() * BITS).filter(move |bit| mask[bit / BITS] >> (bit % BITS) & 1 == 1)
    };
    let cpus = |mask| members(mask).collect();
    gpu.near_cpus = device.cpu_affinity(WORDS).ok().map(cpus);
    gpu.socket_cpus = device.cpu_affinity_within_scope(WORDS, SOCKET).ok().map(cpus);
    // Not `numa_node_id`: that is the node of the GPU's own memory, on systems where it has one.
    gpu.numa_node = device.memory_affinity(WORDS, NODE).ok().and_then(|mask| members(mask).next());
}

/// NVML tells affinities on Linux only.
#[cfg(not(target_os = "linux"))]
fn locate(_: &Device<'_>, _: &mut Gpu) {}
