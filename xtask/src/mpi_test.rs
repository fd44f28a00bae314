//! Runs the `ranks` and `launch` test targets, and the examples, under a real launcher.

use std::num::NonZeroUsize;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use test_launch::{Installation, Launcher};

use crate::cargo::{self, Executable};

type Variables = Vec<(&'static str, &'static str)>;

#[derive(clap::Args)]
pub struct Options {
    /// openmpi, mpich, or the prefix of another installation
    #[arg(long, default_value = "openmpi")]
    pub mpi: String,
    /// The sizes of the jobs [default: 1,2,3,4; on several nodes, one rank each and two more]
    #[arg(long, value_delimiter = ',')]
    pub ranks: Vec<NonZeroUsize>,
    /// Spread the ranks over this many network namespaces, joined by TCP
    #[arg(long, default_value = "1")]
    pub nodes: NonZeroUsize,
    /// Run the tests that move more than 4 GiB, and only those, on 2 ranks
    #[arg(long)]
    pub large: bool,
    /// Test this crate only
    #[arg(short, long)]
    pub package: Option<String>,
    /// Run only the tests whose names contain this
    pub filter: Option<String>,
}

impl Options {
    fn sizes(&self) -> Vec<usize> {
        match (&self.ranks[..], self.nodes.get()) {
            ([], _) if self.large => vec![2],
            ([], 1) => vec![1, 2, 3, 4],
            ([], nodes) => vec![nodes, nodes + 2],
            (ranks, _) => ranks.iter().map(|ranks| ranks.get()).collect(),
        }
    }

    /// The size and settings of each job. The last size runs on the other routes too.
    fn jobs(&self, mpi: &Installation) -> Vec<(usize, Variables)> {
        let sizes = self.sizes();
        let mpi_rma = [&[("HPC_RMA", "mpi")], mpi.window_variables()].concat();
        let routes = match self.nodes.get() {
            1 => vec![vec![("HPC_SHM", "off")]],
            // With a progress thread, windows take the route of messages.
            _ => vec![vec![("HPC_PROGRESS", "thread")], mpi_rma],
        };
        let last = routes.into_iter().map(|route| (sizes[sizes.len() - 1], route));
        sizes.iter().map(|&ranks| (ranks, Vec::new())).chain(last).collect()
    }
}

pub fn build(mpi: &Installation, package: Option<&str>) -> Result<Vec<Executable>> {
    let mut build = cargo::command(Some(mpi), "build --all-features --examples");
    match package {
        // Cargo refuses a name that the package lacks.
        Some(package) => build.args(["--package", package, "--test", "*"]),
        None => build.args(["--workspace", "--test", "ranks", "--test", "launch"]),
    };
    cargo::build(&mut build)
}

pub fn run(options: &Options) -> Result<()> {
    run_on(&Installation::find(&options.mpi)?, options)
}

pub fn run_on(mpi: &Installation, options: &Options) -> Result<()> {
    let executables = build(mpi, options.package.as_deref())?;
    let launcher = Launcher::new(mpi.clone(), options.nodes.get())?;
    let (mut passed, mut failures) = (0, Vec::new());
    let mut record = |title: String, run: &dyn Fn() -> Result<usize>| {
        let (title, start) =
            (format!("{}, {} node(s): {title}", mpi.name, options.nodes), Instant::now());
        match run() {
            Ok(count) => {
                passed += count;
                println!("ok      {title}: {count} tests in {:.1?}", start.elapsed());
            }
            Err(error) => {
                println!("FAILED  {title}: {error:#}");
                failures.push(title);
            }
        }
    };
    for executable in &executables {
        let package = executable.package();
        if executable.kind == "example" {
            let name = &executable.target;
            if !options.large && options.filter.as_ref().is_none_or(|filter| name.contains(filter))
            {
                let run = || run_example(options, &launcher, executable);
                record(format!("{package}, example {name}"), &run);
            }
        } else if executable.target == "ranks" {
            for (ranks, variables) in options.jobs(mpi) {
                let settings: String =
                    variables.iter().map(|(name, value)| format!(" {name}={value}")).collect();
                let run = || run_ranks(options, &launcher, executable, ranks, &variables);
                record(format!("{package} on {ranks} rank(s){settings}"), &run);
            }
        } else if executable.target == "launch" && !options.large {
            record(format!("{package}, whole programs"), &|| {
                run_launch(options, &launcher, executable)
            });
        }
    }
    ensure!(failures.is_empty(), "these failed:\n  {}", failures.join("\n  "));
    ensure!(passed > 0, "no test ran");
    Ok(())
}

fn run_ranks(
    options: &Options,
    launcher: &Launcher,
    test: &Executable,
    ranks: usize,
    variables: &Variables,
) -> Result<usize> {
    let job = launcher
        .job(ranks, &test.path)
        .args(&options.filter)
        .args(options.large.then_some("--ignored"));
    let job = variables.iter().fold(job, |job, (name, value)| job.env(name, value));
    // A hang then says who waits for whom, well before the time limits end it.
    let (patience, limit) = if options.large { ("10min", 1800) } else { ("100", 600) };
    let outcome =
        job.env("HPC_TIMEOUT", patience).time_limit(Some(Duration::from_secs(limit))).run();
    ensure!(outcome.succeeded, "{outcome}");
    let passed =
        passed_on_every_rank(&outcome.stdout, ranks).with_context(|| outcome.to_string())?;
    let skipped = outcome.stdout.lines().filter(|line| line.contains("... skipped")).count();
    if skipped > 0 {
        println!("        next: {skipped} skipped, as they are large or need more ranks");
    }
    Ok(passed)
}

/// MPICH reports success for a job whose ranks exit early with status 0.
fn passed_on_every_rank(stdout: &str, ranks: usize) -> Result<usize> {
    let passed = stdout.lines().filter(|line| line.ends_with("... ok")).count();
    for rank in 0..ranks {
        let sign = format!("rank {rank} of {ranks} passed {passed} tests");
        ensure!(stdout.contains(&sign), "rank {rank} gave no sign that it finished");
    }
    Ok(passed)
}

/// An example checks its own result.
fn run_example(options: &Options, launcher: &Launcher, example: &Executable) -> Result<usize> {
    let folder = tempfile::tempdir()?;
    for ranks in options.sizes() {
        let outcome = launcher.job(ranks, &example.path).in_folder(folder.path()).run();
        ensure!(outcome.succeeded, "on {ranks} rank(s), {outcome}");
    }
    Ok(options.sizes().len())
}

fn run_launch(options: &Options, launcher: &Launcher, test: &Executable) -> Result<usize> {
    let mut command = Command::new(&test.path);
    command
        .current_dir(&test.folder)
        .args(&options.filter)
        .env(Launcher::VARIABLE, serde_json::to_string(launcher)?);
    if let Some(mpi) = &launcher.mpi {
        mpi.select_for(&mut command);
    }
    let output = command.output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    let skipped = stdout.lines().filter(|line| line.ends_with("... ignored")).count();
    if skipped > 0 {
        println!("        next: {skipped} skipped, as they do not apply to this launcher");
    }
    Ok(stdout.lines().filter(|line| line.ends_with("... ok")).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_that_leaves_without_a_word_fails_the_job() {
        let early = "test a ... ok\nrank 0 of 2 passed 1 tests\n";
        let error = passed_on_every_rank(early, 2).unwrap_err();
        assert_eq!(error.to_string(), "rank 1 gave no sign that it finished");
        let whole = format!("{early}rank 1 of 2 passed 1 tests\n");
        assert_eq!(passed_on_every_rank(&whole, 2).unwrap(), 1);
    }
}
