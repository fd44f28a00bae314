//! Finds an MPI's compiler and launcher.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

/// The MPIs whose launchers take different options.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Flavour {
    OpenMpi4,
    OpenMpi5,
    Mpich4,
    Mpich5,
}

/// One installed MPI.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Installation {
    /// Such as `Open MPI 4.1.4`.
    pub name: String,
    /// Which options its launcher takes.
    pub flavour: Flavour,
    /// Its C compiler.
    pub mpicc: PathBuf,
    /// Its launcher.
    pub mpirun: PathBuf,
    /// Where its libraries are, if the system does not look there.
    pub libraries: Option<PathBuf>,
}

impl Installation {
    /// `choice` is `openmpi` or `mpich` for Debian's, or the prefix of any other installation.
    pub fn find(choice: &str) -> Result<Self> {
        match choice.trim().to_lowercase().replace([' ', '-'], "").as_str() {
            name @ ("openmpi" | "mpich") => {
                Self::with_compiler(format!("mpicc.{name}").into(), None)
            }
            _ if Path::new(choice).join("bin/mpicc").exists() => {
                let prefix = std::path::absolute(choice)?;
                Self::with_compiler(prefix.join("bin/mpicc"), Some(prefix.join("lib")))
            }
            _ => bail!("{choice:?} is not openmpi, mpich, or a folder that holds bin/mpicc"),
        }
    }

    /// The MPI that a plain `cargo build --features mpi` uses.
    pub fn of_environment() -> Result<Self> {
        Self::with_compiler(std::env::var_os("MPICC").unwrap_or("mpicc".into()).into(), None)
    }

    fn with_compiler(mpicc: PathBuf, libraries: Option<PathBuf>) -> Result<Self> {
        let file_name = mpicc.file_name().unwrap_or_default().to_string_lossy();
        let mpirun = mpicc.with_file_name(file_name.replace("mpicc", "mpirun"));
        let output_of = |program: &Path, argument| {
            let output = Command::new(program).arg(argument).output();
            output.with_context(|| {
                format!("cannot run {}: is this MPI installed?", program.display())
            })
        };
        output_of(&mpicc, "-show")?;
        let banner = String::from_utf8_lossy(&output_of(&mpirun, "--version")?.stdout).into_owned();
        let version =
            banner.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let version = version.with_context(|| format!("{} states no version", mpirun.display()))?;
        let is_old = version.starts_with(['3', '4']);
        let (name, flavour) = match banner.contains("HYDRA") {
            true => ("MPICH", if is_old { Flavour::Mpich4 } else { Flavour::Mpich5 }),
            false => ("Open MPI", if is_old { Flavour::OpenMpi4 } else { Flavour::OpenMpi5 }),
        };
        Ok(Self { name: format!("{name} {version}"), flavour, mpicc, mpirun, libraries })
    }

    /// Whether this is some version of MPICH.
    pub fn is_mpich(&self) -> bool {
        matches!(self.flavour, Flavour::Mpich4 | Flavour::Mpich5)
    }

    /// The variables under which it can make a window across TCP.
    pub fn window_variables(&self) -> &'static [(&'static str, &'static str)] {
        match self.flavour {
            Flavour::OpenMpi4 => &[("OMPI_MCA_osc", "sm,pt2pt")],
            _ => &[],
        }
    }

    /// Its own target directory: a change of `MPICC` does not rebuild `mpi-sys`.
    pub fn target_dir(&self) -> PathBuf {
        crate::workspace().join("target").join(self.name.to_lowercase().replace(' ', "-"))
    }

    /// The variables under which cargo builds against it.
    pub fn build_variables(&self) -> Vec<(&'static str, PathBuf)> {
        let mut variables =
            vec![("MPICC", self.mpicc.clone()), ("CARGO_TARGET_DIR", self.target_dir())];
        if let Some(libraries) = &self.libraries {
            // The wrappers of conda-forge name a compiler that need not be installed.
            variables.extend([
                ("OMPI_CC", "cc".into()),
                ("MPICH_CC", "cc".into()),
                ("LD_LIBRARY_PATH", libraries.clone()),
            ]);
        }
        variables
    }
}
