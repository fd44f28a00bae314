//! The identity of a device.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

/// The 16 bytes that identify a GPU or a MIG instance, whatever its ordinal in some process.
///
/// It is printed, parsed and serialized as `nvidia-smi -L` shows it and `CUDA_VISIBLE_DEVICES`
/// takes it: after `GPU-`, or after `MIG-` for what is known to be a MIG instance. Comparisons use
/// all of the bytes, and not that prefix. Other vendors' UUIDs are printed in the same way.
///
/// ```
/// let uuid = hpc_gpu_env::Uuid::from_bytes([0xab; 16]);
/// assert_eq!(uuid.to_string(), "GPU-abababab-abab-abab-abab-abababababab");
/// ```
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Uuid {
    bytes: [u8; 16],
    is_mig: bool,
}

impl Uuid {
    /// The UUID with these bytes, in the order in which they are printed.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self { bytes, is_mig: false }
    }

    /// The bytes, in the order in which they are printed.
    pub const fn as_bytes(&self) -> &[u8; 16] {
        &self.bytes
    }

    /// Some virtual GPUs report this in place of an identity.
    pub(crate) fn is_nil(self) -> bool {
        self.bytes == [0; 16]
    }

    pub(crate) fn as_mig(self) -> Self {
        Self { is_mig: true, ..self }
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", u128::from_be_bytes(self.bytes));
        let prefix = if self.is_mig { "MIG" } else { "GPU" };
        f.pad(&[prefix, &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

// Only NVML tells a MIG instance from a GPU, and some ranks of a node may lack it.
impl Ord for Uuid {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bytes.cmp(&other.bytes)
    }
}

impl PartialOrd for Uuid {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Uuid {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for Uuid {}

impl Hash for Uuid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}
