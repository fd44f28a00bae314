//! Builds C programs on ARMCI, for the tests and the benchmarks of `hpc-armci`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::Installation;

/// The routines of ScaLAPACK and LAPACK that Debian's Global Arrays refers to. No program here solves
/// anything, so none needs those libraries.
const SOLVERS: &str = "blacs_gridexit blacs_gridinfo blacs_gridinit descinit dgetrf dgetrs dsyev \
    dsygv iceil indxg2p numroc pdgetrf pdgetrs pdlamch pdpotrf pdpotri pdpotrs pdsyev pdsyevd \
    pdsyevr pdsyevx pdsygvx pzheevd pzheevr";

/// Which ARMCI a program links.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Armci {
    /// The `libarmci.so` that cargo has built for the running test or benchmark.
    Shared,
    /// The `libarmci.a` beside it.
    Static,
    /// Debian's ARMCI-MPI.
    Debian,
}

impl Armci {
    /// The library's file.
    pub fn library(self, mpi: &Installation) -> Result<PathBuf> {
        match self {
            Self::Shared => Ok(std::env::current_exe()?.with_file_name("libarmci.so")),
            Self::Static => Ok(std::env::current_exe()?.with_file_name("libarmci.a")),
            Self::Debian => mpi.debian_library("armci"),
        }
    }

    /// Completes a `compiler` command that has its sources, and runs it.
    pub fn link(self, mpi: &Installation, compiler: &mut Command, program: &Path) -> Result<()> {
        compiler.arg(self.library(mpi)?).args(["-lm", "-pthread", "-o"]).arg(program);
        let output = compiler.output()?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{compiler:?}:\n{complaints}");
        Ok(())
    }

    /// Builds `source` on Debian's Global Arrays, as that is installed.
    pub fn link_global_arrays(
        self,
        mpi: &Installation,
        source: &Path,
        program: &Path,
    ) -> Result<()> {
        let absent = |name| format!("void {name}_(void) {{ __builtin_trap(); }}\n");
        let solvers = program.with_extension("solvers.c");
        std::fs::write(&solvers, String::from_iter(SOLVERS.split(' ').map(absent)))?;
        let mut compiler = mpi.compiler();
        compiler.args([source, &solvers, &mpi.debian_library("ga")?]);
        self.link(mpi, compiler.args(["-l:libblas.so.3", "-l:libgfortran.so.5"]), program)
    }
}

impl Installation {
    /// A call of its C compiler, which optimizes a little and allows no warning.
    pub fn compiler(&self) -> Command {
        let mut compiler = Command::new(&self.mpicc);
        self.select_for(&mut compiler).args(["-O1", "-Wall", "-Werror"]);
        compiler
    }

    /// Debian's static library of this `name`, as built for an MPI with this one's binary interface.
    pub fn debian_library(&self, name: &str) -> Result<PathBuf> {
        let file = format!("lib{name}-{}.a", if self.uses_hydra() { "mpich" } else { "openmpi" });
        let answer = Command::new("cc").arg(format!("-print-file-name={file}")).output()?.stdout;
        let path = PathBuf::from(String::from_utf8(answer)?.trim_end());
        ensure!(path.is_absolute(), "{file} is missing: `cargo xtask test --install` installs it");
        Ok(path)
    }
}
