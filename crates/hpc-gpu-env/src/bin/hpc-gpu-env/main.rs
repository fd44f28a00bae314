//! Shows which GPU and CPUs every rank of a job would get, or runs a program on them.

#[cfg(target_os = "linux")]
mod exec;
mod options;
mod report;
mod survey;
mod warnings;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use hpc_gpu_env::hpc_comm::{self, BoxError, Comm};
use hpc_gpu_env::{ComputeMode, Discovery, Vendor, View};

use options::{Options, VendorName};
use report::Report;
use survey::{Rank, installed};

fn main() -> ExitCode {
    match Options::try_parse() {
        Ok(options) if options.command.is_some() => exec::main(Some(options)),
        Ok(options) => report(&options),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            _ = error.print();
            if options::mentions_exec() {
                return exec::main(None);
            }
            // If only some ranks left before starting MPI, MPICH would let the rest wait for ever.
            hpc_comm::run(|_| Err("its command line is wrong".into()))
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod exec {
    pub fn main(_: Option<super::Options>) -> super::ExitCode {
        eprintln!("error: `hpc-gpu-env exec` needs Linux");
        super::ExitCode::from(125)
    }
}

fn report(options: &Options) -> ExitCode {
    hpc_comm::run(|comm| {
        let Some(ranks) = gather(comm, survey(comm, options)?)? else { return Ok(()) };
        let warnings = warnings::find(&ranks, options.demand.gpus_per_rank.get());
        let report = Report { ranks, warnings };
        let text = if options.json { report.json()? } else { report.table()? };
        match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written.map_err(|error| format!("cannot print the report: {error}"))?),
        }
    })
}

/// A discovery that has been made already, so that its view can be reported too.
struct Discovered(Result<(Option<Vendor>, View), BoxError>);

impl Discovery for Discovered {
    fn discover(&self) -> Result<View, BoxError> {
        self.0.as_ref().map(|(_, view)| view.clone()).map_err(|error| error.to_string().into())
    }
}

fn survey(comm: &Comm, options: &Options) -> Result<Rank, BoxError> {
    let discovered = Discovered(options.vendor.unwrap_or(VendorName::Nvidia).discover());
    let assignment = hpc_gpu_env::assign(comm, &options.demand.config(), &discovered)?;
    let (vendor, view) = discovered.0?;
    let prohibited = view.gpus.iter().filter(|gpu| gpu.compute_mode == ComputeMode::Prohibited);
    let is_about_nvidia = vendor.is_none_or(|vendor| vendor == Vendor::Nvidia);
    Ok(Rank {
        rank: comm.rank(),
        node: comm.node(),
        host: view.host,
        assignment,
        vendor,
        visibility: view.visibility,
        visible: view.gpus.iter().map(|gpu| gpu.uuid).collect(),
        prohibited: prohibited.map(|gpu| gpu.uuid).collect(),
        installed: (is_about_nvidia && comm.node_rank() == 0).then(installed).flatten(),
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
