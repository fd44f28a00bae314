//! Every check that a change must pass.

use std::num::NonZeroUsize;
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};
use test_launch::{Installation, Launcher, workspace};

use crate::cargo::{self, succeed};
use crate::{mpi_test, semver};

const PACKAGES: &str = include_str!("../packages.txt");

#[derive(clap::Args)]
pub struct Options {
    /// Install the missing system packages (Debian and Ubuntu) and cargo-semver-checks first
    #[arg(long)]
    install: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let open_mpi = std::thread::scope(|scope| {
        // It compiles for minutes, and takes up the time that downloads and single steps leave.
        let tool = options.install.then(|| scope.spawn(semver::install_tool));
        if options.install {
            install_packages()?;
        }
        let open_mpi = switch_to("openmpi")?;
        check_sources(&open_mpi)?;
        succeed(&mut cargo::command(None, "test --workspace --quiet --no-run"))?;
        tool.map_or(Ok(()), |tool| tool.join().expect("it does not panic")).map(|()| open_mpi)
    })?;
    let mut skipped = Vec::from_iter(semver::run(&open_mpi)?);
    succeed(&mut cargo::command(None, "test --workspace --quiet"))?;
    run_examples_on_threads()?;

    let has_namespaces =
        succeed(Command::new(workspace().join("ci/cluster.sh")).args(["2", "true"]));
    let test_on = |mpi: &Installation| {
        let counts = if has_namespaces.is_ok() { 1..=2 } else { 1..=1 };
        counts.filter_map(NonZeroUsize::new).try_for_each(|nodes| {
            let (ranks, large, package, filter) = (Vec::new(), false, None, None);
            let options =
                mpi_test::Options { mpi: mpi.name.clone(), ranks, nodes, large, package, filter };
            mpi_test::run_on(mpi, &options)
        })
    };
    test_on(&open_mpi)?;
    test_on(&switch_to("mpich")?)?;
    skipped.extend(has_namespaces.err().map(|error| {
        format!("SKIPPED: ALL TESTS ON SEVERAL NODES. Namespaces cannot be made here: {error:#}")
    }));
    match skipped.is_empty() {
        true => println!("\nAll checks passed."),
        false => println!("\n{}\nThe other checks passed.", skipped.join("\n")),
    }
    Ok(())
}

/// The MPIs take turns in one target directory. Little code differs between them, and rustc reuses
/// the rest only if its output goes to the same folder.
fn switch_to(choice: &str) -> Result<Installation> {
    let target_dir = workspace().join("target/each-mpi");
    let mpi = Installation { target_dir, ..Installation::find(choice)? };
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

fn run_examples_on_threads() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for example in cargo::build(&mut cargo::command(None, "build --workspace --examples"))? {
        let outcome = Launcher::THREADS.job(3, &example.path).in_folder(folder.path()).run();
        ensure!(outcome.succeeded, "the example {}: {outcome}", example.target);
        println!("ok      threads: {}, example {}", example.package(), example.target);
    }
    Ok(())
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
