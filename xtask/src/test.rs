//! Every check that a change must pass.

use std::num::NonZeroUsize;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use test_launch::{Installation, Launcher, workspace};

use crate::cargo::{self, succeed};
use crate::{mpi_test, semver};

const PACKAGES: &str = include_str!("../packages.txt");

/// A number of nodes, and the sizes of the jobs on them.
type Layout = (usize, &'static [usize]);

/// For Open MPI, and for MPICH. Each number of nodes costs minutes, in the tests of whole programs.
const USUAL_LAYOUTS: [&[Layout]; 2] = [&[(2, &[2, 3])], &[(1, &[1, 3])]];
const ALL_LAYOUTS: &[Layout] = &[(1, &[1, 2, 3]), (2, &[2, 4])];

#[derive(clap::Args)]
pub struct Options {
    /// Install the missing system packages (Debian and Ubuntu), Python tools and cargo-semver-checks first
    #[arg(long)]
    install: bool,
    /// Add the slow checks: both MPIs on one node and on two, data past 4 GiB, and 65,536 simulated ranks
    #[arg(long)]
    long: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let start = Instant::now();
    let step = |name: &str| println!("\n[{:>4} s] {name}", start.elapsed().as_secs());
    let open_mpi = std::thread::scope(|scope| {
        // It compiles for minutes, and takes up the time that downloads and single steps leave.
        let tool = options.install.then(|| scope.spawn(semver::install_tool));
        if options.install {
            install_packages()?;
            install_python_tools()?;
        }
        let open_mpi = switch_to("openmpi")?;
        step("Format, lints and docs");
        check_sources(&open_mpi)?;
        tool.map_or(Ok(()), |tool| tool.join().expect("it does not panic")).map(|()| open_mpi)
    })?;
    step("The public API");
    let mut skipped = Vec::from_iter(semver::run(&open_mpi)?);
    step("A build without MPI, and the examples in the docs");
    succeed(&mut cargo::command(None, "test --workspace --quiet --test without_mpi"))?;
    succeed(&mut cargo::command(None, "test --workspace --quiet --doc"))?;
    step("Tests on threads and in the simulator");
    // The build with MPI runs without it too, which saves building every test twice.
    let tests = "test --workspace --all-features --quiet --no-fail-fast --lib --bins --tests";
    succeed(&mut cargo::command(Some(&open_mpi), tests))?;
    run_examples_on_threads(&open_mpi)?;

    let has_namespaces =
        succeed(Command::new(workspace().join("ci/cluster.sh")).args(["2", "true"]));
    let test_on = |mpi: &Installation, layouts: &[Layout], large: bool| {
        step(&mpi.name);
        let possible = layouts.iter().filter(|(nodes, _)| *nodes == 1 || has_namespaces.is_ok());
        possible.copied().try_for_each(|(nodes, sizes)| {
            let nodes = NonZeroUsize::new(nodes).expect("a layout has a node");
            let ranks = sizes.iter().copied().filter_map(NonZeroUsize::new).collect();
            let (package, filter) = (None, None);
            let options =
                mpi_test::Options { mpi: mpi.name.clone(), ranks, nodes, large, package, filter };
            mpi_test::run_on(mpi, &options)
        })
    };
    let [on_open_mpi, on_mpich] = if options.long { [ALL_LAYOUTS; 2] } else { USUAL_LAYOUTS };
    test_on(&open_mpi, on_open_mpi, false)?;
    if options.long {
        test_on(&open_mpi, &[(1, &[2])], true)?;
        step("The largest files and simulated jobs");
        let ignored = "test --workspace --all-features --quiet --test memory --test tools -- --ignored --test-threads=1";
        succeed(&mut cargo::command(Some(&open_mpi), ignored))?;
    }
    test_on(&switch_to("mpich")?, on_mpich, false)?;
    // A later build in this directory is for the MPI of its own environment.
    switch_to("openmpi")?;
    step("Done");
    if test_launch::python().is_none() {
        skipped.push("SKIPPED: THE TESTS WITH H5PY, VTK AND YT. Add --install.".to_owned());
    }
    skipped.extend(has_namespaces.err().map(|error| {
        format!("SKIPPED: ALL TESTS ON SEVERAL NODES. Namespaces cannot be made here: {error:#}")
    }));
    match skipped.is_empty() {
        true => println!("All checks passed."),
        false => println!("{}\nThe other checks passed.", skipped.join("\n")),
    }
    Ok(())
}

/// The MPIs take turns in the usual target directory, so that all builds share their dependencies.
/// Little code differs between the MPIs, and rustc reuses the rest only in the same folder.
fn switch_to(choice: &str) -> Result<Installation> {
    let mpi =
        Installation { target_dir: workspace().join("target"), ..Installation::find(choice)? };
    succeed(&mut cargo::command(Some(&mpi), "clean --quiet --package mpi-sys"))?;
    Ok(mpi)
}

fn check_sources(open_mpi: &Installation) -> Result<()> {
    succeed(&mut cargo::command(None, "fmt --all --check"))?;
    succeed(&mut cargo::command(None, "clippy --workspace --all-targets -- --deny warnings"))?;
    succeed(&mut cargo::command(
        Some(open_mpi),
        "clippy --workspace --all-targets --all-features -- --deny warnings",
    ))?;
    let mut doc = cargo::command(Some(open_mpi), "doc --workspace --lib --all-features --no-deps");
    succeed(doc.env("RUSTDOCFLAGS", "--deny warnings"))
}

fn run_examples_on_threads(mpi: &Installation) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for example in mpi_test::build(mpi, None)?.iter().filter(|program| program.kind == "example") {
        let outcome = Launcher::THREADS.job(3, &example.path).in_folder(folder.path()).run();
        ensure!(outcome.succeeded, "the example {}: {outcome}", example.target);
        println!("ok      threads: {}, example {}", example.package(), example.target);
    }
    Ok(())
}

/// Debian's VTK is too old for VTKHDF, so these come from PyPI, into the target directory.
fn install_python_tools() -> Result<()> {
    let home = workspace().join("target/python");
    succeed(Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(&home))?;
    let mut pip = Command::new(home.join("bin/python"));
    pip.args(["-m", "pip", "install", "--quiet", "--requirement"]);
    succeed(pip.arg(workspace().join("xtask/requirements.txt")))
}

fn install_packages() -> Result<()> {
    let mut missing = Vec::new();
    for package in PACKAGES.split_whitespace() {
        let query = Command::new("dpkg-query")
            .args(["--show", "--showformat=${db:Status-Status}", package])
            .output();
        match query {
            Ok(answer) if answer.stdout == b"installed" => {}
            Ok(_) => missing.push(package),
            Err(_) => bail!(
                "this is not Debian or Ubuntu. Install what these packages hold, and drop --install:\n{PACKAGES}"
            ),
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let is_root = Command::new("id").arg("-u").output()?.stdout == b"0\n";
    let apt = |arguments: &[&str]| {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        succeed(
            command
                .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
                .args(arguments)
                .stdout(Stdio::null()),
        )
    };
    println!("Installing {}", missing.join(" "));
    apt(&["update"])?;
    apt(&[&["install", "--yes"], &missing[..]].concat())
}
