//! The GPUs of one node, and which of its ranks can use each.

use std::collections::{BTreeSet, HashMap};

use crate::{ComputeMode, Gpu, Policy, Uuid, View};

/// The views of a node, joined by UUID and PCI address. A *device* is the number of a GPU there.
pub(super) struct Node<'a> {
    pub views: &'a [View],
    /// How many ranks each device can take.
    pub capacities: Vec<usize>,
    /// For each rank, the UUIDs of the GPUs that it sees but nobody may use.
    pub prohibited: Vec<Vec<Uuid>>,
    /// For each rank, the devices that it can use, each once, in its own order.
    pub usable: Vec<Vec<(usize, &'a Gpu)>>,
}

impl<'a> Node<'a> {
    pub fn new(policy: Policy, views: &'a [View]) -> Self {
        let gpus = || views.iter().flat_map(|view| &view.gpus);
        // An entry without an address must not become a second GPU beside one that has it.
        let mut pci_keys = HashMap::new();
        for (uuid, pci_key) in gpus().filter_map(|gpu| Some((gpu.uuid, gpu.pci_key()?))) {
            pci_keys.entry(uuid).or_insert(pci_key);
        }
        let identity =
            |gpu: &Gpu| (gpu.uuid, gpu.pci_key().or_else(|| pci_keys.get(&gpu.uuid).cloned()));
        let (mut devices, mut capacities) = (HashMap::new(), Vec::new());
        for gpu in gpus() {
            let device = *devices.entry(identity(gpu)).or_insert_with(|| {
                capacities.push(usize::MAX);
                capacities.len() - 1
            });
            // Where ranks report different modes, the strictest counts.
            capacities[device] = capacities[device].min(match gpu.compute_mode {
                ComputeMode::Prohibited => 0,
                ComputeMode::Default if policy == Policy::Share => usize::MAX,
                ComputeMode::Default | ComputeMode::Exclusive => 1,
            });
        }
        let sort = |view: &'a View| {
            let mut seen = BTreeSet::new();
            let gpus = view.gpus.iter().map(|gpu| (devices[&identity(gpu)], gpu));
            let (usable, prohibited): (Vec<_>, Vec<_>) = gpus
                .filter(|&(device, _)| seen.insert(device))
                .partition(|&(device, _)| capacities[device] > 0);
            (usable, Vec::from_iter(prohibited.iter().map(|(_, gpu)| gpu.uuid)))
        };
        let (usable, prohibited) = views.iter().map(sort).unzip();
        Self { views, usable, prohibited, capacities }
    }
}
