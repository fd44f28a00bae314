//! Ranks and their threads die in mid-call.

use hpc_comm::{Comm, Sim, Threads};
use hpc_rma_aggr::{Config, Extent, Plan, Step};

#[test]
fn wherever_a_rank_crashes_the_file_is_the_whole_old_or_the_whole_new_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, new) = (folder.path().join("state"), [[1; 4], [2; 4], [3; 4]].concat().repeat(8));
    let program = |comm: &Comm| {
        let extent = Extent::strided(4 * comm.rank() as u64, 4, 12, 8);
        let config = Config::new().buffer_size(16).page_size(1).sync(false);
        let mut plan = Plan::new(comm, &config, &[extent])?;
        Ok(plan.create(&path, &[&[comm.rank() as u8 + 1; 32]])?)
    };
    for rank in 0..3 {
        let mut survivals = 0;
        for call in 1.. {
            std::fs::write(&path, b"old").unwrap();
            let job = Sim::new(3).ranks_per_node(2).seed(call).fail_rank(rank, call).run(program);
            let found = std::fs::read(&path).unwrap();
            assert!(found == new || (job.is_err() && found == b"old"), "rank {rank}, call {call}");
            assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "rank {rank}, call {call}");
            survivals += usize::from(found == b"old");
            if job.is_ok() {
                break;
            }
        }
        assert!(survivals > 10, "{survivals}");
    }
}

#[test]
fn a_panic_on_an_aggregators_thread_or_in_a_callback_ends_the_job() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    std::fs::write(&path, b"old").unwrap();
    for place in ["aggregator", "background", "callback"] {
        let job = Threads::new(3).run(|comm| {
            let extent = Extent::strided(4 * comm.rank() as u64, 4, 12, 8);
            let mut plan = Plan::new(comm, &Config::new().buffer_size(16), &[extent])?;
            if place == "callback" {
                let rank = comm.rank();
                plan.on_progress(move |now| assert!(rank != 1 || now.done < 16, "on purpose"));
            } else {
                plan.inject(|step| match step {
                    Step::Write { offset: 48, .. } => panic!("on purpose"),
                    _ => Ok(usize::MAX),
                });
            }
            Ok(match place {
                "background" => plan.icreate(&path, &[&[1; 32]])?.wait()?,
                _ => plan.create(&path, &[&[1; 32]])?,
            })
        });
        let error = job.unwrap_err().to_string();
        assert!(error.contains("panic"), "{place}: {error}");
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
    }
}
