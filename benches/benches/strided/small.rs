//! Every rank works on single elements of the next rank's window, or on one counter of rank 0.

use std::hint::black_box;
use std::sync::atomic::{AtomicI64, Ordering, fence};

use hpc_benches::{BoxError, Case, Side, Suite, by_hand};
use hpc_strided::Window;

/// The puts of a burst lie this many elements apart.
const STRIDE: usize = 8;
const LEN: usize = 64 * STRIDE;

#[derive(Clone, Copy, PartialEq)]
enum Calls {
    /// So many, and then one flush.
    Puts(usize),
    Get,
    /// On rank 0 if all ranks share the counter.
    FetchAdd {
        is_shared: bool,
    },
}

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let (comm, mut window) = (suite.comm(), Window::<i64>::new(suite.comm(), LEN)?);
    #[cfg(feature = "mpi")]
    let mut theirs = crate::by_hand::Window::new(comm, LEN)?;
    for (name, calls, peer, targets) in [
        ("put with flush, 8 B", Calls::Puts(1), "MPI_Put", [1.5, 1.0]),
        ("get, 8 B", Calls::Get, "MPI_Get", [1.5, 1.0]),
        ("64 puts of 8 B, one flush", Calls::Puts(64), "MPI_Put", [1.5, 1.0]),
        (
            "fetch_add, a counter for each rank",
            Calls::FetchAdd { is_shared: false },
            "MPI_Fetch_and_op",
            [2.0, 1.2],
        ),
        (
            "fetch_add, one counter",
            Calls::FetchAdd { is_shared: true },
            "MPI_Fetch_and_op",
            [2.0, 1.2],
        ),
    ] {
        let is_shared = calls == Calls::FetchAdd { is_shared: true };
        let target = if is_shared { 0 } else { (comm.rank() + 1) % comm.size() };
        suite.measure(Case::new(&format!("strided/small/{name}"), &[peer], targets), |side, timer| {
            let (mut steps, mut found) = (0_i64, [0_i64]);
            let check = |local: &[i64], steps: i64, found: i64| match calls {
                Calls::Puts(count) => assert!(local.iter().step_by(STRIDE).take(count).all(|&put| put == steps)),
                Calls::Get => assert_eq!(found, -1),
                _ if is_shared => assert!(comm.rank() > 0 || local[0] == steps * comm.size() as i64 - 1),
                _ => assert_eq!((local[0], found), (steps - 1, steps - 2)),
            };
            match side {
                Side::Ours => {
                    window.local_mut().fill(-1);
                    window.epoch(|rma| {
                        timer.repeat(|| {
                            steps += 1;
                            match calls {
                                Calls::Puts(count) => {
                                    for index in (0..count).map(|put| put * STRIDE) {
                                        rma.put(target, index..index + 1, [steps])?;
                                    }
                                    rma.flush(target)?;
                                }
                                Calls::Get => rma.get(target, 0..1, &mut found)?,
                                Calls::FetchAdd { .. } => found = [rma.fetch_add(target, 0, 1)?],
                            }
                            Ok(())
                        })
                    })?;
                    check(window.local(), steps, found[0]);
                }
                Side::Peer(_) => by_hand! {
                    use crate::patches::Remote;
                    bytemuck::cast_slice_mut(theirs.local()).fill(-1_i64);
                    theirs.barrier();
                    let (int, rank, window, into) = (RSMPI_INT64_T, target as i32, theirs.raw, found.as_mut_ptr().cast());
                    timer.repeat(|| {
                        steps += 1;
                        match calls {
                            Calls::Puts(count) => (0..count).for_each(|put| {
                                MPI_Put((&raw const steps).cast(), 1, int, rank, (put * STRIDE) as MPI_Aint, 1, int, window);
                            }),
                            Calls::Get => _ = MPI_Get(into, 1, int, rank, 0, 1, int, window),
                            Calls::FetchAdd { .. } => {
                                MPI_Fetch_and_op(std::ptr::from_ref(&1_i64).cast(), into, int, rank, 0, RSMPI_SUM, window);
                            }
                        }
                        match calls {
                            Calls::Puts(_) => MPI_Win_flush(rank, window),
                            _ => MPI_Win_flush_local(rank, window),
                        };
                        Ok(())
                    })?;
                    theirs.barrier();
                    check(bytemuck::cast_slice(theirs.local()), steps, found[0]);
                },
                Side::Limit => {
                    let own = [const { AtomicI64::new(0) }; LEN];
                    timer.repeat(|| {
                        let own = black_box(&own);
                        match calls {
                            Calls::Puts(count) => {
                                (0..count).for_each(|put| own[put * STRIDE].store(1, Ordering::Release));
                                fence(Ordering::SeqCst);
                            }
                            Calls::Get => _ = black_box(own[0].load(Ordering::Acquire)),
                            Calls::FetchAdd { .. } => _ = black_box(own[0].fetch_add(1, Ordering::AcqRel)),
                        }
                        Ok(())
                    })?;
                }
            }
            Ok(())
        })?;
    }
    window.close()?;
    let case = Case::new("strided/set-up/a window of 4 KiB", &["MPI_Win_allocate"], [0.0; 2]);
    suite.measure(case, |side, timer| match side {
        Side::Ours => timer.repeat(|| Ok(Window::<i64>::new(comm, LEN)?.close()?)),
        Side::Limit => timer.repeat(|| Ok(comm.barrier()?)),
        Side::Peer(_) => timer.repeat(|| by_hand! {
            let (mut start, mut window) = (std::ptr::null_mut::<i64>(), RSMPI_WIN_NULL);
            MPI_Win_allocate(8 * LEN as MPI_Aint, 8, RSMPI_INFO_NULL, RSMPI_COMM_WORLD, (&raw mut start).cast(), &mut window);
            MPI_Win_free(&mut window);
            Ok(())
        }),
    })?;
    let peers = &["MPI_Win_lock_all, MPI_Win_unlock_all and a barrier after each"];
    let case = Case::new("strided/set-up/open and close", peers, [0.0; 2]);
    let mut ours = Some(Window::<i64>::new(comm, LEN)?);
    suite.measure(case, |side, timer| match side {
        Side::Ours => timer.repeat(|| {
            ours = Some(ours.take().ok_or("an earlier call failed")?.open()?.close()?);
            Ok(())
        }),
        Side::Limit => timer.repeat(|| Ok(comm.barrier().and_then(|()| comm.barrier())?)),
        Side::Peer(_) => by_hand! {
            let (mut start, mut window) = (std::ptr::null_mut::<i64>(), RSMPI_WIN_NULL);
            MPI_Win_allocate(8 * LEN as MPI_Aint, 8, RSMPI_INFO_NULL, RSMPI_COMM_WORLD, (&raw mut start).cast(), &mut window);
            let outcome = timer.repeat(|| {
                MPI_Win_lock_all(MPI_MODE_NOCHECK as i32, window);
                MPI_Barrier(RSMPI_COMM_WORLD);
                MPI_Win_unlock_all(window);
                MPI_Barrier(RSMPI_COMM_WORLD);
                Ok(())
            });
            MPI_Win_free(&mut window);
            outcome
        },
    })
}
