//! Making a communicator and freeing it again, and its first long sum.

use hpc_benches::{BoxError, Case, Handover, Side, Suite, by_hand};
use hpc_collectives::{Collectives, Sum};

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let (comm, mut limit) = (suite.comm(), Handover::new(suite.comm())?);
    let key = comm.size() - comm.rank();
    for (name, splits, bytes, target) in [
        ("comm/communicators/duplicate", false, 0, 1.0),
        ("comm/communicators/split", true, 0, 1.0),
        ("comm/communicators/split, then a sum of 256 KiB", true, 256 << 10, 0.5),
    ] {
        let mut data = vec![0.0; suite.scale() * bytes / 8];
        suite.measure(Case::new(name, &["MPI's calls"], [target; 2]), |side, timer| {
            if side == Side::Limit {
                return limit.time(timer, size_of_val(&data[..]), false);
            }
            timer.repeat(|| {
                data.fill(1.0);
                let rank = match side {
                    Side::Ours => {
                        let made = if splits { comm.split(0, key)? } else { comm.duplicate()? };
                        (bytes > 0).then(|| made.allreduce(&mut data, Sum)).transpose()?;
                        made.rank()
                    }
                    _ => by_hand! {
                        let (mut made, mut rank) = (RSMPI_COMM_NULL, 0);
                        match splits {
                            true => MPI_Comm_split(RSMPI_COMM_WORLD, 0, key as i32, &mut made),
                            false => MPI_Comm_dup(RSMPI_COMM_WORLD, &mut made),
                        };
                        if bytes > 0 {
                            let (start, len) = (data.as_mut_ptr().cast(), data.len() as i32);
                            MPI_Allreduce(hpc_benches::in_place(), start, len, RSMPI_DOUBLE, RSMPI_SUM, made);
                        }
                        MPI_Comm_rank(made, &mut rank);
                        MPI_Comm_free(&mut made);
                        rank as usize
                    },
                };
                assert_eq!(rank, if splits { key - 1 } else { comm.rank() });
                assert!(data.last().is_none_or(|&sum| sum == comm.size() as f64));
                Ok(())
            })
        })?;
    }
    Ok(())
}
