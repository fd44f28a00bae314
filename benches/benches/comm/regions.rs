//! Regions and the profile, beside timers made of `MPI_Wtime`.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite, by_hand};

const NAMES: [&str; 4] = ["forces", "halo", "migration", "output"];

/// It must come last, since a profile that has started cannot be stopped.
pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let (comm, mut totals) = (suite.comm(), [0.0; NAMES.len()]);
    for (name, is_on) in
        [("comm/four regions/no profile", false), ("comm/four regions/recorded", true)]
    {
        is_on.then(|| comm.start_profile()).transpose()?;
        suite.measure(Case::new(name, &["MPI_Wtime"], [0.0; 2]), |side, timer| {
            timer.repeat(|| {
                for (name, total) in NAMES.into_iter().zip(&mut totals) {
                    match side {
                        Side::Ours => drop(black_box(comm.region(name))),
                        Side::Limit => *black_box(total) += 0.0,
                        Side::Peer(_) => {
                            let start: f64 = by_hand!(RSMPI_Wtime());
                            let end: f64 = by_hand!(RSMPI_Wtime());
                            *black_box(total) += end - start;
                        }
                    }
                }
                Ok(())
            })
        })?;
    }
    // The peer learns only the totals, and nothing of waiting or traffic.
    let mut all = vec![0.0_f64; totals.len() * comm.size()];
    let case = Case::new("comm/profile/gathering it", &["MPI_Gather of the timers"], [0.0; 2]);
    suite.measure(case, |side, timer| {
        timer.repeat(|| {
            match side {
                Side::Ours => assert_eq!(comm.profile()?.is_some(), comm.rank() == 0),
                Side::Limit => comm.barrier()?,
                Side::Peer(_) => by_hand! {
                    let (own, all, len) = (totals.as_ptr().cast(), all.as_mut_ptr().cast(), totals.len() as i32);
                    MPI_Gather(own, len, RSMPI_DOUBLE, all, len, RSMPI_DOUBLE, 0, RSMPI_COMM_WORLD);
                },
            }
            Ok(())
        })
    })
}
