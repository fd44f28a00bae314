//! Calls cargo, with or without an MPI.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use test_launch::{Installation, workspace};

/// `arguments` are split at spaces.
pub fn command(mpi: Option<&Installation>, arguments: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // `cargo run` sets these for xtask itself, and build scripts that watch them would run again.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_PKG_"))
    {
        cargo.env_remove(name);
    }
    cargo.current_dir(workspace()).args(arguments.split(' '));
    if let Some(mpi) = mpi {
        mpi.select_for(&mut cargo);
    }
    cargo
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` ended with {status}");
    Ok(())
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: [String; 1],
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub features: BTreeMap<String, IgnoredAny>,
    /// The registries that it may go to, if not all.
    pub publish: Option<Vec<String>>,
}

/// The members of the workspace in the folder `sources`.
pub fn packages(sources: &Path) -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let mut metadata = command(None, "metadata --no-deps --format-version 1");
    Ok(serde_json::from_slice::<Metadata>(&metadata.current_dir(sources).output()?.stdout)?
        .packages)
}

pub struct Executable {
    /// The folder of its package.
    pub folder: PathBuf,
    pub target: String,
    pub kind: String,
    pub path: PathBuf,
}

impl Executable {
    pub fn package(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Runs a command that builds, and returns the programs that it made.
pub fn build(cargo: &mut Command) -> Result<Vec<Executable>> {
    #[derive(Deserialize)]
    struct Artifact {
        manifest_path: PathBuf,
        target: Target,
        executable: PathBuf,
    }
    let output =
        cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let artifacts = output
        .stdout
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok());
    let executable =
        |Artifact { mut manifest_path, target: Target { name, kind: [kind] }, executable }| {
            manifest_path.pop();
            Executable { folder: manifest_path, target: name, kind, path: executable }
        };
    let mut executables: Vec<_> = artifacts.map(executable).collect();
    executables.sort_by(|a, b| (&a.folder, &a.target).cmp(&(&b.folder, &b.target)));
    Ok(executables)
}
