//! Orders a clustered cloud of points along a Hilbert curve, and cuts it into runs of equal cost.

use hpc_collectives::hpc_comm::{self, BoxError, Comm};
use hpc_collectives::{Collectives, Max, Sum, hilbert_key};

const POINTS: u32 = 100_000;

fn main() -> std::process::ExitCode {
    hpc_comm::run(decompose)
}

fn decompose(comm: &Comm) -> Result<(), BoxError> {
    let point =
        |id: u32| [0.7, 1.3, 2.9].map(|turn| (1e6 * (turn * f64::from(id)).sin().powi(8)) as u32);
    let mut points = Vec::from_iter((comm.rank() as u32..POINTS).step_by(comm.size()).map(point));
    comm.sort_by_key(&mut points, |&point| hilbert_key(point))?;
    let keys = Vec::from_iter(points.iter().map(|&point| hilbert_key(point)));
    assert!(keys.is_sorted() && comm.exclusive_scan_one(keys[keys.len() - 1], 0, Max)? <= keys[0]);

    // Points far out cost more, so the runs differ in length.
    let costs = Vec::from_iter(points.iter().map(|point| 1e5 + f64::from(point[0])));
    let (cuts, mut loads) = (comm.balance(&keys, &costs)?, vec![0.0; comm.size()]);
    keys.iter().zip(&costs).for_each(|(&key, cost)| loads[cuts.owner(key)] += cost);
    comm.allreduce(&mut loads, Sum)?;
    let share = loads[comm.rank()] * comm.size() as f64 / loads.iter().sum::<f64>();
    assert!((share - 1.0).abs() <= 0.01);
    println!(
        "rank {} gets the keys {:?}, at {share:.3} of the mean cost",
        comm.rank(),
        cuts.range(comm.rank())
    );
    Ok(())
}
