//! Runs the benchmarks across ranks, and writes their results as JSON, Markdown and a chart.

mod chart;
mod row;
mod table;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use test_launch::{Installation, Launcher, workspace};

pub use self::chart::COLOURS;
use self::row::Row;
use crate::cargo::{self, Executable};

#[derive(clap::Args)]
pub struct Options {
    /// openmpi, mpich, or the prefix of another installation; several are shown side by side
    #[arg(long, default_value = "openmpi", value_delimiter = ',')]
    mpi: Vec<String>,
    /// The number of ranks
    #[arg(long, default_value = "2")]
    ranks: NonZeroUsize,
    /// Spread the ranks over this many network namespaces, joined by TCP; a table for each number
    #[arg(long, default_value = "1", value_delimiter = ',')]
    nodes: Vec<NonZeroUsize>,
    /// Build and run one crate's benchmarks only
    #[arg(long, value_parser = ["comm", "collectives", "bufsys", "strided", "rma-aggr", "apps", "progress", "armci", "profile"])]
    suite: Option<String>,
    /// The folder for bench.json, bench.md and bench.svg [default: target/bench]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compare each case with one ten times its size, in place of the peers
    #[arg(long)]
    growth: bool,
    /// Build, but do not run
    #[arg(long)]
    no_run: bool,
    /// Run only the cases whose names contain this, or any of its parts between bars
    filter: Option<String>,
}

/// The results with one MPI on one layout.
#[derive(Serialize)]
struct Run {
    mpi: String,
    ranks: usize,
    nodes: usize,
    rows: Vec<Row>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut builds = Vec::new();
    for choice in &options.mpi {
        let mpi = Installation::find(choice)?;
        let arguments = "bench --no-run --package hpc-benches --features mpi --bench";
        let mut build = cargo::command(Some(&mpi), arguments);
        builds.push((cargo::build(build.arg(options.suite.as_deref().unwrap_or("*")))?, mpi));
    }
    if options.no_run {
        return Ok(());
    }
    if options.growth {
        for (nodes, (suites, mpi)) in
            options.nodes.iter().flat_map(|nodes| builds.iter().map(move |build| (nodes, build)))
        {
            let at = |scale| measure(options, mpi, nodes.get(), suites, Some(scale));
            println!("{}", table::growth(&at(1)?, &at(10)?));
        }
        return Ok(());
    }
    let out = options.out.clone().unwrap_or(workspace().join("target/bench"));
    fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let mut runs = Vec::new();
    for nodes in &options.nodes {
        for (suites, mpi) in &builds {
            runs.push(measure(options, mpi, nodes.get(), suites, None)?);
            // A later run may fail, and these take minutes.
            fs::write(out.join("bench.json"), serde_json::to_string_pretty(&runs)?)?;
        }
    }
    let tables: Vec<_> = runs.chunks(builds.len()).map(table::markdown).collect();
    fs::write(out.join("bench.md"), tables.join("\n"))?;
    chart::draw(&Vec::from_iter(runs.chunks(builds.len())), &out.join("bench.svg"))?;
    println!(
        "{}\nWrote bench.json, bench.md and bench.svg to {}",
        tables.join("\n"),
        out.display()
    );
    Ok(())
}

fn measure(
    options: &Options,
    mpi: &Installation,
    nodes: usize,
    suites: &[Executable],
    scale: Option<usize>,
) -> Result<Run> {
    let ranks = options.ranks.get();
    ensure!(nodes <= ranks, "{ranks} ranks cannot fill {nodes} nodes");
    let launcher = Launcher::new(mpi.clone(), nodes)?;
    let output = tempfile::NamedTempFile::new()?;
    for suite in suites.iter().filter(|suite| suite.kind == "bench") {
        eprintln!("Measuring {} with {} on {nodes} node(s)", suite.target, mpi.name);
        let job = match suite.target.as_str() {
            "armci" => Launcher::THREADS
                .job(1, &suite.path)
                .env(row::LAYOUT_VARIABLE, serde_json::to_string(&(&launcher, ranks))?),
            "profile" if nodes > 1 => continue,
            "profile" => Launcher::THREADS.job(1, &suite.path),
            _ => launcher.job(ranks, &suite.path),
        };
        let mut job = job
            .args(&options.filter)
            .env(row::OUTPUT_VARIABLE, output.path())
            .env("CRITERION_HOME", mpi.target_dir.join("criterion"));
        if nodes > 1 && suite.target == "strided" {
            job =
                mpi.window_variables().iter().fold(job, |job, (name, value)| job.env(name, value));
        }
        if suite.target == "progress" {
            job = job.env("HPC_PROGRESS", "thread").env("HPC_TEST_LINK_RATE", "1gbit");
        }
        let job = scale.iter().fold(job, |job, by| job.env(row::SCALE_VARIABLE, by.to_string()));
        let outcome = job.time_limit(Some(Duration::from_secs(1200))).run();
        ensure!(outcome.succeeded, "{}: {outcome}", suite.target);
        let lines = outcome.stdout.lines().chain(outcome.stderr.lines());
        lines
            .filter(|line| line.contains("skipped") || line.starts_with("note:"))
            .for_each(|line| eprintln!("  {line}"));
    }
    let rows: Vec<Row> =
        serde_json::Deserializer::from_reader(output).into_iter().collect::<Result<_, _>>()?;
    ensure!(!rows.is_empty(), "no case has such a name");
    Ok(Run { mpi: mpi.name.clone(), ranks, nodes, rows })
}

impl Run {
    fn speed_up(&self, case: &str) -> Option<[f64; 3]> {
        self.rows.iter().find(|row| row.case == case)?.speed_up
    }

    /// The geometric mean over the cases of `rows`, if there are any and this run has them all.
    fn mean_speed_up<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> Option<f64> {
        let logarithms = rows.into_iter().map(|row| Some(self.speed_up(&row.case)?[1].ln()));
        let logarithms = logarithms.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
        Some((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
    }
}
