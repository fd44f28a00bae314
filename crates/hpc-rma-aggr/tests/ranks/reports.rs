//! What plans and calls say of themselves, checked against what they do.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_rma_aggr::placement::Graph;
use hpc_rma_aggr::{Config, Extent, Plan, Report, Step, Strategy};

use crate::support::{
    Folder, Interleaved, Outcome, from_first_rank, rank_and_size, refusal, small,
};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        aggregators_write_the_whole_stripes_that_the_report_gives_them,
        only_contributors_aggregate_and_no_more_of_them_than_domains,
        large_pieces_skip_aggregation,
        long_pieces_are_read_without_aggregation,
        one_node_reads_dense_pieces_with_their_gaps,
        a_graph_steers_the_placement,
        stats_are_the_same_on_all_ranks,
        progress_rises_to_the_ranks_own_bytes,
        dev_null_touches_no_file,
    ]
}

type Steps = Arc<Mutex<Vec<Step>>>;

fn record(plan: &mut Plan) -> Steps {
    let steps = Steps::default();
    let log = Arc::clone(&steps);
    plan.inject(move |step| {
        log.lock().unwrap().push(step);
        Ok(usize::MAX)
    });
    steps
}

fn writes(steps: &Steps) -> Vec<(u64, usize)> {
    let write =
        |step| if let Step::Write { offset, len } = step { Some((offset, len)) } else { None };
    steps.lock().unwrap().drain(..).filter_map(write).collect()
}

fn aggregators_write_the_whole_stripes_that_the_report_gives_them(comm: &Comm) -> Outcome {
    let (rank, ranks) = rank_and_size(comm);
    let (start, end) = (1000, 1000 + 500 * ranks);
    Folder::with(comm, |folder| {
        let config = small(100).stripe_size(32).aggregators(3);
        let mut plan = Plan::new(comm, &config, &[Extent::strided(start + rank, 1, ranks, 500)])?;
        let steps = record(&mut plan);
        plan.create(folder.join("file"), &[&[1; 500]])?;
        let (writes, report) = (writes(&steps), plan.report());
        for &(offset, len) in &writes {
            let domain = offset / 96 * 96;
            assert_eq!(offset..offset + len as u64, domain.max(start)..(domain + 96).min(end));
            assert_eq!(offset / 96 % ranks.min(3), writes[0].0 / 96 % ranks.min(3));
        }
        let own = report.aggregators.iter().find(|each| each.rank == comm.rank());
        let bytes = writes.iter().map(|&(_, len)| len as u64).sum();
        assert_eq!(own.map_or((0, 0), |own| (own.rounds, own.bytes)), (writes.len() as u64, bytes));
        if let Some(own) = own {
            let offsets = writes.iter().flat_map(|&(offset, len)| offset..offset + len as u64);
            let is_far = |at: &u64| comm.node_of(((at - start) % ranks) as usize) != Some(own.node);
            let far = offsets.filter(is_far).count() as u64;
            assert_eq!((own.bytes_off_node, own.gather_hop_bytes), (far, 2 * far));
            assert_eq!((own.node, own.contributors), (comm.node(), comm.size()));
        }
        assert_eq!((report.domain_size, report.file_len, report.bytes), (96, end, end - start));

        let json = from_first_rank(comm, &serde_json::to_string(report)?)?;
        assert_eq!(&serde_json::from_str::<Report>(&json)?, report);
        assert_eq!(plan.to_string().lines().count(), 3 + comm.size().min(3), "{plan}");
        Ok(())
    })
}

fn only_contributors_aggregate_and_no_more_of_them_than_domains(comm: &Comm) -> Outcome {
    let (rank, ranks) = rank_and_size(comm);
    for &strategy in Strategy::ALL {
        let config = small(1000).aggregators(100).strategy(strategy);
        let plan = Plan::new(comm, &config, &[Extent::new(rank, 1)])?;
        assert_eq!(plan.report().aggregators.len(), 1);
        let extent = Extent::new(0, if rank == ranks - 1 { 50_000 } else { 0 });
        let plan = Plan::new(comm, &config, &[extent])?;
        let chosen = plan.report().aggregators.iter().map(|each| (each.rank, each.rounds));
        assert_eq!(Vec::from_iter(chosen), [(comm.size() - 1, 50)]);
    }
    Ok(())
}

fn large_pieces_skip_aggregation(comm: &Comm) -> Outcome {
    let records = Interleaved::new(comm, 100, 3);
    Folder::with(comm, |folder| {
        let mut plan = Plan::new(
            comm,
            &Config::new().buffer_size(64).page_size(1).sync(false),
            &records.extents,
        )?;
        let (steps, report) = (record(&mut plan), plan.report());
        assert!(report.aggregators.is_empty() && report.direct_bytes == report.bytes);
        plan.create(folder.join("file"), &[&records.own])?;
        assert_eq!(writes(&steps).iter().map(|&(_, len)| len).sum::<usize>(), 300);
        folder.expect(&[("file", &records.file)])
    })
}

fn long_pieces_are_read_without_aggregation(comm: &Comm) -> Outcome {
    let records = Interleaved::new(comm, 40_000, 2);
    Folder::with(comm, |folder| {
        let path = folder.file("file", &records.file)?;
        for (config, is_direct) in [(Config::new(), true), (small(1 << 20), false)] {
            let mut plan = Plan::new(comm, &config, &records.extents)?;
            let (steps, mut back) = (record(&mut plan), vec![0; records.own.len()]);
            plan.read(&path, &mut [&mut back])?;
            assert!(back == records.own && plan.report().aggregates_reads != is_direct);
            let len = |step: &Step| if let Step::Read { len, .. } = *step { len } else { 0 };
            let expected = match plan.report().aggregators[0] {
                _ if is_direct => back.len(),
                aggregator if aggregator.rank == comm.rank() => records.file.len(),
                _ => 0,
            };
            assert_eq!(steps.lock().unwrap().iter().map(len).sum::<usize>(), expected);
        }
        Ok(())
    })
}

fn one_node_reads_dense_pieces_with_their_gaps(comm: &Comm) -> Outcome {
    // A rank's share of the longer file is past the size from which it is streamed.
    let range = if comm.size() == 1 { 9_000_000 } else { 690_000 };
    let file = Vec::from_iter((0..range + 10_000).map(|at| (at % 251) as u8));
    Folder::with(comm, |folder| {
        let path = folder.file("file", &file)?;
        for (len, stride, is_dense) in [(7, 13, true), (5000, 10_000, true), (7, 15, false)] {
            let (start, count) = (3 * comm.rank(), range / stride);
            let own = Vec::from_iter(file[start..].chunks(stride).take(count).map(|at| &at[..len]));
            let extent = Extent::strided(start as u64, len as u64, stride as u64, count as u64);
            let mut plan = Plan::new(comm, &Config::new(), &[extent])?;
            let (steps, mut back) = (record(&mut plan), vec![0; len * count]);
            let (first, second) = back.split_at_mut(200_001);
            plan.read(&path, &mut [first, second])?;
            assert!(back == own.concat(), "{len} of {stride}");
            let is_sieved = is_dense && comm.node_count() == 1;
            assert_eq!(plan.report().aggregates_reads, !is_sieved);
            let is_read = |step: &&Step| matches!(step, Step::Read { .. });
            assert!(
                !is_sieved
                    || steps.lock().unwrap().iter().filter(is_read).count() < range / 100_000 + 2
            );
        }
        Ok(())
    })
}

fn a_graph_steers_the_placement(comm: &Comm) -> Outcome {
    let (records, last) = (Interleaved::new(comm, 1, 4), comm.node_count() - 1);
    // The ring is so long that no route goes round the back.
    let ring = Graph::torus(&[2 * last + 2], &[last])?;
    for (strategy, node) in [(Strategy::ShortestPath, last), (Strategy::LongestPath, 0)] {
        let config = small(1000).strategy(strategy);
        let plan = Plan::with_topology(comm, &config, &records.extents, &ring)?;
        let chosen = plan.report().aggregators[0];
        assert_eq!(chosen.node, node);
        assert_eq!(chosen.storage_hop_bytes, chosen.bytes * (1 + last - node) as u64);
    }
    let json = r#"{"nodes": ["no such host"], "storage": ["s"], "links": [["no such host", "s"]]}"#;
    let other: Graph = serde_json::from_str(json)?;
    let plan = Plan::with_topology(comm, &small(1000), &records.extents, &other);
    refusal(comm, plan, &["the topology lacks node 0"]).map(drop)
}

fn stats_are_the_same_on_all_ranks(comm: &Comm) -> Outcome {
    const DELAY: Duration = Duration::from_millis(2);
    let records = Interleaved::new(comm, 8, 4);
    Folder::with(comm, |folder| {
        let mut plan = Plan::new(comm, &Config::new(), &records.extents)?;
        plan.inject(|_| {
            std::thread::sleep(DELAY);
            Ok(usize::MAX)
        });
        let stats = plan.create(folder.join("file"), &[&records.own])?;
        assert_eq!(format!("{stats:?}"), from_first_rank(comm, &format!("{stats:?}"))?);
        assert_eq!(stats.bytes, records.file.len() as u64);
        for phase in [stats.open, stats.transfer, stats.io, stats.sync, stats.commit] {
            assert!(phase.min <= phase.mean && phase.mean <= phase.max, "{stats}");
            assert!(DELAY <= phase.max && phase.max < stats.total.max, "{stats}");
        }
        // There is one aggregator.
        assert_eq!(stats.io.min.is_zero(), comm.size() > 1);
        Ok(())
    })
}

fn progress_rises_to_the_ranks_own_bytes(comm: &Comm) -> Outcome {
    let (rank, ranks) = rank_and_size(comm);
    let extents =
        [Extent::new(100 * rank, 100), Extent::strided(100 * ranks + 5 * rank, 4, 5 * ranks, 50)];
    Folder::with(comm, |folder| {
        let mut plan = Plan::new(comm, &small(32).direct_size(100), &extents)?;
        let seen = Rc::new(RefCell::new(Vec::new()));
        let log = Rc::clone(&seen);
        plan.on_progress(move |progress| log.borrow_mut().push((progress.done, progress.total)));
        let check = || {
            let seen = seen.take();
            assert!(seen.len() > 3 && seen.is_sorted_by(|a, b| a < b), "{seen:?}");
            assert_eq!([seen[0], seen[seen.len() - 1]], [(0, 300), (300, 300)]);
        };
        plan.create(folder.join("file"), &[&[1; 300]])?;
        check();
        plan.read(folder.join("file"), &mut [&mut [0; 300]])?;
        check();
        Ok(())
    })
}

fn dev_null_touches_no_file(comm: &Comm) -> Outcome {
    let records = Interleaved::new(comm, 8, 20);
    Folder::with(comm, |folder| {
        let (path, zeros) = (folder.file("file", &records.file)?, &[&[0; 160][..]]);
        let mut plan = Plan::new(comm, &small(32).dev_null(true), &records.extents)?;
        let (steps, mut back) = (record(&mut plan), [0; 160]);
        plan.create(&path, zeros)?;
        plan.icreate(&path, zeros)?.wait()?;
        plan.update(&path, zeros)?;
        assert_eq!(*steps.lock().unwrap(), []);
        plan.read(&path, &mut [&mut back])?;
        assert_eq!(back[..], records.own);
        folder.expect(&[("file", &records.file)])
    })
}
