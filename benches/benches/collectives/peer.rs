//! What a careful MPI programmer writes, on `MPI_COMM_WORLD`.

use hpc_benches::by_hand;

/// The counts, displacements and receive buffer of a call with a `v`, kept between calls.
pub struct Receiver {
    counts: Vec<i32>,
    starts: Vec<i32>,
    send_starts: Vec<i32>,
    pub data: Vec<f64>,
}

impl Receiver {
    pub fn new(ranks: usize) -> Self {
        let zeros = vec![0; ranks];
        Self { counts: zeros.clone(), starts: zeros.clone(), send_starts: zeros, data: Vec::new() }
    }
}

/// Returns the total.
fn displace(counts: &[i32], starts: &mut [i32]) -> usize {
    let place = |total: i32, (start, count): (&mut i32, &i32)| {
        *start = total;
        total + count
    };
    starts.iter_mut().zip(counts).fold(0, place) as usize
}

/// The ways to make a long sum. In one call, MPI allocates a buffer and takes its page faults.
pub const SUMS: [&str; 3] =
    ["MPI_Allreduce", "MPI_Allreduce in pieces of 2 MiB", "MPI_Allreduce in pieces of 128 KiB"];
pub const PIECES: [usize; 3] = [usize::MAX, 2 << 17, 128 << 7];

pub fn allreduce(data: &mut [f64]) {
    by_hand! {
        let (start, len) = (data.as_mut_ptr().cast(), data.len() as i32);
        MPI_Allreduce(hpc_benches::in_place(), start, len, RSMPI_DOUBLE, RSMPI_SUM, RSMPI_COMM_WORLD);
    }
}

pub fn allgatherv(own: &[f64], Receiver { counts, starts, data, .. }: &mut Receiver) {
    by_hand! {
        let (len, int, double, world) = (own.len() as i32, RSMPI_INT32_T, RSMPI_DOUBLE, RSMPI_COMM_WORLD);
        MPI_Allgather((&raw const len).cast(), 1, int, counts.as_mut_ptr().cast(), 1, int, world);
        data.resize(displace(counts, starts), 0.0);
        let (from, into) = (own.as_ptr().cast(), data.as_mut_ptr().cast());
        MPI_Allgatherv(from, len, double, into, counts.as_ptr(), starts.as_ptr(), double, world);
    }
}

pub fn alltoallv(own: &[f64], send_counts: &[i32], receiver: &mut Receiver) {
    let Receiver { counts, starts, send_starts, data } = receiver;
    assert_eq!(displace(send_counts, send_starts), own.len());
    by_hand! {
        let (sent, int, double, world) = (send_counts.as_ptr(), RSMPI_INT32_T, RSMPI_DOUBLE, RSMPI_COMM_WORLD);
        MPI_Alltoall(sent.cast(), 1, int, counts.as_mut_ptr().cast(), 1, int, world);
        data.resize(displace(counts, starts), 0.0);
        let (from, into, counts) = (own.as_ptr().cast(), data.as_mut_ptr().cast(), counts.as_ptr());
        MPI_Alltoallv(from, sent, send_starts.as_ptr(), double, into, counts, starts.as_ptr(), double, world);
    }
}
