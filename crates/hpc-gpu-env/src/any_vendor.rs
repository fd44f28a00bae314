//! The devices of whichever vendor has some.

use hpc_comm::BoxError;
use serde::{Deserialize, Serialize};

use crate::{Amd, Discovery, Intel, Nvidia, View};

/// The maker of a GPU, and so the runtime that counts its [`ordinal`](crate::Gpu::ordinal).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Vendor {
    /// NVIDIA, with CUDA.
    Nvidia,
    /// AMD, with HIP.
    Amd,
    /// Intel, with Level Zero.
    Intel,
}

/// Finds the GPUs of the first of [`Nvidia`], [`Amd`] and [`Intel`] that shows this process any.
///
/// So a rank's ordinals are all one runtime's, and an integrated Intel GPU does not compete with
/// another vendor's cards. The later runtimes are not loaded. A broken driver on the way is an
/// error, since its GPUs may be the ones that were meant.
#[derive(Debug, Clone, Copy, Default)]
pub struct AnyVendor;

impl AnyVendor {
    /// Whose GPUs it finds for this process, or `None` if it finds none. Local.
    pub fn vendor(self) -> Result<Option<Vendor>, BoxError> {
        Ok(first_with_gpus()?.0)
    }
}

impl Discovery for AnyVendor {
    fn discover(&self) -> Result<View, BoxError> {
        Ok(first_with_gpus()?.1)
    }
}

fn first_with_gpus() -> Result<(Option<Vendor>, View), BoxError> {
    let vendors: [(_, &dyn Discovery); 3] =
        [(Vendor::Nvidia, &Nvidia), (Vendor::Amd, &Amd), (Vendor::Intel, &Intel)];
    let mut reasons = Vec::new();
    for (vendor, discovery) in vendors {
        let view = discovery.discover()?;
        if !view.gpus.is_empty() {
            return Ok((Some(vendor), view));
        }
        reasons.extend(view.visibility);
    }
    Ok((None, View { visibility: Some(reasons.join("; ")), ..View::new([]) }))
}
