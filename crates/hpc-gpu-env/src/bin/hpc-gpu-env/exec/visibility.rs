//! The variables under which a program sees only its own GPUs.
//!
//! A runtime does not apply a new list on top of the launcher's. So the new one is made of the
//! entries of the old one that stand for the rank's ordinals.

use std::collections::BTreeMap;

use hpc_gpu_env::{Gpu, Vendor};

/// Variables to set, with their values.
pub type Settings = Vec<(&'static str, String)>;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const OPENCL: &str = "GPU_DEVICE_ORDINAL";
const MASK: &str = "ZE_AFFINITY_MASK";

/// A list for CUDA or ROCm ends at the first entry that names no GPU.
const NO_GPU: &str = "-1";
/// To Level Zero an empty mask means all GPUs, but it skips a number that none has.
const NO_INTEL_GPU: &str = "9999";

/// What to set so that only `own` are left of the `count` GPUs that today's `variable`s show.
pub fn narrow(
    vendor: Option<Vendor>,
    count: usize,
    own: &[Gpu],
    variable: impl Fn(&str) -> Option<String>,
) -> Settings {
    let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
    let list = |name| variable(name).map(|value| entries(&value));
    let joined = |entry: &dyn Fn(&Gpu) -> String, none: &str| match own {
        [] => none.to_owned(),
        _ => Vec::from_iter(own.iter().map(entry)).join(","),
    };
    match vendor.filter(|_| count > 0) {
        Some(Vendor::Nvidia) => {
            // A number names a whole GPU, and not one of its instances.
            let entry = |gpu: &Gpu| match gpu.mig_parent {
                Some(_) => gpu.uuid.to_string(),
                None => nth(list(CUDA), gpu.ordinal),
            };
            vec![(CUDA, joined(&entry, NO_GPU))]
        }
        Some(Vendor::Amd) => {
            // The lower layer is narrowed, since OpenMP and OpenCL do not go through HIP.
            let entry = |gpu: &Gpu| {
                let upper = nth(list(HIP).or(list(CUDA)), gpu.ordinal);
                upper.parse().map_or(upper, |index| nth(list(ROCR), index))
            };
            // The upper layers count within it, so they now let everything pass.
            let place =
                |gpu: &Gpu| own.iter().take_while(|other| *other != gpu).count().to_string();
            let upper = [HIP, CUDA, OPENCL].into_iter().filter(|name| variable(name).is_some());
            let upper = upper.map(|name| (name, joined(&place, NO_GPU)));
            [(ROCR, joined(&entry, NO_GPU))].into_iter().chain(upper).collect()
        }
        Some(Vendor::Intel) => {
            let hierarchy = variable("ZE_FLAT_DEVICE_HIERARCHY");
            let mask = list(MASK).filter(|mask| mask != &["default"]);
            let devices = mask.map(|mask| intel_devices(mask, hierarchy.as_deref(), count));
            vec![(MASK, joined(&|gpu| nth(devices.clone(), gpu.ordinal), NO_INTEL_GPU))]
        }
        _ => Vec::new(),
    }
}

/// An entry that is repeated adds no GPU.
fn entries(list: &str) -> Vec<String> {
    let mut entries = Vec::new();
    for entry in list.split(',').map(|entry| entry.trim().to_owned()) {
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    entries
}

/// With no list, a GPU goes by its ordinal.
fn nth(list: Option<Vec<String>>, ordinal: usize) -> String {
    list.and_then(|list| list.into_iter().nth(ordinal)).unwrap_or(ordinal.to_string())
}

/// The part of the mask that makes up each device. The driver keeps its own order, not the mask's.
///
/// Where a device is a card, `1.0` is a tile of card 1. Where it is a tile, such entries are ignored.
fn intel_devices(mask: Vec<String>, hierarchy: Option<&str>, count: usize) -> Vec<String> {
    let is_plain = |entry: &String| !entry.contains('.');
    let counts_tiles = match hierarchy {
        Some("COMPOSITE") => false,
        Some("FLAT" | "COMBINED") => true,
        // The default depends on the driver and the card, but shows in the number of devices.
        _ => mask.iter().filter(|entry| is_plain(entry)).count() >= count,
    };
    let mut devices = BTreeMap::<usize, Vec<_>>::new();
    for entry in mask.into_iter().filter(|entry| !counts_tiles || is_plain(entry)) {
        if let Some(Ok(number)) = entry.split('.').next().map(str::parse) {
            devices.entry(number).or_default().push(entry);
        }
    }
    devices.into_values().map(|parts| parts.join(",")).collect()
}

#[cfg(test)]
mod tests {
    use hpc_gpu_env::Uuid;

    use super::*;

    /// The settings that keep the ordinals `own` of `count` GPUs.
    fn narrowed(vendor: Vendor, variables: &str, count: usize, own: &[usize]) -> String {
        let gpu = |&ordinal: &usize| Gpu::new(ordinal, Uuid::from_bytes([0; 16]));
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|word| word.split_once('='));
            pairs.find(|(start, _)| name.starts_with(start)).map(|(_, value)| value.to_owned())
        };
        let settings = narrow(Some(vendor), count, &Vec::from_iter(own.iter().map(gpu)), variable);
        let short =
            |(name, value): &(&str, _)| format!("{}={value}", name.split('_').next().unwrap());
        Vec::from_iter(settings.iter().map(short)).join(" ")
    }

    #[test]
    fn cuda_keeps_the_launchers_entries() {
        assert_eq!(narrowed(Vendor::Nvidia, "", 4, &[1, 3]), "CUDA=1,3");
        assert_eq!(narrowed(Vendor::Nvidia, "CUDA=5,GPU-0a1b,2", 3, &[1, 2]), "CUDA=GPU-0a1b,2");
        assert_eq!(narrowed(Vendor::Nvidia, "CUDA=5", 1, &[]), "CUDA=-1");
        assert_eq!(narrowed(Vendor::Nvidia, "", 0, &[]), "");
    }

    #[test]
    fn amds_layers_are_folded_into_the_lowest() {
        let amd = |variables, own| narrowed(Vendor::Amd, variables, 2, own);
        assert_eq!(amd("HIP=", &[1]), "ROCR=1");
        assert_eq!(amd("ROCR=7,6,5 HIP=2,2,0", &[1]), "ROCR=7 HIP=0");
        assert_eq!(amd("ROCR=7,6 HIP=1,0 CUDA=0,1", &[0, 1]), "ROCR=6,7 HIP=0,1 CUDA=0,1");
        assert_eq!(amd("CUDA=3,2 GPU=3,2", &[1]), "ROCR=2 CUDA=0 GPU=0");
        assert_eq!(amd("ROCR=4,5 HIP=GPU-ab,0", &[0]), "ROCR=GPU-ab HIP=0");
        assert_eq!(amd("HIP=0,1", &[]), "ROCR=-1 HIP=-1");
    }

    #[test]
    fn intels_mask_is_read_as_the_hierarchy_has_it() {
        let intel = |variables, count, own| narrowed(Vendor::Intel, variables, count, own);
        assert_eq!(intel("ZE_AFF=default", 4, &[3]), "ZE=3");
        assert_eq!(intel("ZE_AFF=10,2", 2, &[0]), "ZE=2");
        assert_eq!(intel("ZE_AFF=2.1,1,2.0", 2, &[1]), "ZE=2.1,2.0");
        assert_eq!(intel("ZE_AFF=0.1,3", 1, &[0]), "ZE=3");
        assert_eq!(intel("ZE_AFF=0.1,3 ZE_FLAT=COMPOSITE", 1, &[0]), "ZE=0.1");
        assert_eq!(intel("ZE_AFF=0.1,3 ZE_FLAT=COMBINED", 1, &[0]), "ZE=3");
        assert_eq!(intel("", 2, &[]), "ZE=9999");
    }
}
