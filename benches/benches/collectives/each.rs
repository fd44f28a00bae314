//! Each collective beside MPI's own, with lengths that all ranks know.
//!
//! A size is that of one rank's operand, or of its part for one other. Every side writes its input
//! first, as a program would.

use hpc_benches::{BoxError, Case, Comm, Handover, Side, Suite, by_hand, size_name};
use hpc_collectives::{Collectives, Sum};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Call {
    Barrier,
    Allreduce,
    Allgather,
    Alltoall,
    ReduceScatter,
    Broadcast,
    Reduce,
    Gather,
    Scatter,
    InclusiveScan,
    ExclusiveScan,
    AlltoallvAt,
    AllgathervAt,
    GathervAt,
    ScattervAt,
}

use Call::*;

const CALLS: [(Call, &str); 15] = [
    (Barrier, "barrier"),
    (Allreduce, "allreduce"),
    (Allgather, "allgather"),
    (Alltoall, "alltoall"),
    (ReduceScatter, "reduce_scatter"),
    (Broadcast, "broadcast"),
    (Reduce, "reduce"),
    (Gather, "gather"),
    (Scatter, "scatter"),
    (InclusiveScan, "inclusive_scan"),
    (ExclusiveScan, "exclusive_scan"),
    (AlltoallvAt, "alltoallv_at"),
    (AllgathervAt, "allgatherv_at"),
    (GathervAt, "gatherv_at"),
    (ScattervAt, "scatterv_at"),
];

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let mut limit = Handover::new(suite.comm())?;
    for bytes in [8, 32 << 10, 1 << 20] {
        for (call, name) in CALLS.into_iter().filter(|&(call, _)| call != Barrier || bytes == 8) {
            let is_mutual = matches!(
                call,
                Barrier
                    | Allreduce
                    | Allgather
                    | Alltoall
                    | ReduceScatter
                    | AlltoallvAt
                    | AllgathervAt
            );
            // Ours hear from every rank. MPI's short calls that flow one way do not, so its barrier is their peer.
            let (peer, peers, targets) = match bytes {
                8 if is_mutual => (call, ["MPI's call"], [1.0, 0.9]),
                8 => (Barrier, ["MPI_Barrier"], [0.8, 0.85]),
                _ => (call, ["MPI's call"], [1.3, 0.9]),
            };
            let name = format!("collectives/{}/{name}", size_name(bytes));
            if !suite.wants(&name) {
                continue;
            }
            let mut arrays = Arrays::new(suite.comm(), call, suite.scale() * bytes / 8);
            suite.measure(Case::new(&name, &peers, targets), |side, timer| {
                if side == Side::Limit {
                    return limit.time(timer, 8 * arrays.len, false);
                }
                timer.repeat(|| {
                    arrays.step += 1.0;
                    if call != Broadcast || arrays.comm.rank() == 0 {
                        arrays.input.fill(arrays.step + arrays.comm.rank() as f64);
                    }
                    if side == Side::Ours {
                        return arrays.ours(call);
                    }
                    arrays.by_hand(peer);
                    Ok(())
                })?;
                arrays.check(if side == Side::Ours { call } else { peer });
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Rank 0 is the root. In each step, all of a rank's input is the step plus the rank.
struct Arrays<'a> {
    comm: &'a Comm,
    len: usize,
    step: f64,
    input: Vec<f64>,
    output: Vec<f64>,
    counts: Vec<usize>,
    /// The parts lie in the reverse order of the ranks.
    displacements: Vec<usize>,
    as_ints: [Vec<i32>; 2],
}

impl<'a> Arrays<'a> {
    fn new(comm: &'a Comm, call: Call, len: usize) -> Self {
        let (size, is_root) = (comm.size(), comm.rank() == 0);
        let (inputs, outputs) = match call {
            Barrier => (0, 0),
            Allreduce | Reduce | InclusiveScan | ExclusiveScan | Broadcast => (1, 0),
            Allgather | AllgathervAt => (1, size),
            Gather | GathervAt => (1, if is_root { size } else { 0 }),
            Alltoall | AlltoallvAt => (size, size),
            ReduceScatter => (size, 1),
            Scatter | ScattervAt => (if is_root { size } else { 0 }, 1),
        };
        let (counts, displacements) =
            (vec![len; size], Vec::from_iter((0..size).rev().map(|part| part * len)));
        let as_ints =
            [&counts, &displacements].map(|all| all.iter().map(|&each| each as i32).collect());
        let (input, output) = (vec![0.0; inputs * len], vec![0.0; outputs * len]);
        Self { comm, len, step: 0.0, input, output, counts, displacements, as_ints }
    }

    #[inline]
    fn ours(&mut self, call: Call) -> Result<(), BoxError> {
        let Self { comm, input, output, counts, displacements: at, .. } = self;
        match call {
            Barrier => comm.barrier()?,
            Allreduce => comm.allreduce(input, Sum)?,
            Allgather => comm.allgather_into(input, output)?,
            Alltoall => comm.alltoall_into(input, output)?,
            ReduceScatter => comm.reduce_scatter_into(input, counts, Sum, output)?,
            Broadcast => comm.broadcast(input, 0)?,
            Reduce => comm.reduce(input, Sum, 0)?,
            Gather => comm.gather_into(input, 0, output)?,
            Scatter => comm.scatter_into(input, 0, output)?,
            InclusiveScan => comm.inclusive_scan(input, Sum)?,
            ExclusiveScan => comm.exclusive_scan(input, 0.0, Sum)?,
            AlltoallvAt => comm.alltoallv_at((&*input, &*counts, &*at), output, counts, at)?,
            AllgathervAt => comm.allgatherv_at(input, output, counts, at)?,
            GathervAt => comm.gatherv_at(input, 0, output, counts, at)?,
            ScattervAt => comm.scatterv_at((&*input, &*counts, &*at), 0, output)?,
        }
        Ok(())
    }

    #[inline]
    fn by_hand(&mut self, call: Call) {
        by_hand! {
            let (from, to) = (self.input.as_mut_ptr().cast(), self.output.as_mut_ptr().cast());
            let (n, f64, sum, world) = (self.len as i32, RSMPI_DOUBLE, RSMPI_SUM, RSMPI_COMM_WORLD);
            let (same, [counts, at]) = (hpc_benches::in_place(), self.as_ints.each_ref().map(|all| all.as_ptr()));
            match call {
                Barrier => MPI_Barrier(world),
                Allreduce => MPI_Allreduce(same, from, n, f64, sum, world),
                Allgather => MPI_Allgather(from, n, f64, to, n, f64, world),
                Alltoall => MPI_Alltoall(from, n, f64, to, n, f64, world),
                ReduceScatter => MPI_Reduce_scatter(from, to, counts, f64, sum, world),
                Broadcast => MPI_Bcast(from, n, f64, 0, world),
                Reduce if self.comm.rank() == 0 => MPI_Reduce(same, from, n, f64, sum, 0, world),
                Reduce => MPI_Reduce(from, to, n, f64, sum, 0, world),
                Gather => MPI_Gather(from, n, f64, to, n, f64, 0, world),
                Scatter => MPI_Scatter(from, n, f64, to, n, f64, 0, world),
                InclusiveScan => MPI_Scan(same, from, n, f64, sum, world),
                ExclusiveScan => MPI_Exscan(same, from, n, f64, sum, world),
                AlltoallvAt => MPI_Alltoallv(from, counts, at, f64, to, counts, at, f64, world),
                AllgathervAt => MPI_Allgatherv(from, n, f64, to, counts, at, f64, world),
                GathervAt => MPI_Gatherv(from, n, f64, to, counts, at, f64, 0, world),
                ScattervAt => MPI_Scatterv(from, counts, at, f64, to, n, f64, 0, world),
            };
        }
    }

    fn check(&self, call: Call) {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        let of = |rank: usize| self.step + rank as f64;
        let holds = |data: &[f64], value: f64| data.iter().all(|&each| each == value);
        let parts = self.output.chunks(self.len);
        assert!(match call {
            Barrier => true,
            Reduce | ExclusiveScan if (rank == 0) == (call == ExclusiveScan) => true,
            Allreduce | Reduce => holds(&self.input, (0..size).map(of).sum()),
            ReduceScatter => holds(&self.output, (0..size).map(of).sum()),
            InclusiveScan => holds(&self.input, (0..=rank).map(of).sum()),
            ExclusiveScan => holds(&self.input, (0..rank).map(of).sum()),
            Broadcast => holds(&self.input, of(0)),
            Scatter | ScattervAt => holds(&self.output, of(0)),
            Allgather | Alltoall | Gather =>
                parts.enumerate().all(|(rank, part)| holds(part, of(rank))),
            _ => parts.rev().enumerate().all(|(rank, part)| holds(part, of(rank))),
        });
    }
}
