//! Who gets what on one node: a pure function of what its ranks see.

mod flow;
mod node;
mod preference;
mod shortage;
mod threads;

use serde::{Deserialize, Serialize};

use self::node::Node;
use crate::{Config, CpuSet, Error, Gpu, Policy, Shortage, View};

/// What one rank should use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assignment {
    /// Its GPUs, in the rank's own order.
    pub gpus: Vec<Gpu>,
    /// The CPUs that it is bound to.
    pub cpus: CpuSet,
    /// How many threads it should run: each of its CPUs is divided evenly among the ranks that are
    /// bound to it, and the sum is rounded down, to no less than 1.
    pub threads: usize,
}

/// The assignments for the ranks of one node, given what each sees, in the order of `views`.
///
/// Local: it involves no other rank and no driver, and the same input always gives the same
/// answer. Errors count ranks by their place in `views`.
///
/// Each of these rules chooses among the answers that the ones before it leave:
///
/// 1. As many GPUs as possible are handed out.
/// 2. Ranks get equally many: none gets a second GPU that another could have as its first.
/// 3. Shared GPUs have equally many ranks.
/// 4. Ranks are close to their GPUs: on the same NUMA node, or else on the same socket.
/// 5. The k-th of the ranks that see the same set of GPUs gets the k-th in its list.
///
/// ```
/// use hpc_gpu_env::{Config, Gpu, Uuid, View, plan_node};
///
/// let (a, b) = (Uuid::from_bytes([0xa; 16]), Uuid::from_bytes([0xb; 16]));
/// let views = [View::new([Gpu::new(0, a), Gpu::new(1, b)]), View::new([Gpu::new(0, a)])];
/// let plan = plan_node(&Config::default(), &views)?;
/// assert_eq!((plan[0].gpus[0].uuid, plan[1].gpus[0].uuid), (b, a));
/// # Ok::<(), hpc_gpu_env::Error>(())
/// ```
pub fn plan_node(config: &Config, views: &[View]) -> Result<Vec<Assignment>, Error> {
    config.check()?;
    views.iter().try_for_each(View::check)?;
    plan(config, &Vec::from_iter(0..views.len()), views).map_err(Error::TooFewGpus)
}

/// `ranks` holds the number by which each view's rank is known.
pub(crate) fn plan(
    config: &Config,
    ranks: &[usize],
    views: &[View],
) -> Result<Vec<Assignment>, Shortage> {
    let node = Node::new(config.policy, views);
    let costs = preference::costs(config, &node);
    let granted = flow::solve(&costs, &node.capacities, config.gpus_per_rank);
    let is_short = granted.iter().any(|devices| devices.len() < config.gpus_per_rank);
    if is_short && config.policy == Policy::Require {
        return Err(shortage::explain(&node, ranks, &granted, config.gpus_per_rank));
    }
    let mut sharers = vec![0; node.capacities.len()];
    granted.iter().flatten().for_each(|&device| sharers[device] += 1);
    let assignment = |(index, threads): (usize, usize)| {
        let own = node.usable[index].iter().filter(|(device, _)| granted[index].contains(device));
        let gpus = own.map(|&(device, gpu)| Gpu { sharers: sharers[device], ..gpu.clone() });
        Assignment { gpus: gpus.collect(), cpus: views[index].cpus.clone(), threads }
    };
    Ok(threads::divide_cpus(views).into_iter().enumerate().map(assignment).collect())
}
