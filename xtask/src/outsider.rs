//! Uses each crate as an outsider would: alone, from an empty folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_launch::{Installation, Launcher, workspace};

use crate::armci;
use crate::cargo::{self, succeed};

const CRATES: [&str; 6] =
    ["hpc-comm", "hpc-collectives", "hpc-bufsys", "hpc-strided", "hpc-rma-aggr", "hpc-gpu-env"];

/// A program that owns MPI through its own rsmpi dependency.
const HOST_PROGRAM: &str = r#"
use hpc_collectives::hpc_comm::{BoxError, Comm};
use hpc_collectives::{Collectives, Sum};
use mpi::traits::*;

fn main() -> Result<(), BoxError> {
    let universe = mpi::initialize().ok_or("MPI is in use")?;
    let comm = Comm::from_mpi(&universe.world())?;
    assert_eq!(comm.allreduce_one(1_i32, Sum)?, universe.world().size());
    universe.world().barrier();
    Ok(())
}
"#;

/// Each rank adds one to a counter on rank 0.
const ARMCI_PROGRAM: &str = r#"
#include <armci.h>
#include <message.h>

int main(void) {
    ARMCI_Init();
    int before, *counters[2];
    ARMCI_Malloc((void **)counters, sizeof(int));
    *counters[armci_msg_me()] = 0;
    ARMCI_Barrier();
    ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &before, counters[0], 1, 0);
    ARMCI_Barrier();
    int total = ARMCI_GetValueInt(counters[0], 0);
    ARMCI_Free(counters[armci_msg_me()]);
    ARMCI_Finalize();
    return total != 2;
}
"#;

#[derive(clap::Args)]
pub struct Options {
    /// openmpi, mpich, or the prefix of another installation
    #[arg(long, default_value = "openmpi")]
    mpi: String,
}

/// Where the crates come from.
enum Source {
    /// The last commit.
    Git,
    /// This folder, which holds the unpacked output of `cargo package`.
    Packages(PathBuf),
}

impl Source {
    /// A manifest's lines after `[dependencies]`. A JSON string is a TOML string too.
    fn dependency(&self, name: &str, features: &[&str]) -> Result<String> {
        Ok(match self {
            Self::Git => {
                let url = serde_json::to_string(&git_url())?;
                format!("{name} = {{ git = {url}, features = {features:?} }}\n")
            }
            Self::Packages(folder) => {
                let mut lines =
                    format!("{name} = {{ version = \"*\", features = {features:?} }}\n");
                lines += "[patch.crates-io]\n";
                for name in CRATES {
                    let path = serde_json::to_string(&folder.join(name))?;
                    lines += &format!("{name} = {{ path = {path} }}\n");
                }
                lines
            }
        })
    }
}

fn git_url() -> String {
    format!("file://{}", workspace().display())
}

pub fn run(options: &Options) -> Result<()> {
    let (mpi, scratch) = (Installation::find(&options.mpi)?, tempfile::tempdir()?);
    let outsider = Outsider { scratch: scratch.path(), mpi: &mpi };
    let packages = outsider.package()?;
    for (origin, source) in
        [("git", Source::Git), ("a package", Source::Packages(packages.clone()))]
    {
        for name in CRATES {
            let readme = fs::read_to_string(packages.join(name).join("README.md"))?;
            let example = code_blocks(&readme, "rust").next();
            let example =
                example.with_context(|| format!("the README of {name} has no example"))?;
            for features in [&[][..], &["mpi"]] {
                let dependency = source.dependency(name, features)?;
                let lock = outsider.try_project(&dependency, example, !features.is_empty())?;
                let has_cuda = lock.contains("\"cudarc\"") || lock.contains("\"nvml-wrapper\"");
                ensure!(
                    has_cuda == (name == "hpc-gpu-env"),
                    "only hpc-gpu-env may need CUDA crates"
                );
                ensure!(lock.contains("\"mpi-sys\"") != features.is_empty(), "MPI must be opt-in");
                println!("ok      the README of {name}, from {origin}, with features {features:?}");
            }
        }
    }
    let rsmpi = "mpi = { version = \"0.8\", default-features = false }\n";
    let dependencies = rsmpi.to_owned() + &Source::Git.dependency("hpc-collectives", &["mpi"])?;
    outsider.try_project(&dependencies, HOST_PROGRAM, true)?;
    println!("ok      hpc-collectives inside an rsmpi program");
    outsider.install_the_binary()?;
    println!("ok      cargo install hpc-gpu-env");
    outsider.follow_the_tutorial()?;
    println!("ok      the tutorial");
    outsider.link_armci(&options.mpi)?;
    println!("ok      a C program on hpc-armci, through pkg-config");
    Ok(())
}

/// The blocks of code in one language on a page of Markdown.
fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").filter_map(move |piece| piece.strip_prefix(language)?.strip_prefix('\n'))
}

struct Outsider<'a> {
    scratch: &'a Path,
    mpi: &'a Installation,
}

impl Outsider<'_> {
    /// All projects share one target directory, so that other people's crates are built once.
    fn cargo(&self, folder: &Path, arguments: &str) -> Command {
        let mut cargo = cargo::command(Some(self.mpi), arguments);
        cargo.current_dir(folder).env("CARGO_TARGET_DIR", self.mpi.target_dir.join("outsider"));
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
        cargo
    }

    /// Returns the folder in which the packages lie unpacked.
    fn package(&self) -> Result<PathBuf> {
        let mut package = cargo::command(None, "package --quiet --allow-dirty --package=hpc-armci");
        package.args(CRATES.map(|name| format!("--package={name}")));
        succeed(package.arg("--target-dir").arg(self.scratch))?;
        let unpacked = self.scratch.join("unpacked");
        for archive in fs::read_dir(self.scratch.join("package"))? {
            let archive = archive?.path();
            let file_name = archive.file_name().unwrap_or_default().to_string_lossy();
            let stem = file_name.strip_suffix(".crate").and_then(|stem| stem.rsplit_once('-'));
            let Some((name, _)) = stem.filter(|(name, _)| CRATES.contains(name)) else { continue };
            let folder = unpacked.join(name);
            fs::create_dir_all(&folder)?;
            let mut tar = Command::new("tar");
            succeed(tar.args(["--strip-components=1", "-xf"]).arg(&archive).current_dir(&folder))?;
            for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
                ensure!(folder.join(licence).is_file(), "the package of {name} lacks {licence}");
            }
        }
        Ok(unpacked)
    }

    /// Builds `main` in a new project and runs it on two ranks. Returns the project's lock file.
    fn try_project(&self, dependencies: &str, main: &str, uses_mpi: bool) -> Result<String> {
        let project = tempfile::tempdir_in(self.scratch)?;
        let head = "[package]\nname = \"outsider\"\nedition = \"2024\"\n[dependencies]\n";
        fs::write(project.path().join("Cargo.toml"), head.to_owned() + dependencies)?;
        fs::create_dir(project.path().join("src"))?;
        fs::write(project.path().join("src/main.rs"), format!("#![deny(warnings)]\n{main}"))?;
        let built = cargo::build(&mut self.cargo(project.path(), "build --quiet"))?;
        let launcher = Launcher { mpi: uses_mpi.then(|| self.mpi.clone()), nodes: 1 };
        succeed(&mut launcher.job(2, &built[0].path).in_folder(project.path()).command())?;
        Ok(fs::read_to_string(project.path().join("Cargo.lock"))?)
    }

    fn follow_the_tutorial(&self) -> Result<()> {
        let page = fs::read_to_string(workspace().join("docs/tutorial.md"))?;
        std::os::unix::fs::symlink(workspace(), self.scratch.join("this-workspace"))?;
        succeed(&mut self.cargo(self.scratch, "new --quiet heat"))?;
        let project = self.scratch.join("heat");
        for (file, language) in [("Cargo.toml", "toml"), ("src/main.rs", "rust")] {
            fs::write(project.join(file), String::from_iter(code_blocks(&page, language)))?;
        }
        succeed(&mut self.cargo(&project, "test --quiet"))?;
        let built = cargo::build(&mut self.cargo(&project, "build --quiet --features mpi"))?;
        let launcher = Launcher { mpi: Some(self.mpi.clone()), nodes: 1 };
        let outcome = launcher.job(2, &built[0].path).in_folder(&project).run();
        let is_as_told = !outcome.stdout.is_empty() && page.contains(&outcome.stdout);
        ensure!(outcome.succeeded && is_as_told, "the tutorial's program: {outcome}");
        Ok(())
    }

    /// Follows the README of `hpc-armci`.
    fn link_armci(&self, mpi: &str) -> Result<()> {
        let (prefix, program) = (self.scratch.join("armci"), self.scratch.join("counter"));
        armci::run(&armci::Options { mpi: mpi.to_owned(), prefix: prefix.clone() })?;
        fs::write(program.with_extension("c"), ARMCI_PROGRAM)?;
        let mut shell = Command::new("sh");
        self.mpi.select_for(&mut shell);
        shell.args(["-c", r#""$MPICC" counter.c $(pkg-config --cflags --libs armci) -o counter"#]);
        succeed(
            shell.current_dir(self.scratch).env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")),
        )?;
        let launcher = Launcher { mpi: Some(self.mpi.clone()), nodes: 1 };
        succeed(&mut launcher.job(2, program).env("LD_LIBRARY_PATH", prefix.join("lib")).command())
    }

    fn install_the_binary(&self) -> Result<()> {
        let mut install =
            self.cargo(self.scratch, "install --quiet --debug --features mpi,cli --root .");
        succeed(install.args(["--git", &git_url(), "hpc-gpu-env"]))?;
        let launcher = Launcher { mpi: Some(self.mpi.clone()), nodes: 1 };
        succeed(&mut launcher.job(2, self.scratch.join("bin/hpc-gpu-env")).command())
    }
}
