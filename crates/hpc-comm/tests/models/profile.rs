//! Profiles of programs with planted faults. Their time is simulated, so the figures are known beforehand.

use std::time::Duration;

use hpc_comm::profile::{Profile, RegionKind, RegionTimes};
use hpc_comm::{BoxError, Comm, CostModel, Sim};

type Outcome = Result<(), BoxError>;

fn profile_of(sim: Sim, program: impl Fn(&Comm) -> Outcome) -> Profile {
    let job = sim.predict(&CostModel::new(), |comm| {
        comm.start_profile()?;
        program(comm)?;
        Ok(comm.profile()?)
    });
    let mut results = job.unwrap().results;
    assert!(results[1..].iter().all(Option::is_none));
    results.swap_remove(0).unwrap()
}

fn work(comm: &Comm, region: &str, milliseconds: u64) {
    let _region = comm.region(region);
    comm.simulate_work(Duration::from_millis(milliseconds));
}

fn path(profile: &Profile, index: usize) -> String {
    match profile.regions[index].parent {
        None | Some(0) => profile.regions[index].name.clone(),
        Some(parent) => format!("{}/{}", path(profile, parent), profile.regions[index].name),
    }
}

fn region<'a>(profile: &'a Profile, wanted: &str) -> &'a RegionTimes {
    let found = (0..profile.regions.len()).find(|&index| path(profile, index) == wanted);
    &profile.regions[found.unwrap_or_else(|| panic!("{wanted} is missing from\n{profile}"))]
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance * expected, "{actual} is not {expected}");
}

#[test]
fn a_late_rank_is_named_with_its_region_on_any_layout() {
    let jobs = [
        (Sim::new(3), 1),
        (Sim::new(37).ranks_per_node(12), 30),
        (Sim::new(21).nodes((0..21).map(|rank| rank % 5)), 17),
        (Sim::new(9).ranks_per_node(3).shared_memory(false), 8),
    ];
    for (sim, late) in jobs {
        let profile = profile_of(sim, |comm| {
            for _ in 0..20 {
                let _step = comm.region("step");
                work(comm, "forces", if comm.rank() == late { 15 } else { 5 });
                // The longest region is not the one in which anybody is late.
                comm.barrier()?;
                work(comm, "motion", 30);
            }
            Ok(())
        });
        let (ranks, forces) = (profile.nodes.len() as f64, region(&profile, "step/forces"));
        assert_eq!(
            (forces.calls, forces.slowest_rank, forces.kind),
            (20, late, RegionKind::Region)
        );
        assert_eq!([forces.seconds.min, forces.seconds.max, forces.waiting.max], [0.1, 0.3, 0.0]);
        assert_near(forces.seconds.mean, 0.1 + 0.2 / ranks, 1e-9);
        let barrier = region(&profile, "step/barrier");
        assert_eq!((barrier.calls, barrier.kind), (20, RegionKind::Call));
        assert_near(barrier.waiting.max, 0.2, 0.01);
        assert_near(region(&profile, "step").seconds.mean, 0.9, 0.01);

        let worst = profile.lateness[0];
        assert_eq!(
            (worst.rank, &*path(&profile, worst.region)),
            (late, "step/forces"),
            "{profile}"
        );
        assert_near(worst.seconds, 0.2 * (ranks - 1.0), 0.02);
        let sentence =
            format!("of the waiting was for rank {late}, which was late in \"step/forces\".");
        assert!(profile.findings[1].ends_with(&sentence), "{profile}");
    }
}

/// Totals alone would show eight equal ranks here.
#[test]
fn lateness_that_goes_round_the_ranks_is_traced_to_its_region() {
    let profile = profile_of(Sim::new(8).ranks_per_node(2), |comm| {
        for step in 0..64 {
            work(comm, "steady", 20);
            work(comm, "bursts", if step % 8 == comm.rank() { 10 } else { 0 });
            comm.barrier()?;
        }
        Ok(())
    });
    assert!(
        profile.findings[1].ends_with("for ranks 0-7, which were late in \"bursts\"."),
        "{profile}"
    );
    profile.lateness[..8].iter().for_each(|late| assert_near(late.seconds, 7.0 * 0.08, 0.15));
}

#[test]
fn the_start_of_a_pipeline_is_blamed_and_not_each_rank_before_the_next() {
    let profile = profile_of(Sim::new(6).ranks_per_node(2), |comm| {
        match comm.rank() {
            0 => work(comm, "input", 100),
            rank => drop(comm.recv::<u8>(rank - 1)?),
        }
        Ok((comm.rank() + 1..6).take(1).try_for_each(|next| comm.send(next, &[0_u8]))?)
    });
    assert_eq!(profile.lateness[0].rank, 0);
    assert_near(profile.lateness[0].seconds, 0.5, 0.01);
    let input = region(&profile, "input");
    assert_eq!((input.ranks.len(), input.seconds.min, input.seconds.max), (1, 0.0, 0.1));
}

#[test]
fn a_lopsided_message_is_named_and_each_pair_has_its_bytes() {
    for (ranks_per_node, len) in [(1, 1 << 20), (3, 1 << 20), (7, 1 << 20)] {
        let len_from = |rank: usize| if rank == 4 { len } else { 100 + rank };
        let profile = profile_of(Sim::new(7).ranks_per_node(ranks_per_node), |comm| {
            for _ in 0..5 {
                let sent = comm.isend((comm.rank() + 5) % 7, vec![0_u8; len_from(comm.rank())])?;
                comm.recv::<u8>((comm.rank() + 2) % 7)?;
                sent.wait()?;
            }
            Ok(())
        });
        for from in 0..7 {
            let pair =
                profile.traffic.iter().find(|pair| (pair.from, pair.to) == (from, (from + 5) % 7));
            // The header of `profile` may add a message of 8 bytes.
            let (pair, bytes) = (pair.unwrap(), 5 * len_from(from) as u64);
            assert!(
                [(5, bytes), (6, bytes + 8)].contains(&(pair.messages, pair.bytes)),
                "{pair:?}"
            );
        }
        assert_eq!(profile.traffic, profile.block_traffic);
        let last = profile.findings.last().unwrap();
        assert!(
            last.contains("from rank 4 to rank 2: 5.0 MiB in")
                && last.ends_with("100 % of all bytes."),
            "{last}"
        );
        assert!(region(&profile, "recv").seconds.max > region(&profile, "recv").waiting.max);
    }
}

#[test]
fn a_dense_pattern_gives_each_ranks_heaviest_peers_and_all_bytes_in_blocks() {
    const RANKS: usize = 150;
    let len = |from: usize, to: usize| 1000 + (to + RANKS - from) % RANKS * 100;
    let profile = profile_of(Sim::new(RANKS).nodes((0..RANKS).map(|rank| rank % 3)), |comm| {
        let peers = || (0..RANKS).filter(|&peer| peer != comm.rank());
        let sends = peers().map(|to| comm.isend(to, vec![0_u8; len(comm.rank(), to)]));
        let sends = sends.collect::<Result<Vec<_>, _>>()?;
        peers().try_for_each(|from| comm.recv::<u8>(from).map(drop))?;
        Ok(hpc_comm::wait_all(sends).map(drop)?)
    });
    // The others are reads of headers from shared memory.
    let sent = || profile.traffic.iter().filter(|pair| pair.bytes >= 1000);
    assert_eq!((sent().count(), profile.ranks_per_block), (64 * RANKS, 2));
    assert!(sent().all(|pair| (pair.to + RANKS - pair.from) % RANKS >= RANKS - 64));
    // The first node has the ranks 0, 3, 6 and so on, and the second starts with block 25.
    let block = profile.block_traffic.iter().find(|pair| (pair.from, pair.to) == (1, 26)).unwrap();
    let expected = len(6, 7) + len(6, 10) + len(9, 7) + len(9, 10);
    assert_eq!((block.messages, block.bytes), (4, expected as u64));
}

#[test]
fn a_part_of_the_job_counts_ranks_as_its_comm_does() {
    let job = Sim::new(8).ranks_per_node(3).predict(&CostModel::new(), |world| {
        let odd = world.split(world.rank() % 2, 8 - world.rank())?;
        assert!(world.profile()?.is_none());
        world.start_profile()?;
        work(world, "load", if world.rank() == 3 { 50 } else { 1 });
        match world.rank() {
            1 => [0, 5].into_iter().try_for_each(|dest| world.send(dest, &[0_u8; 5000]))?,
            0 | 5 => drop(world.recv::<u8>(1)?),
            _ => {}
        }
        Ok(odd.profile()?)
    });
    // Its ranks are the job's 7, 5, 3 and 1.
    let profile = job.unwrap().results.swap_remove(7).unwrap();
    assert_eq!((&profile.nodes[..], profile.lateness[0].rank), (&[0, 1, 1, 2][..], 2));
    let heavy = Vec::from_iter(profile.traffic.iter().filter(|pair| pair.bytes >= 5000));
    assert_eq!(Vec::from_iter(heavy.iter().map(|pair| (pair.from, pair.to))), [(3, 1)]);
}

#[test]
fn regions_may_be_reassigned_left_open_recursive_and_countless() {
    fn recurse(comm: &Comm, depth: usize) {
        let _region = comm.region("r");
        (0..depth.min(1)).for_each(|_| recurse(comm, depth - 1));
    }
    let profile = profile_of(Sim::new(1), |comm| {
        let mut phase = comm.region("first");
        comm.simulate_work(Duration::from_millis(1));
        for name in ["second", "first"] {
            phase = comm.region(name);
            work(comm, "inner", 2);
        }
        drop(phase);
        recurse(comm, 100);
        (0..5000).for_each(|step| work(comm, &format!("step {step}"), 1));
        std::mem::forget(comm.region("first"));
        comm.simulate_work(Duration::from_millis(4));
        Ok(())
    });
    let figures =
        |name| (region(&profile, name).calls, (region(&profile, name).seconds.max * 1e3).round());
    assert_eq!(["first", "second", "second/inner"].map(figures), [(3, 7.0), (1, 2.0), (1, 2.0)]);
    assert_eq!(profile.regions.iter().filter(|region| region.name == "r").count(), 32);
    let steps =
        profile.regions.iter().filter(|region| region.name.starts_with("step ")).count() as u64;
    assert!((900..1000).contains(&steps));
    assert_eq!(figures("(other regions)"), (5000 - steps, (5000 - steps) as f64));
    assert!(profile.to_string().lines().count() < 70);
}

#[test]
fn without_a_cost_model_the_other_ranks_turns_count_as_waiting() {
    let job = Sim::new(4).ranks_per_node(2).run(|comm| {
        comm.start_profile()?;
        comm.barrier()?;
        if comm.rank() == 3 {
            let _region = comm.region("nap");
            std::thread::sleep(Duration::from_millis(400));
        }
        Ok(comm.profile()?)
    });
    let profile = job.unwrap().swap_remove(0).unwrap();
    assert!(!profile.is_predicted && profile.regions[0].ranks[0].waiting >= 0.4);
    assert!(profile.findings[1].ends_with("rank 3, which was late in \"nap\"."), "{profile}");
}

#[test]
fn a_deadlock_report_names_each_ranks_region_without_a_profile() {
    for sim in [Sim::new(2), Sim::new(2).with_watchdogs()] {
        let failure = sim.run(|comm| {
            let (ended, _step) = (comm.region("ended"), comm.region("step"));
            drop(ended);
            let _inner = comm.region(["halo", "sum"][comm.rank()]);
            Ok(if comm.rank() == 0 { comm.recv::<u8>(1).map(drop) } else { comm.barrier() }?)
        });
        let report = failure.unwrap_err().to_string();
        assert!(
            report.contains("rank 0: in recv in region \"step/halo\", waiting for rank 1"),
            "{report}"
        );
        assert!(
            report.contains("rank 1: in barrier in region \"step/sum\", waiting for"),
            "{report}"
        );
    }
}

#[test]
fn gathering_takes_a_logarithm_of_messages_on_each_rank() {
    for ranks in [64, 1024] {
        let job = Sim::new(ranks).ranks_per_node(16).run(|comm| {
            comm.start_profile()?;
            let before = comm.traffic();
            comm.profile()?;
            Ok((comm.traffic() - before).messages_received)
        });
        assert!(job.unwrap().into_iter().max().unwrap() <= 8 + 3 * u64::from(ranks.ilog2()));
    }
}

#[test]
fn ranks_that_start_apart_blame_nobody_until_they_start_together() {
    let job = Sim::new(4).predict(&CostModel::new(), |comm| {
        let late_ranks = |starting: &Comm| {
            starting.start_profile()?;
            work(comm, "forces", if comm.rank() == 3 { 50 } else { 0 });
            comm.barrier()?;
            let profile = comm.profile()?;
            Ok::<_, BoxError>(profile.map(|profile| profile.lateness.first().map(|late| late.rank)))
        };
        Ok([late_ranks(&comm.split(comm.rank() / 2, 0)?)?, late_ranks(comm)?])
    });
    assert_eq!(job.unwrap().results[0], [Some(None), Some(Some(3))]);
}
