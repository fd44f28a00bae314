//! PETSc's star forest, as a peer. Debian's PETSc has indices of 32 bits.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use mpi_sys::{MPI_Comm, MPI_Datatype, MPI_Op, RSMPI_COMM_WORLD, RSMPI_DOUBLE, RSMPI_SUM};

type Sf = *mut c_void;
const COPY_VALUES: i32 = 0;

unsafe extern "C" {
    fn PetscInitializeNoArguments() -> i32;
    fn PetscSFCreate(comm: MPI_Comm, sf: *mut Sf) -> i32;
    fn PetscSFSetGraph(
        sf: Sf,
        roots: i32,
        leaves: i32,
        local: *mut i32,
        _: i32,
        remote: *mut [i32; 2],
        _: i32,
    ) -> i32;
    fn PetscSFSetUp(sf: Sf) -> i32;
    fn PetscSFDestroy(sf: *mut Sf) -> i32;
    fn PetscSFBcastBegin(
        sf: Sf,
        unit: MPI_Datatype,
        from: *const f64,
        to: *mut f64,
        op: MPI_Op,
    ) -> i32;
    fn PetscSFBcastEnd(
        sf: Sf,
        unit: MPI_Datatype,
        from: *const f64,
        to: *mut f64,
        op: MPI_Op,
    ) -> i32;
    fn PetscSFReduceBegin(
        sf: Sf,
        unit: MPI_Datatype,
        from: *const f64,
        to: *mut f64,
        op: MPI_Op,
    ) -> i32;
    fn PetscSFReduceEnd(
        sf: Sf,
        unit: MPI_Datatype,
        from: *const f64,
        to: *mut f64,
        op: MPI_Op,
    ) -> i32;
    /// `MPI_REPLACE`, which `mpi-sys` lacks and `hpc-comm` links in.
    safe fn hpc_comm_replace() -> MPI_Op;
}

pub struct StarForest {
    sf: Sf,
    lens: [usize; 2],
}

impl StarForest {
    pub fn new(owned: usize, wanted: &[(usize, usize)]) -> Self {
        let mut remote =
            Vec::from_iter(wanted.iter().map(|&(rank, index)| [rank as i32, index as i32]));
        let (mut sf, roots, leaves) = (null_mut(), owned as i32, wanted.len() as i32);
        // SAFETY: PETSc copies the pairs, and a second initialisation does nothing.
        let codes = unsafe {
            [
                PetscInitializeNoArguments(),
                PetscSFCreate(RSMPI_COMM_WORLD, &mut sf),
                PetscSFSetGraph(
                    sf,
                    roots,
                    leaves,
                    null_mut(),
                    COPY_VALUES,
                    remote.as_mut_ptr(),
                    COPY_VALUES,
                ),
                PetscSFSetUp(sf),
            ]
        };
        assert_eq!(codes, [0; 4]);
        Self { sf, lens: [owned, wanted.len()] }
    }

    pub fn round(&self, is_forward: bool, own: &mut [f64], ghosts: &mut [f64]) {
        assert_eq!([own.len(), ghosts.len()], self.lens);
        let (sf, own, ghosts) = (self.sf, own.as_mut_ptr(), ghosts.as_mut_ptr());
        // SAFETY: the slices have the graph's lengths.
        unsafe {
            if is_forward {
                PetscSFBcastBegin(sf, RSMPI_DOUBLE, own, ghosts, hpc_comm_replace());
                PetscSFBcastEnd(sf, RSMPI_DOUBLE, own, ghosts, hpc_comm_replace());
            } else {
                PetscSFReduceBegin(sf, RSMPI_DOUBLE, ghosts, own, RSMPI_SUM);
                PetscSFReduceEnd(sf, RSMPI_DOUBLE, ghosts, own, RSMPI_SUM);
            }
        }
    }
}

impl Drop for StarForest {
    fn drop(&mut self) {
        // SAFETY: it was made by `new`.
        unsafe { PetscSFDestroy(&mut self.sf) };
    }
}
