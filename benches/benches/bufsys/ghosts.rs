//! Each rank mirrors a scattered quarter of its partner's entries, in ascending order.
//!
//! So the ghosts lie end to end, and MPI receives them, or sends them back, without a copy.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite, Timer, by_hand};
use hpc_bufsys::GhostPlan;
use hpc_collectives::Sum;

const LOOPS: (&str, &str, f64) = ("ghost plan", "loops and persistent requests", 1.3);
#[cfg(petsc)]
const PETSC: (&str, &str, f64) = ("ghost plan beside PETSc", "PetscSF", 2.0);

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let comm = suite.comm();
    let partner = (comm.rank() ^ 1).min(comm.size() - 1);
    #[cfg(not(petsc))]
    if comm.rank() == 0 && suite.wants("bufsys/ghost plan beside PETSc") {
        println!("PETSc is skipped: it is not installed for this MPI");
    }
    for (family, peer, target) in [
        LOOPS,
        #[cfg(petsc)]
        PETSC,
    ] {
        for (count, is_forward) in
            [16, 512, 16_384, 500_000].into_iter().flat_map(|n| [(n, true), (n, false)])
        {
            let name = format!(
                "bufsys/{family}/{} {count}",
                if is_forward { "forward" } else { "reverse" }
            );
            if !suite.wants(&name) {
                continue;
            }
            let mut arrays = Arrays::new(count * suite.scale(), partner, is_forward);
            let wanted = arrays.wanted();
            let mut plan = GhostPlan::from_owners(comm, arrays.own.len(), &wanted)?;
            #[cfg(petsc)]
            let forest = crate::petsc::StarForest::new(arrays.own.len(), &wanted);
            suite.measure(Case::new(&name, &[peer], [target, 0.9]), |side, timer| match side {
                Side::Ours if is_forward => {
                    arrays.time(timer, |own, ghosts, _| Ok(plan.forward(own, ghosts)?))
                }
                Side::Ours => {
                    arrays.time(timer, |own, ghosts, _| Ok(plan.reverse(ghosts, own, Sum)?))
                }
                Side::Limit => arrays.time(timer, |own, ghosts, indices| {
                    copy(is_forward, black_box(own), ghosts, indices);
                    Ok(())
                }),
                #[cfg(petsc)]
                Side::Peer(_) if peer == PETSC.1 => arrays.time(timer, |own, ghosts, _| {
                    forest.round(is_forward, own, ghosts);
                    Ok(())
                }),
                Side::Peer(_) => arrays.time_loops(timer),
            })?;
        }
    }
    let arrays = Arrays::new(16_384 * suite.scale(), partner, true);
    let (owned, wanted) = (arrays.own.len(), arrays.wanted());
    let global = Vec::from_iter(wanted.iter().map(|(rank, index)| (rank * owned + index) as u64));
    let peers: &[&str] = if cfg!(petsc) { &["PetscSF, told the owners"] } else { &[] };
    suite.measure(
        Case::new("bufsys/set-up/a plan of 16384 ghosts", peers, [0.0; 2]),
        |side, timer| {
            timer.repeat(|| match side {
                Side::Ours => Ok(GhostPlan::from_global(comm, owned, &global).map(drop)?),
                #[cfg(petsc)]
                Side::Peer(_) => {
                    drop(crate::petsc::StarForest::new(owned, &wanted));
                    Ok(())
                }
                _ => Ok(comm.barrier()?),
            })
        },
    )
}

/// Gathers the entries at `indices`, or adds to them, with no check of their bounds.
#[allow(unsafe_code)]
#[inline]
fn copy(is_forward: bool, own: &mut [f64], packed: &mut [f64], indices: &[u32]) {
    for (value, &index) in packed.iter_mut().zip(indices) {
        // SAFETY: `Arrays::new` draws the indices inside `own`.
        let entry = unsafe { own.get_unchecked_mut(index as usize) };
        if is_forward { *value = *entry } else { *entry += *value }
    }
}

struct Arrays {
    own: Vec<f64>,
    ghosts: Vec<f64>,
    /// The same on all ranks.
    indices: Vec<u32>,
    partner: usize,
    is_forward: bool,
}

impl Arrays {
    fn new(count: usize, partner: usize, is_forward: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let indices = (0..count as u32).map(|ghost| 4 * ghost + rng.u32(..4)).collect();
        Self { own: vec![0.0; 4 * count], ghosts: vec![0.0; count], indices, partner, is_forward }
    }

    fn wanted(&self) -> Vec<(usize, usize)> {
        self.indices.iter().map(|&index| (self.partner, index as usize)).collect()
    }

    /// Times `round`, and checks that the values have arrived.
    fn time(
        &mut self,
        timer: &mut Timer<'_>,
        mut round: impl FnMut(&mut [f64], &mut [f64], &[u32]) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let (Self { own, ghosts, indices, is_forward, .. }, mut rounds) = (self, 0.0);
        own.iter_mut().zip(0..).for_each(|(entry, index)| *entry = f64::from(index));
        ghosts.fill(-1.0);
        timer.repeat(|| {
            rounds += 1.0;
            round(own, ghosts, indices)
        })?;
        let is_right = |(&index, &ghost): (&u32, &f64)| match *is_forward {
            true => ghost == f64::from(index),
            false => own[index as usize] == f64::from(index) - rounds,
        };
        assert!(indices.iter().zip(&*ghosts).all(is_right));
        Ok(())
    }

    fn time_loops(&mut self, timer: &mut Timer<'_>) -> Result<(), BoxError> {
        by_hand! {
            let (mut packed, mut requests) = (self.ghosts.clone(), [RSMPI_REQUEST_NULL; 2]);
            let (len, peer, is_forward) = (packed.len() as i32, self.partner as i32, self.is_forward);
            let mut ends = [packed.as_mut_ptr(), self.ghosts.as_mut_ptr()];
            ends.rotate_left(usize::from(!is_forward));
            MPI_Recv_init(ends[1].cast(), len, RSMPI_DOUBLE, peer, 0, RSMPI_COMM_WORLD, &mut requests[0]);
            MPI_Send_init(ends[0].cast(), len, RSMPI_DOUBLE, peer, 0, RSMPI_COMM_WORLD, &mut requests[1]);
            let timed = self.time(timer, |own, _, indices| {
                MPI_Start(&mut requests[0]);
                if is_forward {
                    copy(true, own, &mut packed, indices);
                }
                MPI_Start(&mut requests[1]);
                MPI_Waitall(2, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
                if !is_forward {
                    copy(false, own, &mut packed, indices);
                }
                Ok(())
            });
            requests.iter_mut().for_each(|request| _ = MPI_Request_free(request));
            timed
        }
    }
}
