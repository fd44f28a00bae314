//! One device, as one rank sees it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{CpuSet, Uuid};

/// How many processes may use a GPU at once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ComputeMode {
    /// Any number.
    #[default]
    Default,
    /// One. Such a GPU is never shared.
    Exclusive,
    /// None. Such a GPU is never assigned.
    Prohibited,
}

/// A GPU, or a part of one such as a MIG instance or a tile, as one rank sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    /// Its number in this rank's own list, as CUDA, HIP or Level Zero counts. Other ranks may count
    /// differently.
    pub ordinal: usize,
    /// Its identity. Where a node's GPUs all report the same, such as zeros, their PCI addresses
    /// tell them apart.
    pub uuid: Uuid,
    /// The product's name.
    pub name: Option<String>,
    /// Such as `0000:3b:00.0`. The MIG instances or tiles of one GPU all have the same.
    pub pci_address: Option<String>,
    /// The size of its memory.
    pub memory_bytes: Option<u64>,
    /// How many processes may use it at once.
    pub compute_mode: ComputeMode,
    /// The GPU of which this MIG instance is a part.
    pub mig_parent: Option<Uuid>,
    /// The NUMA node that it is attached to; the lowest, if several are equally close.
    pub numa_node: Option<usize>,
    /// The CPUs closest to it. NVML may leave out those that the rank's cgroup forbids.
    pub near_cpus: Option<CpuSet>,
    /// The CPUs of the socket that it is attached to, with the same omissions.
    pub socket_cpus: Option<CpuSet>,
    /// How many ranks were given this GPU, this one included: 1 if it is private, 0 in a
    /// [`View`](crate::View).
    pub sharers: usize,
}

impl Gpu {
    /// A GPU of which nothing else is known, for a [`Discovery`](crate::Discovery) to fill in.
    pub fn new(ordinal: usize, uuid: Uuid) -> Self {
        Self {
            ordinal,
            uuid,
            name: None,
            pci_address: None,
            memory_bytes: None,
            compute_mode: ComputeMode::Default,
            mig_parent: None,
            numa_node: None,
            near_cpus: None,
            socket_cpus: None,
            sharers: 0,
        }
    }

    /// The PCI address in one spelling. CUDA and NVML differ in case, and in the domain's width.
    pub(crate) fn pci_key(&self) -> Option<String> {
        self.pci_address.as_deref().map(pci_key).filter(|pci_key| !pci_key.is_empty())
    }
}

pub(crate) fn pci_key(pci_address: &str) -> String {
    pci_address.trim().trim_start_matches(['0', ':']).to_ascii_lowercase()
}

/// Such as `NVIDIA H100 (ordinal 0, GPU-01234567-89ab-cdef-0123-456789abcdef)`.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or("GPU");
        write!(f, "{name} (ordinal {}, {})", self.ordinal, self.uuid)
    }
}
