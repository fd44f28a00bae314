//! NVIDIA's devices, through the CUDA driver and NVML.

mod cuda;
mod library;
mod nvml;

use hpc_comm::BoxError;

use crate::{Discovery, View};

const VISIBILITY: &str = "CUDA_VISIBLE_DEVICES";

/// Finds the GPUs that CUDA shows to this process, and adds what NVML knows of them.
///
/// Both libraries are loaded at run time, and no CUDA context is made. It does initialize CUDA,
/// which reads `CUDA_VISIBLE_DEVICES` at that moment and never again.
#[derive(Debug, Clone, Copy, Default)]
pub struct Nvidia;

impl Discovery for Nvidia {
    fn discover(&self) -> Result<View, BoxError> {
        let mut visibility = match std::env::var_os(VISIBILITY) {
            Some(value) => format!("{VISIBILITY}={value:?}"),
            None => format!("{VISIBILITY} unset"),
        };
        // The driver refuses to start on some values of the variable.
        let gpus = cuda::list().map_err(|cause| format!("{cause} ({visibility})"))?;
        // The variable alone would not explain why such a rank sees nothing.
        if !library::is_installed()? {
            visibility.push_str(", no CUDA driver found");
        }
        let mut view = View { visibility: Some(visibility), ..View::new(gpus) };
        nvml::add_details(&mut view.gpus);
        Ok(view)
    }
}
