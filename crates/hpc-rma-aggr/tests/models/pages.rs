//! On NFS a client may widen its write to the whole page, so each page needs a single writer.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use hpc_comm::{Comm, Sim};
use hpc_rma_aggr::npy::ArrayPlan;
use hpc_rma_aggr::{Block, Config, Extent, Plan, Step};

/// The largest. Whoever is alone in it is alone in its smaller pages too.
const PAGE: u64 = 64 << 10;

/// Checks the file, and that no two nodes write to one of the `units`. Returns the direct bytes.
fn check(sim: Sim, config: &Config, len: u64, count: u64, units: &[u64], path: &Path) -> u64 {
    const HEADER: u64 = 128;
    let writes = Arc::new(Mutex::new(Vec::new()));
    let program = |comm: &Comm| {
        let (rank, ranks) = (comm.rank() as u64, comm.size() as u64);
        let header = Extent::new(0, if rank == 0 { HEADER } else { 0 });
        // Every other length starts at a page, so that whole pieces can go directly.
        let start = if len.is_multiple_of(2) { PAGE } else { HEADER };
        let extents = [header, Extent::strided(start + rank * len, len, ranks * len, count)];
        let mut plan = Plan::new(comm, config, &extents)?;
        let (log, node) = (Arc::clone(&writes), comm.node());
        plan.inject(move |step| {
            if let Step::Write { offset, len } = step {
                log.lock().unwrap().push((node, offset..offset + len as u64));
            }
            Ok(usize::MAX)
        });
        let data = vec![rank as u8 + 1; (len * count + u64::from(rank == 0) * HEADER) as usize];
        plan.create(path, &[&vec![0; data.len()]])?;
        plan.icreate(path, &[&vec![0; data.len()]])?.wait()?;
        plan.update(path, &[&data])?;
        let mut back = vec![0; data.len()];
        plan.read(path, &mut [&mut back])?;
        assert!(back == data);
        Ok(plan.report().direct_bytes)
    };
    let direct_bytes = sim.run(program).unwrap()[0];
    for &unit in units {
        let mut writers = HashMap::new();
        for (node, bytes) in writes.lock().unwrap().iter() {
            for index in bytes.start / unit..bytes.end.div_ceil(unit) {
                let first = *writers.entry(index).or_insert(*node);
                assert_eq!(first, *node, "{index} * {unit}: {count} x {len} bytes, {config:?}");
            }
        }
    }
    direct_bytes
}

#[test]
fn no_setting_lets_two_nodes_write_to_one_page() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(1));
    let size = |rng: &mut Rng| match rng.u8(..3) {
        0 => 1 << rng.u32(6..18),
        1 => 4096 * rng.u64(1..40),
        _ => rng.u64(40..200_000),
    };
    for _ in 0..150 {
        let mut config = Config::new().aggregators(rng.usize(1..5)).sync(false);
        for set in [Config::buffer_size, Config::stripe_size, Config::direct_size] {
            if rng.u8(..3) > 0 {
                config = set(config, size(rng));
            }
        }
        let sim = Sim::new(rng.usize(3..5)).ranks_per_node(rng.usize(1..3));
        check(sim, &config, size(rng), rng.u64(1..4), &[PAGE], &folder.path().join("file"));
    }
}

#[test]
fn whole_pages_and_stripes_still_go_directly() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config::new().buffer_size(100_000).sync(false);
    for (config, unit) in [(config.clone(), PAGE), (config.stripe_size(48 << 10), 48 << 10)] {
        let (sim, path) = (Sim::new(2).ranks_per_node(1), folder.path().join("file"));
        assert!(check(sim, &config, 2_000_001, 1, &[PAGE, unit], &path) > 3_000_000);
    }
}

#[test]
fn a_direct_size_still_spares_reads_the_aggregators() {
    let program = |comm: &Comm| {
        let extent = Extent::strided(100 * comm.rank() as u64, 100, 200, 10);
        let report =
            |size| Plan::new(comm, &Config::new().direct_size(size), std::slice::from_ref(&extent));
        Ok([report(100)?, report(101)?].map(|plan| plan.report().aggregates_reads))
    };
    assert_eq!(Sim::new(2).ranks_per_node(1).run(program).unwrap()[0], [false, true]);
}

#[test]
fn the_header_of_an_array_shares_its_page_with_no_other_node() {
    let program = |comm: &Comm| {
        // Rank 0 has the header, and the other node all elements.
        let block = Block::new(&[1, 1000], &[0..comm.rank(), 0..1000]);
        let config = Config::new().buffer_size(64).direct_size(1);
        let report = ArrayPlan::<f64>::new(comm, &config, &block)?.report().clone();
        Ok((report.direct_bytes, report.aggregators.len()))
    };
    assert_eq!(Sim::new(2).ranks_per_node(1).run(program).unwrap()[0], (0, 1));
}
