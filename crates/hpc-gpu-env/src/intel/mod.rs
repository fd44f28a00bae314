//! Intel's devices, through Level Zero.

mod level_zero;
mod types;

use hpc_comm::BoxError;

use crate::{Discovery, View, locality};

const VISIBILITY: [&str; 2] = ["ZE_AFFINITY_MASK", "ZE_FLAT_DEVICE_HIERARCHY"];

/// Finds the GPUs that Level Zero shows to this process. Ordinals count the GPUs that
/// `zeDeviceGet` lists, driver after driver.
///
/// `ZE_FLAT_DEVICE_HIERARCHY` decides whether a GPU is a tile (`FLAT`, `COMBINED`) or a whole card
/// (`COMPOSITE`), and `ZE_AFFINITY_MASK` selects among them. The loader and its GPU drivers are
/// initialized, and read both at that moment and never again.
#[derive(Debug, Clone, Copy, Default)]
pub struct Intel;

impl Discovery for Intel {
    fn discover(&self) -> Result<View, BoxError> {
        let mut view = View::of_runtime("Level Zero loader", &VISIBILITY, level_zero::list())?;
        locality::add(&mut view.gpus);
        Ok(view)
    }
}
