//! What is wrong with a job's layout.

use std::collections::{BTreeMap, BTreeSet};

use hpc_gpu_env::hpc_comm::internal::ranks::name_ranks;
use hpc_gpu_env::{ComputeMode, Gpu, Uuid, Vendor};
use serde::Serialize;

use crate::survey::Rank;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    TooFewGpus,
    IdleGpus,
    ProhibitedGpus,
    HiddenGpus,
    SharedGpu,
    DoubleBookedGpu,
    FarGpu,
}

#[derive(Serialize)]
pub struct Warning {
    pub kind: Kind,
    pub host: String,
    pub ranks: Vec<usize>,
    pub gpus: Vec<Uuid>,
    pub message: String,
}

impl Warning {
    fn new(kind: Kind, ranks: &[&Rank], gpus: Vec<Uuid>, host: &str, message: String) -> Self {
        Self { kind, host: host.to_owned(), ranks: numbers(ranks), gpus, message }
    }
}

/// `ranks` come node after node.
pub fn find(ranks: &[Rank], gpus_per_rank: usize) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for node in ranks.chunk_by(|a, b| a.node == b.node) {
        warnings.extend(too_few(node, gpus_per_rank));
        warnings.extend(unused(node));
        warnings.extend(shared(node));
        warnings.extend(holdings(node).filter_map(|(rank, gpu)| far(rank, gpu)));
    }
    warnings.extend(double_booked(ranks));
    warnings
}

fn numbers(ranks: &[&Rank]) -> Vec<usize> {
    BTreeSet::from_iter(ranks.iter().map(|rank| rank.rank)).into_iter().collect()
}

fn holdings(ranks: &[Rank]) -> impl Iterator<Item = (&Rank, &Gpu)> {
    ranks.iter().flat_map(|rank| rank.assignment.gpus.iter().map(move |gpu| (rank, gpu)))
}

/// A GPU's UUID and PCI address. Some GPUs all report the same UUID.
type Identity<'a> = (Uuid, Option<&'a str>);

fn identity(gpu: &Gpu) -> Identity<'_> {
    (gpu.uuid, gpu.pci_address.as_deref())
}

fn users<'a, K: Ord>(
    ranks: &'a [Rank],
    key: impl Fn(&'a Rank, &'a Gpu) -> K,
) -> BTreeMap<K, Vec<&'a Rank>> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    holdings(ranks).for_each(|(rank, gpu)| users.entry(key(rank, gpu)).or_default().push(rank));
    users
}

fn too_few(node: &[Rank], gpus_per_rank: usize) -> impl Iterator<Item = Warning> {
    let mut short = BTreeMap::<_, Vec<_>>::new();
    for rank in node.iter().filter(|rank| rank.assignment.gpus.len() < gpus_per_rank) {
        let is_locked_out = holdings(node).any(|(holder, gpu)| {
            gpu.compute_mode == ComputeMode::Exclusive
                && holder.rank != rank.rank
                && rank.seen.iter().any(|seen| identity(seen) == identity(gpu))
        });
        let key = (rank.assignment.gpus.len(), &rank.visibility, is_locked_out);
        short.entry(key).or_default().push(rank);
    }
    short.into_iter().map(move |((count, visibility, is_locked_out), ranks)| {
        let got = match count {
            0 => "no GPU".to_owned(),
            _ => format!("only {count} of {gpus_per_rank} GPUs"),
        };
        let setting = visibility.as_ref().map_or(String::new(), |text| format!(" ({text})"));
        let mode = if is_locked_out { "; a GPU in exclusive mode cannot be shared" } else { "" };
        let message = format!("{got} for {}{setting}{mode}", name_ranks(&numbers(&ranks)));
        Warning::new(Kind::TooFewGpus, &ranks, Vec::new(), &node[0].host, message)
    })
}

fn unused(node: &[Rank]) -> impl Iterator<Item = Warning> {
    let users = users(node, |_, gpu| identity(gpu));
    let mut spare = BTreeMap::new();
    for gpu in node.iter().flat_map(|rank| &rank.seen) {
        *spare.entry(identity(gpu)).or_default() |= gpu.compute_mode == ComputeMode::Prohibited;
    }
    spare.retain(|gpu, _| !users.contains_key(gpu));
    let [idle, prohibited] = [false, true].map(|wanted| {
        let gpus = spare.iter().filter(|(_, is_prohibited): &(_, &bool)| **is_prohibited == wanted);
        gpus.map(|(&(uuid, _), _)| uuid).collect()
    });
    let visible = BTreeSet::from_iter(node.iter().flat_map(|rank| &rank.visible));
    let hidden = node[0].installed.iter().flatten().filter(|uuid| !visible.contains(uuid));
    let groups: [(_, Vec<Uuid>, _); 3] = [
        (Kind::IdleGpus, idle, "given to no rank"),
        (Kind::ProhibitedGpus, prohibited, "in prohibited compute mode"),
        (Kind::HiddenGpus, hidden.copied().collect(), "visible to no rank"),
    ];
    groups.into_iter().filter_map(|(kind, gpus, why)| {
        let count = match gpus.len() {
            0 => return None,
            1 => "1 GPU is".to_owned(),
            count => format!("{count} GPUs are"),
        };
        let list: String = gpus.iter().map(|uuid| format!("\n  {uuid}")).collect();
        Some(Warning::new(kind, &[], gpus, &node[0].host, format!("{count} idle, {why}:{list}")))
    })
}

fn shared(node: &[Rank]) -> impl Iterator<Item = Warning> {
    let users = users(node, |_, gpu| identity(gpu));
    users.into_iter().filter(|(_, ranks)| ranks.len() > 1).map(|((uuid, _), ranks)| {
        let message = format!("{} share {uuid}", name_ranks(&numbers(&ranks)));
        Warning::new(Kind::SharedGpu, &ranks, vec![uuid], &node[0].host, message)
    })
}

/// Nodes are planned apart, so only a report of the whole job can show this.
fn double_booked(job: &[Rank]) -> impl Iterator<Item = Warning> {
    let spans_nodes = |ranks: &[&Rank]| ranks.iter().any(|rank| rank.node != ranks[0].node);
    let seen = BTreeSet::from_iter(job.iter().flat_map(|rank| &rank.seen).map(identity));
    let mut addresses = BTreeMap::<Uuid, usize>::new();
    seen.iter().for_each(|&(uuid, _)| *addresses.entry(uuid).or_default() += 1);
    // A UUID that names no single GPU is found at the same addresses on every host.
    // Intel's driver may make a UUID of the PCI address alone.
    let is_vague = |rank: &Rank, uuid: Uuid| {
        addresses[&uuid] > 1 || uuid.as_bytes() == &[0; 16] || rank.vendor == Some(Vendor::Intel)
    };
    let users =
        users(job, |rank, gpu| (identity(gpu), is_vague(rank, gpu.uuid).then_some(&rank.host)));
    users.into_iter().filter(move |(_, ranks)| spans_nodes(ranks)).map(|(((uuid, _), _), ranks)| {
        let message = format!(
            "{} share {uuid} without knowing it, since MPI puts them on different nodes",
            name_ranks(&numbers(&ranks))
        );
        Warning::new(Kind::DoubleBookedGpu, &ranks, vec![uuid], &ranks[0].host, message)
    })
}

fn far(rank: &Rank, gpu: &Gpu) -> Option<Warning> {
    let (cpus, near, uuid) = (&rank.assignment.cpus, gpu.near_cpus.as_ref()?, gpu.uuid);
    if cpus.is_empty() || cpus.iter().any(|cpu| near.contains(cpu)) {
        return None;
    }
    let advice = match near.is_empty() {
        true => "NVML names no CPU near it in this cgroup".to_owned(),
        false => format!("CPUs {near} are near it"),
    };
    let message = format!("rank {}, on CPUs {cpus}, is far from {uuid}: {advice}", rank.rank);
    Some(Warning::new(Kind::FarGpu, &[rank], vec![uuid], &rank.host, message))
}
