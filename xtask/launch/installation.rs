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
    Mvapich,
    Intel,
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
    /// Where cargo builds against it. A change of `MPICC` does not rebuild `mpi-sys`.
    pub target_dir: PathBuf,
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

    /// The MPI of `MPICC`, or of the `mpicc` on the `PATH`.
    pub fn of_environment() -> Result<Self> {
        Self::with_compiler(std::env::var_os("MPICC").unwrap_or("mpicc".into()).into(), None)
    }

    fn with_compiler(mpicc: PathBuf, libraries: Option<PathBuf>) -> Result<Self> {
        let file_name = mpicc.file_name().unwrap_or_default().to_string_lossy();
        // Intel's `mpirun` is a script that needs its folder on the `PATH`.
        let mpirun = mpicc.with_file_name(file_name.replace("mpicc", "mpiexec"));
        let output_of = |program: &Path, argument| {
            let output = Command::new(program).arg(argument).output();
            let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
            text.with_context(|| {
                format!("cannot run {}: is this MPI installed?", program.display())
            })
        };
        output_of(&mpicc, "-show")?;
        let mut banner = output_of(&mpirun, "--version")?;
        if banner.contains("HYDRA") {
            // MVAPICH's launcher describes itself as MPICH's does.
            let own = output_of(&mpicc.with_file_name("mpichversion"), "--version");
            banner = own.ok().filter(|own| own.starts_with("MVAPICH")).unwrap_or(banner);
        }
        let version =
            banner.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let version = version.with_context(|| format!("{} states no version", mpirun.display()))?;
        let is_old = version.starts_with(['3', '4']);
        let (name, flavour) = if banner.starts_with("Intel") {
            ("Intel MPI", Flavour::Intel)
        } else if banner.starts_with("MVAPICH") {
            ("MVAPICH", Flavour::Mvapich)
        } else if banner.contains("HYDRA") {
            ("MPICH", if is_old { Flavour::Mpich4 } else { Flavour::Mpich5 })
        } else {
            ("Open MPI", if is_old { Flavour::OpenMpi4 } else { Flavour::OpenMpi5 })
        };
        let name = format!("{name} {version}");
        let target_dir =
            crate::workspace().join("target").join(name.to_lowercase().replace(' ', "-"));
        Ok(Self { name, flavour, mpicc, mpirun, libraries, target_dir })
    }

    /// Whether its launcher is MPICH's, or comes from that.
    pub fn uses_hydra(&self) -> bool {
        !matches!(self.flavour, Flavour::OpenMpi4 | Flavour::OpenMpi5)
    }

    /// The variables under which it can make a window across TCP.
    pub fn window_variables(&self) -> &'static [(&'static str, &'static str)] {
        match self.flavour {
            Flavour::OpenMpi4 => &[("OMPI_MCA_osc", "sm,pt2pt")],
            _ => &[],
        }
    }

    /// The variables that its programs need, which a module would set.
    pub fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        let Some(libraries) = &self.libraries else { return Vec::new() };
        let mut variables = vec![("LD_LIBRARY_PATH", libraries.clone())];
        if let (Flavour::Intel, Some(prefix)) = (self.flavour, libraries.parent()) {
            variables
                .extend([("I_MPI_ROOT", prefix.into()), ("FI_PROVIDER_PATH", libraries.into())]);
        }
        variables
    }

    /// Makes `command`, such as cargo, build against it and no other.
    pub fn select_for<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        // `mpi-sys` prefers these to `MPICC`, and would build for another MPI than the launcher's.
        command.env_remove("MPI_PKG_CONFIG").env_remove("CRAY_MPICH_DIR");
        if self.libraries.is_some() {
            // The wrappers of conda-forge name a compiler that need not be installed.
            command.env("OMPI_CC", "cc").env("MPICH_CC", "cc");
        }
        command.env("MPICC", &self.mpicc).env("CARGO_TARGET_DIR", &self.target_dir);
        command.envs(self.variables())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_variable_of_the_caller_chooses_another_mpi() {
        let (mpicc, mpirun) = ("mpicc.mpich".into(), "mpiexec.mpich".into());
        let (name, flavour) = ("MPICH 4.0.2".to_owned(), Flavour::Mpich4);
        let mpi = Installation {
            name,
            flavour,
            mpicc,
            mpirun,
            libraries: None,
            target_dir: "target".into(),
        };
        let mut shell = Command::new("sh");
        shell.args(["-c", "echo $MPI_PKG_CONFIG $CRAY_MPICH_DIR $MPICC"]);
        shell.env("MPI_PKG_CONFIG", "ompi").env("CRAY_MPICH_DIR", "/opt/cray");
        assert_eq!(mpi.select_for(&mut shell).output().unwrap().stdout, b"mpicc.mpich\n");
    }
}
