//! Real times beside those that a model predicts, which is fitted to two ping-pongs alone.

use std::time::{Duration, Instant};

use hpc_comm::{BoxError, Comm, CostModel, Sim};

use crate::calls::{self, CALLS, Call};

/// Between the first rank and the last, which are on different nodes.
const PING_PONG: Call = |comm, data| {
    let last = comm.size() - 1;
    if comm.rank() == 0 {
        comm.send(last, data)?;
        comm.recv_into(last, data)?;
    } else if comm.rank() == last {
        comm.recv_into(0, data)?;
        comm.send(0, data)?;
    }
    Ok(())
};

/// The median of five runs.
fn measure(comm: &Comm, case: (Call, usize, u32)) -> Result<Duration, BoxError> {
    let start = Instant::now();
    let runs = (0..5).map(|_| calls::time(comm, case, || start.elapsed()));
    let mut times = runs.collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[2])
}

pub fn print(comm: &Comm) -> Result<(), BoxError> {
    const LONG: usize = 16 << 20;
    let one_way = measure(comm, (PING_PONG, 8, 1000))? / 2;
    let bandwidth = 2.0 * LONG as f64 / measure(comm, (PING_PONG, LONG, 1))?.as_secs_f64();
    // Over TCP, the time of a short message is mostly that of the system calls at its two ends.
    let model = CostModel::new()
        .off_node(one_way / 3, bandwidth)
        .overhead(one_way / 3)
        .injection(bandwidth, bandwidth);
    let mut cases = Vec::new();
    for (name, call) in CALLS {
        for (bytes, times) in [(8 * comm.size(), 300), (96 << 10, 20), (3 << 20, 2)] {
            cases.push((name, (call, bytes, times), measure(comm, (call, bytes, times))?));
        }
    }
    if comm.rank() == 0 {
        println!("One way in {one_way:.1?}, and {:.0} MB/s\n", bandwidth / 1e6);
        println!("| Call | Bytes | Measured | Predicted | Error |\n|---|---|---|---|---|");
        let nodes = Vec::from_iter((0..comm.size()).filter_map(|rank| comm.node_of(rank)));
        for (name, case, real) in cases {
            let job = Sim::new(comm.size()).nodes(nodes.clone());
            let predicted = calls::predict(job, &model, case);
            let error = 100.0 * (predicted.div_duration_f64(real) - 1.0);
            println!("| {name} | {} | {real:.1?} | {predicted:.1?} | {error:+.0} % |", case.1);
        }
    }
    Ok(())
}
