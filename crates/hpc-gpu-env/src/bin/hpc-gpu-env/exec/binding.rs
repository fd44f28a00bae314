//! Which CPUs a rank is bound to, so that it runs near its GPUs.

use std::collections::BTreeMap;

use hpc_gpu_env::{Assignment, CpuSet, Gpu};

/// Those of a rank's CPUs that are on its GPUs' NUMA nodes, or else on their sockets.
///
/// A rank never leaves the CPUs that its launcher gave it, since the rest may be another job's.
pub fn near(Assignment { gpus, cpus, .. }: &Assignment) -> Option<CpuSet> {
    let within = |domain: fn(&Gpu) -> &Option<CpuSet>| {
        let is_near = |&cpu: &usize| gpus.iter().flat_map(domain).any(|all| all.contains(cpu));
        Some(CpuSet::from_iter(cpus.iter().filter(is_near))).filter(|cpus| !cpus.is_empty())
    };
    within(|gpu| &gpu.near_cpus).or_else(|| within(|gpu| &gpu.socket_cpus))
}

/// Ranks that want the same CPUs get whole cores of their own, if there are enough.
///
/// Otherwise their OpenMP libraries would each pin their threads to the same first cores.
pub fn divide(wanted: &[Option<CpuSet>], core_of: impl Fn(usize) -> usize) -> Vec<Option<CpuSet>> {
    let core_of = BTreeMap::from_iter(
        CpuSet::from_iter(wanted.iter().flatten().flat_map(CpuSet::iter))
            .iter()
            .map(|cpu| (cpu, core_of(cpu))),
    );
    let share = |(rank, own): (usize, &Option<CpuSet>)| {
        let alike = |ranks: &[Option<CpuSet>]| ranks.iter().filter(|other| *other == own).count();
        let (turn, ranks, cpus) = (alike(&wanted[..rank]), alike(wanted), own.as_ref()?);
        let cores = CpuSet::from_iter(cpus.iter().map(|cpu| core_of[&cpu]));
        let cores = Vec::from_iter(cores.iter());
        let part = match cores.len() < ranks {
            true => &cores[..],
            false => &cores[turn * cores.len() / ranks..(turn + 1) * cores.len() / ranks],
        };
        Some(cpus.iter().filter(|cpu| part.contains(&core_of[cpu])).collect())
    };
    wanted.iter().enumerate().map(share).collect()
}

/// The first hardware thread of this CPU's core.
pub fn core_of(cpu: usize) -> usize {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    let siblings = std::fs::read_to_string(path).ok().and_then(|list| list.parse::<CpuSet>().ok());
    siblings.and_then(|siblings| siblings.iter().next()).unwrap_or(cpu)
}

pub fn apply(cpus: &CpuSet) -> Result<(), String> {
    let mut mask = rustix::thread::CpuSet::new();
    cpus.iter().for_each(|cpu| mask.set(cpu));
    rustix::thread::sched_setaffinity(None, &mask)
        .map_err(|error| format!("it cannot be bound to CPUs {cpus}: {error}"))
}

#[cfg(test)]
mod tests {
    use hpc_gpu_env::{Config, Uuid, View, plan_node};

    use super::*;

    #[test]
    fn a_rank_keeps_the_nearest_of_its_own_cpus() {
        let near_of = |own: &str| {
            let mut gpu = Gpu::new(0, Uuid::from_bytes([1; 16]));
            (gpu.near_cpus, gpu.socket_cpus) = ("4-7".parse().ok(), "0-7".parse().ok());
            let mut view = View::new([gpu]);
            view.cpus = own.parse().unwrap();
            near(&plan_node(&Config::default(), &[view]).unwrap()[0])
        };
        assert_eq!(near_of("0-5,9"), "4-5".parse().ok());
        assert_eq!(near_of("2-3,9"), "2-3".parse().ok());
        assert_eq!(near_of("8-9"), None);
    }

    #[test]
    fn ranks_get_whole_cores_of_their_own() {
        let sets = |lists: [&str; 5]| lists.map(|list| list.parse().ok());
        let wanted = sets(["0-2,8-10", "7,15", "none", "0-2,8-10", "7,15"]);
        let expected = sets(["0,8", "7,15", "none", "1-2,9-10", "7,15"]);
        assert_eq!(divide(&wanted, |cpu| cpu % 8), expected);
    }
}
