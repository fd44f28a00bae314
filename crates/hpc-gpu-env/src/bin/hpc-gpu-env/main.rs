//! Shows which GPU and CPUs every rank of a job would get, and what is wrong with that.

mod report;
mod survey;
mod warnings;

use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
use hpc_gpu_env::hpc_comm::{self, BoxError, Comm};
use hpc_gpu_env::{ComputeMode, Config, Discovery, Nvidia, Policy, View};

use report::Report;
use survey::{Rank, installed};

/// Shows the GPU and the CPUs that every rank of a job would get.
///
/// Start it as you would the real job, under mpirun or srun with the same options. It warns about
/// idle GPUs, shared GPUs, ranks without a GPU and ranks far from their GPU.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// What to do on a node with too few GPUs
    #[arg(long, value_enum, default_value = "private", ignore_case = true)]
    policy: PolicyName,
    /// How many GPUs each rank asks for
    #[arg(long, default_value = "1", value_name = "COUNT")]
    gpus_per_rank: NonZeroUsize,
    /// Print one JSON document, warnings included, in place of the table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PolicyName {
    /// Surplus ranks get no GPU
    Private,
    /// Fail, and name the ranks that compete
    Require,
    /// Share GPUs evenly, except those in exclusive mode
    Share,
}

fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            _ = error.print();
            // If only some ranks left before starting MPI, MPICH would let the rest wait for ever.
            return hpc_comm::run(|_| Err("its command line is wrong".into()));
        }
    };
    hpc_comm::run(|comm| {
        let Some(ranks) = gather(comm, survey(comm, &options)?)? else { return Ok(()) };
        let warnings = warnings::find(&ranks, options.gpus_per_rank.get());
        let report = Report { ranks, warnings };
        let text = if options.json { report.json()? } else { report.table()? };
        match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written.map_err(|error| format!("cannot print the report: {error}"))?),
        }
    })
}

/// A discovery that has been made already, so that its view can be reported too.
struct Discovered(Result<View, BoxError>);

impl Discovery for Discovered {
    fn discover(&self) -> Result<View, BoxError> {
        self.0.as_ref().cloned().map_err(|error| error.to_string().into())
    }
}

fn survey(comm: &Comm, options: &Options) -> Result<Rank, BoxError> {
    let policy = match options.policy {
        PolicyName::Private => Policy::Private,
        PolicyName::Require => Policy::Require,
        PolicyName::Share => Policy::Share,
    };
    let config = Config::default().policy(policy).gpus_per_rank(options.gpus_per_rank.get());
    let discovered = Discovered(Nvidia.discover());
    let assignment = hpc_gpu_env::assign(comm, &config, &discovered)?;
    let view = discovered.0?;
    let prohibited = view.gpus.iter().filter(|gpu| gpu.compute_mode == ComputeMode::Prohibited);
    Ok(Rank {
        rank: comm.rank(),
        node: comm.node(),
        host: view.host,
        assignment,
        visibility: view.visibility,
        visible: view.gpus.iter().map(|gpu| gpu.uuid).collect(),
        prohibited: prohibited.map(|gpu| gpu.uuid).collect(),
        installed: (comm.node_rank() == 0).then(installed).flatten(),
        seen: view.gpus,
    })
}

/// Every rank's entry, node after node, on rank 0.
fn gather(comm: &Comm, own: Rank) -> Result<Option<Vec<Rank>>, BoxError> {
    if comm.rank() != 0 {
        comm.send(0, &serde_json::to_vec(&(&own, &own.seen))?)?;
        return Ok(None);
    }
    let mut ranks = vec![own];
    for peer in 1..comm.size() {
        let (rank, seen) = serde_json::from_slice(&comm.recv::<u8>(peer)?)?;
        ranks.push(Rank { seen, ..rank });
    }
    ranks.sort_by_key(|rank| rank.node);
    Ok(Some(ranks))
}
