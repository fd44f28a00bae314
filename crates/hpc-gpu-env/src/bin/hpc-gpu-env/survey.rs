//! What the program learns of each rank and of its node.

use hpc_gpu_env::{Assignment, Gpu, Uuid, Vendor};
use nvml_wrapper::{Device, Nvml};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub rank: usize,
    pub node: usize,
    pub host: String,
    #[serde(flatten)]
    pub assignment: Assignment,
    pub vendor: Option<Vendor>,
    pub visibility: Option<String>,
    pub visible: Vec<Uuid>,
    /// Those of `visible` whose compute mode prohibits all use.
    pub prohibited: Vec<Uuid>,
    /// What NVML lists. Only the first rank of a node asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed: Option<Vec<Uuid>>,
    /// All that is known of `visible`. It travels beside the rest, and is not printed.
    #[serde(skip)]
    pub seen: Vec<Gpu>,
}

/// The GPUs of this node, whether or not CUDA shows them to a rank. `None` without NVML, which
/// ignores `CUDA_VISIBLE_DEVICES` but cannot reach what a cgroup forbids.
pub fn installed() -> Option<Vec<Uuid>> {
    let nvml = Nvml::init().ok()?;
    let gpus = (0..nvml.device_count().ok()?).filter_map(|index| nvml.device_by_index(index).ok());
    Some(gpus.flat_map(parts).filter_map(|part| part.uuid().ok()?.parse().ok()).collect())
}

/// Its MIG instances, or else the GPU itself.
fn parts(gpu: Device<'_>) -> Vec<Device<'_>> {
    // The count is of the places for instances, any of which may be empty.
    let places = 0..gpu.mig_device_count().unwrap_or(0);
    let instances: Vec<_> =
        places.filter_map(|index| gpu.mig_device_by_index(index).ok()).collect();
    if instances.is_empty() { vec![gpu] } else { instances }
}
