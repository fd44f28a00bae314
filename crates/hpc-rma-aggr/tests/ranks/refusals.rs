//! Bad arguments, which all ranks refuse alike and before anything is changed.

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_rma_aggr::{Block, Config, Extent, Plan, Strategy};

use crate::support::{Folder, Interleaved, Outcome, rank_and_size, refusal, small};

pub fn tests() -> Vec<RankTest> {
    let on_two = rank_tests![ranks_must_agree_on_settings, ranks_must_agree_on_the_call];
    let mut tests = rank_tests![
        data_must_match_the_extents,
        one_shared_byte_is_found_on_every_route,
        a_read_past_the_end_changes_nothing,
        impossible_extents_and_settings_are_refused,
    ];
    tests.extend(on_two.into_iter().map(|test| test.at_least_ranks(2)));
    tests
}

fn data_must_match_the_extents(comm: &Comm) -> Outcome {
    let (records, last) = (Interleaved::new(comm, 8, 2), comm.size() - 1);
    Folder::with(comm, |folder| {
        let path = folder.file("state", &records.file)?;
        let mut plan = Plan::new(comm, &small(16), &records.extents)?;
        for len in [0, 15, 17] {
            let mut data = vec![7; if comm.rank() == last { len } else { 16 }];
            let phrases = [&format!("rank {last} passed {len} bytes"), "state", "declared 16"];
            refusal(comm, plan.create(&path, &[&data]), &phrases)?;
            refusal(comm, plan.icreate(&path, &[&data]), &phrases)?;
            refusal(comm, plan.update(&path, &[&data]), &phrases)?;
            refusal(comm, plan.read(&path, &mut [&mut data]), &phrases)?;
            assert!(data.iter().all(|&byte| byte == 7));
        }
        folder.expect(&[("state", &records.file)])
    })
}

fn one_shared_byte_is_found_on_every_route(comm: &Comm) -> Outcome {
    let last = comm.size() - 1;
    let on = |rank, extent| (comm.rank() == rank).then_some(extent);
    let extents = [on(last, Extent::new(199, 10)), on(0, Extent::new(100, 100))];
    let extents = Vec::from_iter(extents.into_iter().flatten());
    let data = vec![1; 100 * usize::from(comm.rank() == 0) + 10 * usize::from(comm.rank() == last)];
    let phrases = [&format!("rank 0 and rank {last} both declare byte 199"), "state"];
    Folder::with(comm, |folder| {
        // Both direct, one of them, and neither.
        for direct_size in [1, 50, u64::MAX] {
            let mut plan = Plan::new(comm, &small(16).direct_size(direct_size), &extents)?;
            refusal(comm, plan.create(folder.join("state"), &[&data]), &phrases)?;
            refusal(comm, plan.icreate(folder.join("state"), &[&data]), &phrases)?;
        }
        folder.expect(&[])
    })
}

fn a_read_past_the_end_changes_nothing(comm: &Comm) -> Outcome {
    let records = Interleaved::new(comm, 8, 5);
    let (len, last) = (records.file.len(), comm.size() - 1);
    let phrases: [&str; 3] = [
        &format!("rank {last} reads past the end"),
        &format!("needs {len} bytes, but the file has {}", len - 1),
        "short",
    ];
    Folder::with(comm, |folder| {
        let (path, mut data) = (folder.file("short", &records.file[..len - 1])?, [7; 40]);
        for config in [small(16), small(16).direct_size(1)] {
            let mut plan = Plan::new(comm, &config, &records.extents)?;
            refusal(comm, plan.read(&path, &mut [&mut data]), &phrases)?;
        }
        assert_eq!(data, [7; 40]);
        Ok(())
    })
}

fn impossible_extents_and_settings_are_refused(comm: &Comm) -> Outcome {
    let (rank, ranks) = rank_and_size(comm);
    let culprit = format!("rank {} cannot plan", ranks - 1);
    for (extent, cause) in [
        (Extent::new(u64::MAX, 1), "extent 1 does not fit"),
        (Extent::new(i64::MAX as u64, 1), "extent 1 does not fit"),
        (Extent::strided(0, 1, 1 << 40, 1 << 40), "extent 1 does not fit"),
        (Extent::strided(0, 1 << 40, 0, 1 << 40), "extent 1 does not fit"),
        (Extent::strided(0, 1, 64, 1 << 40), "more than 2^28 domains"),
        (Extent::block(0, 8, &Block::new(&[4], &[3..5])), "leaves its array"),
    ] {
        let extents = [Extent::new(rank, 1), extent];
        let own = &extents[..if rank == ranks - 1 { 2 } else { 1 }];
        refusal(comm, Plan::new(comm, &small(64), own), &[&culprit, cause])?;
    }
    for (config, name) in [
        (Config::new().aggregators(0), "aggregators"),
        (Config::new().buffer_size(0), "buffer_size"),
        (Config::new().buffer_size(u64::MAX), "buffer_size"),
        (Config::new().stripe_size(0), "stripe_size"),
    ] {
        refusal(comm, Plan::new(comm, &config, &[]), &[name])?;
    }
    Ok(())
}

fn ranks_must_agree_on_settings(comm: &Comm) -> Outcome {
    for (other, name) in [
        (Config::new().strategy(Strategy::Random), "TAPIOCA_STRATEGY"),
        (Config::new().aggregators(1), "TAPIOCA_NBAGGR"),
        (Config::new().buffer_size(64), "TAPIOCA_BUFFERSIZE"),
        (Config::new().pipelining(false), "TAPIOCA_PIPELINING"),
        (Config::new().dev_null(true), "TAPIOCA_DEVNULL"),
        (Config::new().sync(false), "syncing"),
    ] {
        let config = if comm.rank() == 1 { other } else { Config::new() };
        refusal(comm, Plan::new(comm, &config, &[]), &["disagree", name, "rank 1"])?;
    }
    Ok(())
}

fn ranks_must_agree_on_the_call(comm: &Comm) -> Outcome {
    let (records, side) = (Interleaved::new(comm, 8, 2), comm.rank() % 2);
    let data = &[&records.own[..]];
    Folder::with(comm, |folder| {
        let plan = || Plan::new(comm, &small(16), &records.extents);
        let (mut plans, paths) = ([plan()?, plan()?], ["a", "b"].map(|name| folder.join(name)));
        refusal(comm, plans[0].create(&paths[side], data), &["disagree on the path"])?;
        refusal(comm, plans[side].create(&paths[0], data), &["disagree on the plan"])?;
        let mixed = match side {
            0 => plans[0].create(&paths[0], data),
            _ => plans[0].update(&paths[0], data),
        };
        refusal(comm, mixed, &["Plan::create", "Plan::update"])?;

        // Ranks wait for two writes of one path in opposite orders.
        let mut pending =
            vec![plans[0].icreate(&paths[0], data)?, plans[1].icreate(&paths[0], data)?];
        refusal(comm, pending.remove(side).wait(), &["disagree on the temporary file"])?;
        drop(pending);
        comm.barrier()?;
        folder.expect(&[])
    })
}
