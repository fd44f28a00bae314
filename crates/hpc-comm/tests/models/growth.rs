//! Messages and memory for each rank, at 64, 512 and 4,096 ranks.

use std::cell::Cell;
use std::rc::Rc;

use hpc_comm::internal::collective::{Signature, spawn_collective};
use hpc_comm::internal::progress::{self, Task};
use hpc_comm::{Comm, Error, Sim, Threads};

#[test]
fn a_barrier_takes_logarithmic_messages_and_only_one_rank_a_node_sends_off_it() {
    for ranks in [64_usize, 512, 4096] {
        let traffic = Sim::new(ranks).ranks_per_node(32).run(|comm| {
            let before = comm.traffic();
            comm.barrier()?;
            Ok(comm.traffic() - before)
        });
        for (rank, traffic) in traffic.unwrap().into_iter().enumerate() {
            let off_node = if rank % 32 == 0 { u64::from((ranks / 32).ilog2()) } else { 0 };
            assert_eq!(traffic.messages_sent_off_node, off_node);
            assert_eq!(traffic.messages_sent, off_node + 2);
        }
    }
}

#[test]
fn a_comm_holds_no_table_of_all_ranks_on_each() {
    let bytes_of_a_comm = |ranks: usize| {
        let (sim, mut comms) = (Sim::new(ranks).ranks_per_node(32), Vec::new());
        let reverse = || comms = sim.run(|comm| Ok(comm.split(0, ranks - comm.rank())?)).unwrap();
        allocation_counter::measure(reverse).bytes_current as usize / ranks
    };
    let (small, large) = (bytes_of_a_comm(64), bytes_of_a_comm(1024));
    assert!(large < small + 2 * 1024, "from {small} to {large} bytes");
}

#[test]
fn the_heap_is_no_larger_after_40_000_rounds_than_after_400() {
    let peak = |rounds: usize| {
        let program = |comm: &Comm| {
            for round in 0..rounds {
                let own = if round % 16 == 0 { comm.duplicate()? } else { comm.clone() };
                let sent = own.isend((comm.rank() + 1) % 3, vec![round])?;
                assert_eq!(own.recv::<usize>((comm.rank() + 2) % 3)?, [round]);
                sent.wait()?;
            }
            Ok(())
        };
        let job = || _ = Sim::new(3).ranks_per_node(2).run(program).unwrap();
        allocation_counter::measure(job).bytes_max
    };
    let (short, long) = (peak(400), peak(40_000));
    assert!(long < short + 20_000, "from {short} to {long} bytes");
}

#[test]
fn pending_tasks_are_not_all_polled_by_every_wait() {
    let polls = Threads::new(1).run(|comm| {
        let polls = Rc::new(Cell::new(0));
        for _ in 0..4000 {
            let polls = Rc::clone(&polls);
            let count = move || {
                polls.set(polls.get() + 1);
                None::<()>
            };
            progress::spawn(comm, "counting", progress::until(count));
        }
        for value in 0..4000_u32 {
            comm.send(0, &[value])?;
            assert_eq!(comm.recv::<u32>(0)?, [value]);
        }
        Ok(polls.get())
    });
    let polls = polls.unwrap()[0];
    assert!(polls < 4000 * 400, "{polls} polls");
}

/// The simulator polls all tasks that have not parked, in every turn.
#[test]
fn requests_that_finish_one_by_one_take_a_linear_number_of_polls() {
    let polls = |count: usize| {
        let job = Sim::new(2).ranks_per_node(1).run(|comm| {
            let (peer, other) = (1 - comm.rank(), comm.duplicate()?);
            let (mut receives, mut sends, mut barriers) = (Vec::new(), Vec::new(), Vec::new());
            for index in 0..count {
                if comm.rank() == 0 {
                    receives.push(comm.irecv::<usize>(1)?);
                    sends.push(comm.isend(1, vec![index; 3000])?);
                    barriers.push(start_barrier(&other)?);
                }
            }
            for index in 0..count {
                if comm.rank() == 1 {
                    comm.send(peer, &[index])?;
                    assert_eq!(comm.recv::<usize>(peer)?[2999], index);
                    start_barrier(&other)?.wait()??;
                }
            }
            receives.into_iter().try_for_each(|receive| receive.wait().map(drop))?;
            sends.into_iter().try_for_each(|send| send.wait().map(drop))?;
            barriers.iter().try_for_each(|barrier| barrier.wait()?)?;
            Ok(progress::task_polls(comm))
        });
        job.unwrap()[0]
    };
    let (few, many) = (polls(200), polls(2000));
    assert!(many < 12 * few, "from {few} to {many} polls");
}

fn start_barrier(comm: &Comm) -> Result<Task<Result<(), Error>>, Error> {
    let call = Signature::new("a barrier");
    spawn_collective(comm, call.name(), async move |ctx| ctx.agree(&call).await)
}

#[test]
fn a_token_goes_round_one_large_node_in_a_number_of_steps_that_is_linear() {
    let program = |comm: &Comm| {
        let (rank, size) = (comm.rank(), comm.size());
        for lap in 0..4 {
            if (lap, rank) != (0, 0) {
                comm.recv::<u8>((rank + size - 1) % size)?;
            }
            if (lap, rank) != (3, size - 1) {
                comm.send((rank + 1) % size, &[0_u8])?;
            }
        }
        Ok(())
    };
    for ranks in [64, 512] {
        Sim::new(ranks).step_budget(1000 * ranks as u64).run(program).unwrap();
    }
}
