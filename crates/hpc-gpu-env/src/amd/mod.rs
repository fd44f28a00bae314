//! AMD's devices, through the HIP runtime.

mod hip;

use hpc_comm::BoxError;

use crate::{Discovery, View, locality};

const VISIBILITY: [&str; 3] =
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

/// Finds the GPUs that HIP shows to this process. An ordinal is what `hipSetDevice` takes.
///
/// `ROCR_VISIBLE_DEVICES` selects among the node's GPUs. `HIP_VISIBLE_DEVICES`, or else
/// `CUDA_VISIBLE_DEVICES`, then selects among those. The runtime is loaded and initialized, and
/// reads them at that moment and never again.
///
/// A GPU without a UUID gets one of zeros, and is known by its PCI address.
#[derive(Debug, Clone, Copy, Default)]
pub struct Amd;

impl Discovery for Amd {
    fn discover(&self) -> Result<View, BoxError> {
        let mut view = View::of_runtime("HIP runtime", &VISIBILITY, hip::list())?;
        locality::add(&mut view.gpus);
        Ok(view)
    }
}
