//! Compares the public API of every published crate with that of the last release.
//!
//! `cargo-semver-checks` gets rustdoc's output from us. By itself it would build all dependencies
//! again, in their newest versions, which takes minutes.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_launch::{Installation, workspace};

use crate::cargo::{self, Package, succeed};

/// The commit of the last release.
const RELEASE: &str = "2a068495ffc3aac66b51c24dca8bdd64349c48ad";

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(workspace());
    git
}

fn has_release() -> bool {
    succeeds(git().args(["cat-file", "-e", RELEASE]))
}

fn has_tool() -> bool {
    succeeds(&mut cargo::command(None, "semver-checks --version"))
}

/// Installs the newest version, since each reads the output of only a few versions of rustdoc.
pub fn install_tool() -> Result<()> {
    if has_tool() || !has_release() {
        return Ok(());
    }
    println!("Installing cargo-semver-checks");
    let mut install = cargo::command(None, "install --quiet --locked cargo-semver-checks");
    // Optimising it would take far longer than all of its checks.
    succeed(install.envs([
        ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"),
        ("CARGO_PROFILE_RELEASE_LTO", "off"),
        ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16"),
    ]))
}

/// Returns what to say if the check was skipped.
pub fn run(mpi: &Installation) -> Result<Option<String>> {
    if !has_release() {
        return Ok(Some(format!(
            "SKIPPED: THE CHECK OF THE PUBLIC API. This clone lacks the last release, commit \
             {RELEASE}. `git fetch --unshallow` gets it."
        )));
    }
    ensure!(has_tool(), "cargo-semver-checks is missing: `cargo xtask test --install` installs it");
    let (release, target) = (mpi.target_dir.join(RELEASE), &mpi.target_dir);
    let new_docs = describe(mpi, workspace(), target)?;
    if !release.join("Cargo.toml").exists() {
        // Cargo takes the same crates in another folder for the same build, so they need a target
        // directory of their own. A copy has the dependencies, and the sources are newer than it.
        std::fs::create_dir_all(release.join("target/debug"))?;
        let built = ["build", "deps", ".fingerprint"].map(|name| target.join("debug").join(name));
        succeed(Command::new("cp").arg("-Rp").args(built).arg(release.join("target/debug")))?;
        let archive = release.join("sources.tar");
        succeed(git().args(["archive", RELEASE, "--output"]).arg(&archive))?;
        succeed(Command::new("tar").arg("-xmf").arg(archive).current_dir(&release))?;
    }
    let old_docs = describe(mpi, &release, &release.join("target"))?;

    let current = published(workspace())?;
    for old in published(&release)? {
        let name = &old.name;
        let new = current.iter().find(|new| new.name == *name);
        let new = new.with_context(|| format!("the release's crate {name} is gone"))?;
        for feature in old.features.keys() {
            ensure!(new.features.contains_key(feature), "{name} has lost its feature {feature}");
        }
        // The release type is stated, so that no version number can excuse a break.
        let mut check = cargo::command(None, "semver-checks --release-type minor");
        let file = format!("{}.json", name.replace('-', "_"));
        check.arg("--baseline-rustdoc").arg(old_docs.join(&file));
        succeed(check.arg("--current-rustdoc").arg(new_docs.join(&file)))
            .with_context(|| format!("{name} has not passed the check against the release"))?;
    }
    Ok(None)
}

/// Returns the folder that holds a JSON file for each crate in `sources`.
fn describe(mpi: &Installation, sources: &Path, target: &Path) -> Result<PathBuf> {
    let mut doc =
        cargo::command(Some(mpi), "doc --workspace --lib --all-features --no-deps --quiet");
    doc.current_dir(sources).env("CARGO_TARGET_DIR", target);
    // Flags of its own keep cargo from taking the last build's web pages for this one's output.
    doc.env("RUSTDOCFLAGS", "--allow warnings");
    succeed(doc.env("RUSTDOC", workspace().join("ci/rustdoc-json.sh")))?;
    Ok(target.join("doc"))
}

fn published(sources: &Path) -> Result<Vec<Package>> {
    let packages = cargo::packages(sources)?.into_iter();
    Ok(packages.filter(|package| package.publish != Some(Vec::new())).collect())
}
