//! Predicted times, against sums done by hand.

use std::time::Duration;

use hpc_comm::{BoxError, Comm, CostModel, Sim};

const MILLI: Duration = Duration::from_millis(1);

/// Nothing but the way between the nodes takes a time worth counting.
fn network(latency: Duration, [message, rank, node]: [f64; 3]) -> CostModel {
    CostModel::new().off_node(latency, message).injection(rank, node)
}

#[track_caller]
fn takes(millis: f64, job: Sim, model: &CostModel, program: fn(&Comm) -> Result<(), BoxError>) {
    let time = job.predict(model, program).unwrap().time.div_duration_f64(MILLI);
    assert!((millis..1.05 * millis).contains(&time), "{time} ms, not {millis}");
}

#[test]
fn latencies_add_up_along_a_chain_of_messages() {
    let relay = |comm: &Comm| {
        if comm.rank() > 0 {
            comm.recv::<u8>(comm.rank() - 1)?;
        }
        Ok((comm.rank() + 1..8).take(1).try_for_each(|next| comm.send(next, &[0_u8]))?)
    };
    let model = network(MILLI, [1e12; 3]);
    takes(7.0, Sim::new(8).ranks_per_node(1), &model, relay);
    takes(1.0, Sim::new(8).ranks_per_node(4), &model, relay);
    takes(4.0, Sim::new(64).ranks_per_node(4), &model, |comm| Ok(comm.barrier()?));
}

#[test]
fn the_narrowest_of_the_message_the_rank_and_the_node_sets_the_pace() {
    // Each rank of the first node sends 1 MB to each of the second.
    let flood = |comm: &Comm| {
        if comm.rank() < 4 {
            let sends = Vec::from_iter((4..8).map(|dest| comm.isend(dest, vec![0_u8; 1_000_000])));
            return sends.into_iter().try_for_each(|send| Ok(send?.wait().map(drop)?));
        }
        let receives = Vec::from_iter((0..4).map(|source| comm.irecv::<u8>(source)));
        receives.into_iter().try_for_each(|receive| Ok(receive?.wait().map(drop)?))
    };
    for (millis, bandwidths) in
        [(1000.0, [1e6, 1e12, 1e12]), (4000.0, [1e12, 1e6, 1e12]), (16_000.0, [1e12, 1e12, 1e6])]
    {
        let job = Sim::new(8).ranks_per_node(4);
        takes(millis, job, &network(Duration::ZERO, bandwidths), flood);
    }
}

#[test]
fn a_barrier_ends_after_the_longest_work_and_a_prediction_repeats() {
    let program = |comm: &Comm| {
        let start = comm.simulated_time().unwrap();
        comm.simulate_work(MILLI * comm.rank() as u32);
        comm.barrier()?;
        Ok(comm.simulated_time().unwrap() - start)
    };
    let predict = || Sim::new(20).ranks_per_node(10).predict(&CostModel::new(), program).unwrap();
    let prediction = predict();
    let near = |time: &Duration| time.abs_diff(19 * MILLI) < MILLI / 10;
    assert!(prediction.results.iter().all(near) && near(&prediction.time), "{prediction:?}");
    assert_eq!(prediction, predict());
    assert_eq!(Sim::new(1).run(|comm| Ok(comm.simulated_time())).unwrap(), [None]);
}

#[test]
fn real_work_counts_only_when_asked_for() {
    let time = |factor| {
        let sleep = |comm: &Comm| {
            std::thread::sleep(5 * MILLI);
            Ok(comm.barrier()?)
        };
        Sim::new(2).predict(&CostModel::new().real_work(factor), sleep).unwrap().time
    };
    assert!(time(0.0) < MILLI && time(10.0) >= 50 * MILLI);
}

#[test]
fn a_deadlock_and_a_bad_model_are_errors() {
    let stuck = |comm: &Comm| Ok(comm.recv::<u8>(1 - comm.rank())?);
    let error = |model| Sim::new(2).predict(&model, stuck).unwrap_err().to_string();
    assert!(error(CostModel::new()).contains("in recv"));
    assert!(error(CostModel::new().injection(1e9, f64::NAN)).contains("a bandwidth of NaN"));
    assert!(error(CostModel::new().real_work(-1.0)).contains("a factor of -1"));
}

#[test]
fn the_last_rank_into_a_barrier_does_not_hold_its_node_up_with_its_next_work() {
    let job = Sim::new(4).ranks_per_node(4).predict(&CostModel::new(), |comm| {
        for _ in 0..10 {
            comm.simulate_work(Duration::from_millis(10));
            comm.barrier()?;
        }
        Ok(())
    });
    assert_eq!(job.unwrap().time.as_millis(), 100);
}
