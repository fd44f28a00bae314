//! The command line.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use hpc_gpu_env::hpc_comm::BoxError;
use hpc_gpu_env::hpc_comm::internal::settings::time_limit;
use hpc_gpu_env::{Amd, AnyVendor, Config, Discovery, Intel, Nvidia, Policy, Vendor, View};
use serde::{Deserialize, Serialize};

/// How long `exec` waits by default. The ranks of a large job start slowly from a shared disk.
pub const PATIENCE: &str = "2min";

/// Shows the GPU and the CPUs that every rank of a job would get.
///
/// Start it as you would the real job, under mpirun or srun with the same options. It warns about
/// idle GPUs, shared GPUs, ranks without a GPU and ranks far from their GPU.
#[derive(Parser)]
#[command(version)]
pub struct Options {
    /// Whose GPUs to look for [default: nvidia; with exec, any]
    #[arg(long, value_enum, ignore_case = true, global = true)]
    pub vendor: Option<VendorName>,
    #[command(flatten)]
    pub demand: Demand,
    /// Print one JSON document, warnings included, in place of the table
    #[arg(long)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

/// What must be equal on all ranks.
#[derive(Args, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demand {
    /// What to do on a node with too few GPUs
    #[arg(long, value_enum, default_value = "private", ignore_case = true, global = true)]
    pub policy: PolicyName,
    /// How many GPUs each rank asks for
    #[arg(long, default_value = "1", value_name = "COUNT", global = true)]
    pub gpus_per_rank: NonZeroUsize,
}

impl Demand {
    pub fn config(self) -> Config {
        let policy = match self.policy {
            PolicyName::Private => Policy::Private,
            PolicyName::Require => Policy::Require,
            PolicyName::Share => Policy::Share,
        };
        Config::default().policy(policy).gpus_per_rank(self.gpus_per_rank.get())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program so that each rank sees only its own GPUs
    ///
    /// Start it under the job's launcher, in front of the program, which may use MPI. The exit
    /// status is the program's, or else 125 if no GPUs could be assigned, 126 if the program cannot
    /// be run, and 127 if it is not found.
    Exec(Exec),
    /// What `exec` runs to list the GPUs in a process of their own.
    #[command(hide = true)]
    Probe,
}

#[derive(Args)]
pub struct Exec {
    /// Narrow each rank's CPUs to cores of its own near its GPUs
    #[arg(long)]
    pub bind: bool,
    /// How long to wait for the driver, and for the node's other ranks
    #[arg(long, default_value = PATIENCE, value_name = "TIME", value_parser = time)]
    pub timeout: Duration,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub words: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum PolicyName {
    /// Surplus ranks get no GPU
    Private,
    /// Fail, and name the ranks that compete
    Require,
    /// Share GPUs evenly, except those in exclusive mode
    Share,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum VendorName {
    /// Through CUDA
    Nvidia,
    /// Through HIP
    Amd,
    /// Through Level Zero
    Intel,
    /// The first of these that has a GPU
    Any,
}

impl VendorName {
    pub fn of(vendor: Vendor) -> Option<Self> {
        match vendor {
            Vendor::Nvidia => Some(Self::Nvidia),
            Vendor::Amd => Some(Self::Amd),
            Vendor::Intel => Some(Self::Intel),
            _ => None,
        }
    }

    /// What this process sees, and whose GPUs those are. That is `None` if `any` finds none.
    pub fn discover(self) -> Result<(Option<Vendor>, View), BoxError> {
        Ok(match self {
            Self::Nvidia => (Some(Vendor::Nvidia), Nvidia.discover()?),
            Self::Amd => (Some(Vendor::Amd), Amd.discover()?),
            Self::Intel => (Some(Vendor::Intel), Intel.discover()?),
            Self::Any => (AnyVendor.vendor()?, AnyVendor.discover()?),
        })
    }
}

/// It takes the spellings of `HPC_TIMEOUT`.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    const NO_LIMIT: Duration = Duration::from_secs(u32::MAX as u64);
    let time = time_limit(&text.trim().to_lowercase());
    let time = time.ok_or("expected a time such as 30, 500ms, 5min or 00:05:00, or none")?;
    Ok(if time.is_zero() { NO_LIMIT } else { time.min(NO_LIMIT) })
}

/// Whether a command line that cannot be parsed was meant for `exec`.
pub fn mentions_exec() -> bool {
    std::env::args_os().skip(1).take_while(|word| word != "--").any(|word| word == "exec")
}
