//! Single calls, with lengths on both sides of their algorithms' thresholds.

use std::time::Duration;

use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm, CostModel, Sim};

/// A call on a rank's data. Where it has a part for each rank, the data holds them all.
pub type Call = fn(&Comm, &mut [u64]) -> Result<(), BoxError>;

pub const CALLS: [(&str, Call); 5] = [
    ("allreduce", |comm, data| Ok(comm.allreduce(data, Sum)?)),
    ("broadcast", |comm, data| Ok(comm.broadcast(data, 0)?)),
    ("allgather", |comm, data| Ok(comm.allgather(&data[..data.len() / comm.size()]).map(drop)?)),
    ("alltoall", |comm, data| Ok(comm.alltoall(data).map(drop)?)),
    ("alltoall_sparse", |comm, data| {
        Ok(comm.alltoall_sparse(data.chunks(data.len() / comm.size()).enumerate()).map(drop)?)
    }),
];

/// The slowest rank's mean time on `bytes`, by the clock `now`, after a first call that sets up.
pub fn time(
    comm: &Comm,
    (call, bytes, times): (Call, usize, u32),
    now: impl Fn() -> Duration,
) -> Result<Duration, BoxError> {
    let mut data = vec![0; bytes / 8];
    call(comm, &mut data)?;
    comm.barrier()?;
    let start = now();
    (0..times).try_for_each(|_| call(comm, &mut data))?;
    let seconds = ((now() - start) / times).as_secs_f64();
    Ok(Duration::from_secs_f64(comm.allreduce_one(seconds, hpc_collectives::Max)?))
}

pub fn predict(job: Sim, model: &CostModel, case: (Call, usize, u32)) -> Duration {
    let program = |comm: &Comm| time(comm, case, || comm.simulated_time().unwrap_or_default());
    job.step_budget(u64::MAX).predict(model, program).expect("the call works").results[0]
}

/// A table for 8 nodes of 32 ranks: microseconds with our algorithms, and with the textbook's.
pub fn print(filter: &str) {
    let lengths = [2, 32, 128, 2048];
    println!("| |{}", lengths.map(|kib| format!(" {kib} KiB |")).concat());
    println!("|---|{}", "---|".repeat(lengths.len()));
    for (name, call) in CALLS.into_iter().filter(|(name, _)| name.contains(filter)) {
        let cells = lengths.map(|kib| {
            let [ours, textbook] = [true, false].map(|knows_nodes| {
                let job = Sim::new(256).ranks_per_node(32).shared_memory(knows_nodes);
                1e6 * predict(job, &CostModel::new(), (call, kib << 10, 1)).as_secs_f64()
            });
            format!(" {ours:.0} / {textbook:.0} |")
        });
        println!("| {name} |{}", cells.concat());
    }
}
