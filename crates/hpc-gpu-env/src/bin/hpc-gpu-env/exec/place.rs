//! A rank's place among those of its node, from the variables that its launcher sets.

use hpc_gpu_env::hpc_comm::internal::settings::{is_child_of_a_rank, is_in_slurm_s_shell};
use serde::{Deserialize, Serialize};

use super::hydra;

const JOB: &str = "HPC_GPU_JOB";
/// Keeps a mistyped count from filling the memory.
const MOST_RANKS: usize = 1 << 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Its number in the whole job, for messages.
    pub rank: usize,
    pub local_rank: usize,
    pub local_size: usize,
    /// The same on the job's ranks of this node, and on no other process that runs there now.
    pub job: String,
}

const ALONE: Place = Place { rank: 0, local_rank: 0, local_size: 1, job: String::new() };

/// The variables of one launcher.
#[derive(PartialEq)]
struct Signs {
    rank: &'static str,
    local_rank: &'static str,
    local_size: &'static str,
    job: &'static [&'static str],
}

const BY_HAND: Signs = Signs {
    rank: "PMI_RANK",
    local_rank: "HPC_GPU_LOCAL_RANK",
    local_size: "HPC_GPU_LOCAL_SIZE",
    job: &[],
};
const OPEN_MPI: Signs = Signs {
    rank: "OMPI_COMM_WORLD_RANK",
    local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
    local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
    // Version 4 makes the name from a hash of 16 bits, so the daemon's address is added.
    job: &["PMIX_NAMESPACE", "PMIX_SERVER_URI2", "OMPI_MCA_orte_hnp_uri"],
};
const HYDRA: Signs = Signs {
    rank: "PMI_RANK",
    local_rank: "MPI_LOCALRANKID",
    local_size: "MPI_LOCALNRANKS",
    // This is set if the proxy listens on a port, and leaves no socket.
    job: &["PMI_PORT"],
};
const PALS: Signs = Signs {
    rank: "PALS_RANKID",
    local_rank: "PALS_LOCAL_RANKID",
    local_size: "PALS_LOCAL_SIZE",
    job: &["PALS_APID"],
};
const SLURM: Signs = Signs {
    rank: "SLURM_PROCID",
    local_rank: "SLURM_LOCALID",
    // It lists the ranks of this node.
    local_size: "SLURM_GTIDS",
    job: &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_NODEID"],
};

/// Signs of launchers that do not say how many ranks a node has.
const OTHERS: [&str; 4] = ["FLUX_TASK_RANK", "PMIX_RANK", "PMI_RANK", "ALPS_APP_PE"];

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    Some(value).filter(|value| !value.is_empty())
}

fn has(name: &str) -> bool {
    variable(name).is_some()
}

/// Whether this process is one of Hydra's ranks.
pub fn is_under_hydra() -> bool {
    launcher() == Some(&HYDRA) && !is_child_of_a_rank()
}

fn launcher() -> Option<&'static Signs> {
    // A batch script is no step, and a Flux inside a Slurm job passes on Slurm's variables.
    let is_by_slurm = has("SLURM_STEP_ID") && !has(OTHERS[0]);
    // So does an `mpirun`, so those come last. On a Cray, `srun` sets some of the variables of PALS.
    let is_by_pals = has(PALS.local_size) || !is_by_slurm;
    let all = [(&OPEN_MPI, true), (&HYDRA, true), (&PALS, is_by_pals), (&SLURM, is_by_slurm)];
    all.into_iter().find_map(|(signs, may_be)| (may_be && has(signs.local_rank)).then_some(signs))
}

pub fn find() -> Result<Place, String> {
    let is_by_hand = has(BY_HAND.local_rank) || has(BY_HAND.local_size);
    match (launcher(), OTHERS.into_iter().find(|name| has(name))) {
        (launcher, _) if is_by_hand => read(&BY_HAND, launcher.unwrap_or(&BY_HAND)),
        _ if is_child_of_a_rank() => Ok(ALONE),
        (Some(&SLURM), _) if is_in_slurm_s_shell() => Ok(ALONE),
        (Some(signs), _) => read(signs, signs),
        // If each rank took itself to be alone, all would get the same GPU.
        (None, Some(name)) if variable("PMI_SIZE").is_none_or(|size| size != "1") => Err(format!(
            "{name} is set, but this launcher does not say which ranks share a node: set {}, {} \
             and {JOB}",
            BY_HAND.local_rank, BY_HAND.local_size
        )),
        _ => Ok(ALONE),
    }
}

/// `signs` give the place on the node, and `launcher` the rank and the job.
fn read(signs: &Signs, launcher: &Signs) -> Result<Place, String> {
    let text = |name| {
        let (rank, size) = (signs.local_rank, signs.local_size);
        variable(name).ok_or(format!("{name} is not set, but both {rank} and {size} are needed"))
    };
    let number = |name| {
        let text = text(name)?;
        let number = text.parse().ok().filter(|&number| number <= MOST_RANKS);
        number.ok_or(format!("{name}={text:?} is not a whole number up to {MOST_RANKS}"))
    };
    let local_rank = number(signs.local_rank)?;
    let local_size = match *signs == SLURM {
        true => text(signs.local_size)?.split(',').count(),
        false => number(signs.local_size)?,
    };
    if local_rank >= local_size {
        let (rank, size) = (signs.local_rank, signs.local_size);
        return Err(format!("{rank} is {local_rank}, but {size} counts {local_size} ranks"));
    }
    let rank = variable(launcher.rank).and_then(|rank| rank.parse().ok()).unwrap_or(local_rank);
    let job = if local_size > 1 { job(launcher)? } else { String::new() };
    Ok(Place { rank, local_rank, local_size, job })
}

fn job(signs: &Signs) -> Result<String, String> {
    let quoted = |name: &&str| Some(format!("{name}={}", variable(name)?.to_lowercase()));
    let stated = Vec::from_iter(signs.job.iter().filter_map(quoted));
    let proxy = || Some(format!("Hydra's proxy {}", (*signs == HYDRA).then(hydra::proxy)??));
    let job = quoted(&JOB).or((!stated.is_empty()).then(|| stated.join(" "))).or_else(proxy);
    job.ok_or(format!(
        "nothing tells this job from others on the node: set {JOB} to a name that only it has"
    ))
}
