//! Links the peers that are libraries of their own, if they are installed for the MPI in use.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const ARMCI: &str = "int ARMCI_Init(void); int main() { return ARMCI_Init(); }";
/// Debian builds FFTW for Open MPI only.
const FFTW: &str = "#include <fftw3-mpi.h>\nint main() { fftw_mpi_init(); return OPEN_MPI; }";
/// Parallel HDF5 is built for one MPI only.
const HDF5: &str = "#include <mpi.h>\nint H5open(void);
    int main() { _Static_assert(OMPI_MAJOR_VERSION == 4, \"\"); return H5open(); }";
/// Debian's PETSc refuses any MPI but the one that it was built with.
const PETSC: &str = "#include <mpi.h>\nint PetscInitializeNoArguments(void);
    int main() { _Static_assert(OMPI_MAJOR_VERSION == 4, \"\"); return PetscInitializeNoArguments(); }";

/// The `cfg`, a program that needs the peer, and Debian's names of its libraries. The first ARMCI
/// links with Open MPI only, while the second would link with any MPI.
const PEERS: [(&str, &str, &[&[&str]]); 4] = [
    ("armci", ARMCI, &[&["armci-openmpi"], &["armci-mpich"]]),
    ("fftw", FFTW, &[&["fftw3_mpi", "fftw3"]]),
    ("hdf5", HDF5, &[&["hdf5_openmpi"]]),
    ("petsc", PETSC, &[&["petsc_real"]]),
];

fn main() -> std::io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(armci, fftw, hdf5, petsc)");
    println!("cargo::rerun-if-env-changed=MPICC");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for (name, program, choices) in PEERS.into_iter().filter(|_| cfg!(feature = "mpi")) {
        fs::write(folder.join("probe.c"), program)?;
        for libraries in choices {
            let mut link = Command::new(env::var_os("MPICC").unwrap_or("mpicc".into()));
            link.current_dir(&folder).arg("probe.c");
            link.args(libraries.iter().chain(&["m"]).map(|library| format!("-l{library}")));
            if link.output()?.status.success() {
                libraries.iter().for_each(|library| println!("cargo::rustc-link-lib={library}"));
                println!("cargo::rustc-cfg={name}");
                break;
            }
        }
    }
    Ok(())
}
