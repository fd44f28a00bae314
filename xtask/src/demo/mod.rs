//! Builds and starts the lid-driven cavity, on MPI if there is one.

// A link to the demo's own options: `cargo package` follows links, but not `#[path]`.
mod flow;

use std::ffi::OsString;
use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use test_launch::{Installation, Launcher};

use crate::cargo;

#[derive(clap::Args)]
pub struct Options {
    /// The number of ranks [default: the cores, at most 4]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=256), allow_negative_numbers = true)]
    ranks: Option<u16>,
    /// Run on threads even if an MPI is installed
    #[arg(long)]
    threads: bool,
    #[command(flatten)]
    flow: flow::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let ranks = options.ranks.map_or(cores.min(4), usize::from);
    let mpi = if options.threads { None } else { Installation::of_environment().ok() };
    let mut build = cargo::command(mpi.as_ref(), "build --release --package cavity");
    let program = match &mpi {
        Some(mpi) => {
            println!("Using {}.", mpi.name);
            cargo::build(build.arg("--features=mpi"))
                .context("building with MPI needs its headers and libclang; --threads does not")?
        }
        None => {
            println!("Using threads{}.", if options.threads { "" } else { ": found no MPI" });
            cargo::build(&mut build)?
        }
    };
    let job =
        Launcher { mpi, nodes: 1 }.job(ranks, &program[0].path).args(arguments(&options.flow));
    ensure!(job.time_limit(None).command().status()?.success(), "the demo failed");
    Ok(())
}

fn arguments(
    flow::Options { size, re, steps, out, restart, progress }: &flow::Options,
) -> Vec<OsString> {
    let values = [
        ("--size=", size.map(|size| size.to_string().into())),
        ("--re=", re.map(|re| re.to_string().into())),
        ("--steps=", Some(steps.to_string().into())),
        ("--out=", Some(out.into())),
        ("--restart=", restart.as_ref().map(OsString::from)),
        // The launcher hides the terminal from the ranks.
        ("--progress", (*progress || std::io::stderr().is_terminal()).then(OsString::new)),
    ];
    let word = |(name, value): (&str, _)| Some(OsString::from_iter([name.into(), value?]));
    values.into_iter().filter_map(word).collect()
}
