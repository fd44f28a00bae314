//! The parallel half of conjugate gradients, on plain MPI.
//!
//! Ghosts travel by persistent requests, straight into their place. Entries that lie end to end are
//! sent without packing.

use std::ffi::{c_int, c_void};

use hpc_benches::BoxError;
use hpc_benches::Clock;
use hpc_collectives::ExactSum;
use mini_apps::cg::{Matrix, Solver};
use mpi_sys::*;

unsafe extern "C" fn merge(
    from: *mut c_void,
    to: *mut c_void,
    _: *mut c_int,
    _: *mut MPI_Datatype,
) {
    let (from, to) = (from.cast::<ExactSum>(), to.cast::<ExactSum>());
    let mut sum = unsafe { to.read_unaligned() };
    sum.merge(&unsafe { from.read_unaligned() });
    unsafe { to.write_unaligned(sum) };
}

fn starts(counts: &[i32]) -> Vec<i32> {
    counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect()
}

pub fn run<'a>(matrix: &Matrix, clock: &'a Clock) -> Result<Solver<'a>, BoxError> {
    unsafe {
        let (world, double, int) = (RSMPI_COMM_WORLD, RSMPI_DOUBLE, RSMPI_INT32_T);
        let (mut rank, mut size) = (0, 0);
        MPI_Comm_rank(world, &mut rank);
        MPI_Comm_size(world, &mut size);
        let (rank, size, rows) = (rank as usize, size as usize, matrix.rows());
        let firsts = Vec::from_iter((0..=size).map(|at| rows / size * at + at.min(rows % size)));
        let mut cg = Solver::new(matrix, firsts[rank]..firsts[rank + 1], clock);

        let (mut ghost_counts, mut send_counts) = (vec![0; size], vec![0; size]);
        let mut wanted = Vec::new();
        for &ghost in &cg.ghosts {
            let owner = firsts.partition_point(|&first| first <= ghost as usize) - 1;
            ghost_counts[owner] += 1;
            wanted.push((ghost as usize - firsts[owner]) as i32);
        }
        let (from, to) = (ghost_counts.as_ptr(), send_counts.as_mut_ptr());
        MPI_Alltoall(from.cast(), 1, int, to.cast(), 1, int, world);
        let (ghost_starts, send_starts) = (starts(&ghost_counts), starts(&send_counts));
        let mut asked = vec![0_i32; send_counts.iter().sum::<i32>() as usize];
        let (out, into) = (wanted.as_ptr().cast(), asked.as_mut_ptr().cast());
        let (out_at, into_at) = (ghost_starts.as_ptr(), send_starts.as_ptr());
        MPI_Alltoallv(out, from, out_at, int, into, send_counts.as_ptr(), into_at, int, world);

        let (mut exact, mut add) = (RSMPI_DATATYPE_NULL, RSMPI_SUM);
        MPI_Type_contiguous(size_of::<ExactSum>() as i32, RSMPI_UINT8_T, &mut exact);
        MPI_Type_commit(&mut exact);
        MPI_Op_create(Some(merge), 1, &mut add);
        let total = |sum: &mut [ExactSum]| {
            MPI_Allreduce(hpc_benches::in_place(), sum.as_mut_ptr().cast(), 1, exact, add, world)
        };

        let (mut packed, mut scattered) = (vec![0.0; asked.len()], Vec::new());
        let mut requests = Vec::new();
        total(cg.residual());
        while let Some((own, ghosts)) = cg.next_direction()? {
            for peer in 0..if requests.is_empty() { size } else { 0 } {
                let mut request = RSMPI_REQUEST_NULL;
                if let count @ 1.. = ghost_counts[peer] {
                    let into = ghosts.as_mut_ptr().add(ghost_starts[peer] as usize).cast();
                    MPI_Recv_init(into, count, double, peer as i32, 0, world, &mut request);
                    requests.push(request);
                }
                if let count @ 1.. = send_counts[peer] {
                    let part = send_starts[peer] as usize..(send_starts[peer] + count) as usize;
                    let mut from = own.as_ptr().add(asked[part.start] as usize);
                    if asked[part.end - 1] - asked[part.start] >= count {
                        from = packed.as_ptr().add(part.start);
                        scattered.extend(part);
                    }
                    MPI_Send_init(from.cast(), count, double, peer as i32, 0, world, &mut request);
                    requests.push(request);
                }
            }
            scattered.iter().for_each(|&at| packed[at] = own[asked[at] as usize]);
            MPI_Startall(requests.len() as i32, requests.as_mut_ptr());
            MPI_Waitall(requests.len() as i32, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
            total(cg.multiply());
            total(cg.advance()?);
        }
        requests.iter_mut().for_each(|request| _ = MPI_Request_free(request));
        MPI_Op_free(&mut add);
        MPI_Type_free(&mut exact);
        Ok(cg)
    }
}
