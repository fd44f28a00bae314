//! Memory and messages for each rank, as jobs and transfers grow.

use hpc_comm::{BoxError, Comm, Sim};
use hpc_strided::ndarray::Ix3;
use hpc_strided::{DistributedArray, Distribution, Ghosts, Window};

/// The heap that a job's results hold. The simulator's shared memory lies there too.
fn bytes_held<R>(sim: &Sim, make: impl Fn(&Comm) -> Result<R, BoxError>) -> i64 {
    let mut results = Vec::new();
    let mut run = || results = sim.run(&make).unwrap();
    allocation_counter::measure(&mut run).bytes_current
}

#[test]
fn a_window_holds_no_table_of_the_ranks() {
    let for_each_rank = |ranks: usize| {
        let sim = Sim::new(ranks).ranks_per_node(32);
        let with_window = bytes_held(&sim, |comm| {
            let mut window = Window::<u64>::new(comm, 1)?;
            window.epoch(|rma| Ok(rma.put((comm.rank() + 32) % ranks, 0..1, [1])?))?;
            assert_eq!(window.local(), [1]);
            Ok(window)
        });
        (with_window - bytes_held(&sim, |comm| Ok(comm.clone()))) / ranks as i64
    };
    let smallest = for_each_rank(64);
    for ranks in [512, 4096] {
        let (bytes, allowed) = (for_each_rank(ranks), smallest / 2..=smallest + 64);
        assert!(allowed.contains(&bytes), "from {smallest} to {bytes} bytes at {ranks} ranks");
    }
}

#[test]
fn a_ghost_update_sends_one_message_to_each_neighbour_and_nothing_else() {
    for edge in [4_usize, 8] {
        let distribution = Distribution::new(&[2 * edge; 3], edge.pow(3)).unwrap();
        let traffic = Sim::new(edge.pow(3)).ranks_per_node(16).run(|comm| {
            let ghosts = [Ghosts::Periodic(1); 3];
            let mut array =
                DistributedArray::<u64, Ix3>::with_ghosts(comm, &distribution, &ghosts)?;
            let before = comm.traffic();
            array.update_ghosts()?;
            Ok(comm.traffic() - before)
        });
        for traffic in traffic.unwrap() {
            assert_eq!((traffic.messages_sent, traffic.bytes_sent), (26, 8 * (4 * 4 * 4 - 8)));
        }
    }
}

#[test]
fn a_rank_that_runs_ahead_of_its_target_is_held_back() {
    const LEN: usize = 1_000_000;
    for is_blocking in [true, false] {
        let program = |comm: &Comm| {
            let (mut window, data) = (Window::<u8>::new(comm, LEN)?, vec![1; LEN]);
            window.epoch(|rma| {
                for _ in 0..100 * comm.rank() {
                    match is_blocking {
                        true => rma.accumulate(0, 0..LEN, &data, 1)?,
                        false => drop(rma.iaccumulate(0, 0..LEN, &data, 1)?),
                    }
                }
                Ok(())
            })?;
            assert!(comm.rank() > 0 || window.local() == vec![100; LEN]);
            Ok(())
        };
        let job = || _ = Sim::new(2).ranks_per_node(1).slow_rank(0).run(program).unwrap();
        let peak = allocation_counter::measure(job).bytes_max as usize;
        assert!(peak < 40 * LEN, "{peak} bytes");
    }
}

#[test]
fn calls_on_the_node_allocate_nothing() {
    let job = hpc_comm::Threads::new(2).run(|comm| {
        let section = hpc_strided::Section::new(0, &[4, 4, 4], &[64, 8, 1])?;
        let mut data = hpc_strided::ndarray::Array3::<f64>::ones((4, 4, 4)).reversed_axes();
        let target = 1 - comm.rank();
        Ok(Window::<f64>::new(comm, 512)?.epoch(|rma| {
            let calls = || {
                rma.put(target, &section, &data).unwrap();
                rma.accumulate(target, 0..64, &data, 2.0).unwrap();
                rma.get(target, &section, &mut data).unwrap();
                rma.accumulate(target, [3, 3, 5], [1.0; 3], 2.0).unwrap();
                rma.fetch_add(target, 0, 1.0).unwrap();
                rma.flush(target).unwrap();
            };
            Ok(allocation_counter::measure(calls).count_total)
        })?)
    });
    assert_eq!(job.unwrap(), [0, 0]);
}

#[test]
fn a_long_call_between_nodes_stages_only_a_few_pieces() {
    const LEN: usize = 128 << 20;
    let program = |comm: &Comm| {
        let mut window = Window::<u8>::new(comm, LEN * (1 - comm.rank()))?;
        let mut data = vec![1; LEN * comm.rank()];
        window.epoch(|rma| {
            rma.accumulate(0, 0..data.len(), &data, 2)?;
            Ok(rma.get(0, 0..data.len(), &mut data)?)
        })?;
        assert!(data.iter().all(|&value| value == 2));
        Ok(())
    };
    let job = || _ = Sim::new(2).ranks_per_node(1).run(program).unwrap();
    let staged = allocation_counter::measure(job).bytes_max as usize - 2 * LEN;
    assert!(staged < LEN / 4, "{staged} bytes");
}

#[test]
fn a_burst_of_small_operations_travels_together_on_either_route() {
    for mpi_windows in [false, true] {
        let job = Sim::new(2).ranks_per_node(1).mpi_windows(mpi_windows).run(|comm| {
            let sent = hpc_strided::Window::<f64>::new(comm, 64)?.epoch(|rma| {
                let before = comm.traffic();
                for index in (0..64).filter(|_| comm.rank() == 0) {
                    match index % 2 {
                        0 => rma.put(1, index..index + 1, [1.0])?,
                        _ => rma.accumulate(1, index..index + 1, [1.0], 1.0)?,
                    }
                }
                rma.flush(1)?;
                Ok((comm.traffic() - before).messages_sent)
            })?;
            Ok(sent)
        });
        assert!(job.as_ref().unwrap()[0] <= 4, "{job:?}");
    }
}
