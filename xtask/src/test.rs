//! Every check that a change must pass.

use std::num::NonZeroUsize;
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};
use test_launch::{Installation, Launcher, workspace};

use crate::cargo::{self, succeed};
use crate::mpi_test;

const PACKAGES: &str = include_str!("../packages.txt");

#[derive(clap::Args)]
pub struct Options {
    /// Install the missing system packages first (Debian and Ubuntu)
    #[arg(long)]
    install: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.install {
        install_packages()?;
    }
    let open_mpi = Installation::find("openmpi")?;
    succeed(&mut cargo::command(None, "fmt --all --check"))?;
    succeed(&mut cargo::command(None, "clippy --workspace --all-targets -- --deny warnings"))?;
    succeed(&mut cargo::command(
        Some(&open_mpi),
        "clippy --workspace --all-targets --all-features -- --deny warnings",
    ))?;
    let mut doc = cargo::command(Some(&open_mpi), "doc --workspace --lib --all-features --no-deps");
    succeed(doc.env("RUSTDOCFLAGS", "--deny warnings"))?;
    succeed(&mut cargo::command(None, "test --workspace --quiet"))?;
    run_examples_on_threads()?;

    let has_namespaces =
        succeed(Command::new(workspace().join("ci/cluster.sh")).args(["2", "true"]));
    for nodes in [1, 2]
        .into_iter()
        .take(if has_namespaces.is_ok() { 2 } else { 1 })
        .filter_map(NonZeroUsize::new)
    {
        for mpi in ["openmpi", "mpich"].map(String::from) {
            mpi_test::run(&mpi_test::Options {
                mpi,
                ranks: Vec::new(),
                nodes,
                large: false,
                package: None,
                filter: None,
            })?;
        }
    }
    match has_namespaces {
        Ok(()) => println!("\nAll checks passed."),
        Err(error) => println!(
            "\nSKIPPED: ALL TESTS ON SEVERAL NODES. Namespaces cannot be made here: {error:#}\nThe other checks passed."
        ),
    }
    Ok(())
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
