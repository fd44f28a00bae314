//! NVIDIA's devices, through the CUDA driver and NVML.

mod cuda;
mod library;
mod nvml;

use hpc_comm::BoxError;

use crate::{Discovery, View};

/// Finds the GPUs that CUDA shows to this process, and adds what NVML knows of them.
///
/// Both libraries are loaded at run time, and no CUDA context is made. It does initialize CUDA,
/// which reads `CUDA_VISIBLE_DEVICES` at that moment and never again.
#[derive(Debug, Clone, Copy, Default)]
pub struct Nvidia;

impl Discovery for Nvidia {
    fn discover(&self) -> Result<View, BoxError> {
        let gpus = library::is_installed()
            .and_then(|is_installed| is_installed.then(cuda::list).transpose());
        let mut view = View::of_runtime("CUDA driver", &["CUDA_VISIBLE_DEVICES"], gpus)?;
        nvml::add_details(&mut view.gpus);
        Ok(view)
    }
}
