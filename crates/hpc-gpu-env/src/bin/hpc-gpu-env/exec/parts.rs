//! Each rank's part of a node's GPUs and CPUs, from the library's planner.

use hpc_gpu_env::{CpuSet, Error, Gpu, View, plan_node};
use serde::{Deserialize, Serialize};

use super::binding;
use super::failure::Failure;
use crate::options::Demand;

/// What a rank brings to the meeting.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub demand: Demand,
    pub wants_binding: bool,
    pub view: View,
}

/// What it gets there.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub gpus: Vec<Gpu>,
    pub cpus: Option<CpuSet>,
}

/// `ranks` holds the number in the job of each request's rank.
pub fn plan(ranks: &[usize], requests: Vec<Request>) -> Result<Vec<Part>, Failure> {
    let demand = requests[0].demand;
    if let Some(other) = requests.iter().position(|request| request.demand != demand) {
        let (first, other) = (ranks[0], ranks[other]);
        return Err(
            format!("ranks {first} and {other} differ in --policy or --gpus-per-rank").into()
        );
    }
    let (views, wants_binding): (Vec<_>, Vec<_>) =
        requests.into_iter().map(|request| (request.view, request.wants_binding)).unzip();
    let assignments = plan_node(&demand.config(), &views).map_err(|mut error| {
        // The planner counts the node's ranks only.
        if let Error::TooFewGpus(shortage) = &mut error {
            let named = shortage.competitors.iter_mut().flat_map(|group| &mut group.ranks);
            named.for_each(|rank| *rank = ranks[*rank]);
        }
        error.to_string()
    })?;
    let near = assignments.iter().zip(wants_binding);
    let near = Vec::from_iter(near.map(|(own, wants)| binding::near(own).filter(|_| wants)));
    let parts = assignments.into_iter().zip(binding::divide(&near, binding::core_of));
    Ok(parts.map(|(assignment, cpus)| Part { gpus: assignment.gpus, cpus }).collect())
}
