//! Memory and messages, as files and jobs grow.

use hpc_comm::{Comm, Sim};
use hpc_rma_aggr::hdf5::{Reader, Snapshot};
use hpc_rma_aggr::ndarray::{Array2, s};
use hpc_rma_aggr::{Aggregator, Block, Config, Extent, Plan};

const BUFFER: u64 = 1 << 20;
const AGGREGATORS: u64 = 4;

fn interleaved(comm: &Comm, count: u64) -> Result<Plan, hpc_rma_aggr::Error> {
    let config = Config::new().buffer_size(BUFFER).aggregators(AGGREGATORS as usize).sync(false);
    let extent = Extent::strided(8 * comm.rank() as u64, 8, 8 * comm.size() as u64, count);
    Plan::new(comm, &config, &[extent])
}

/// What the plans of all ranks hold, beyond what their `Comm`s do.
fn bytes_of_plans(ranks: usize, count: u64) -> u64 {
    let bytes = |has_plan: bool| {
        let (sim, mut kept) = (Sim::new(ranks).ranks_per_node(32), Vec::new());
        let program = |comm: &Comm| {
            Ok((comm.clone(), has_plan.then(|| interleaved(comm, count)).transpose()?))
        };
        let run = || {
            kept = sim.run(program).unwrap();
            // Spare message buffers belong to no plan. This makes the pool give them back.
            (0..3000).for_each(|_| hpc_comm::internal::bytes::Buffer::age_pool());
        };
        allocation_counter::measure(run).bytes_current as u64
    };
    // Each thread has a pool of message buffers, which would carry over.
    let fresh = |has_plan| std::thread::scope(|s| s.spawn(|| bytes(has_plan)).join().unwrap());
    fresh(true) - fresh(false)
}

#[test]
fn a_plan_holds_two_buffers_on_each_aggregator_and_little_else() {
    for ranks in [64, 512, 4096] {
        let bytes = bytes_of_plans(ranks as usize, BUFFER / ranks);
        let each = (bytes - 2 * AGGREGATORS * BUFFER) / ranks;
        println!("{ranks} ranks: {each} bytes for each, beside the buffers");
        // A window has two pages on each rank, and knows the length of each rank's part.
        assert!(each < 16_000 + 8 * ranks, "{each} bytes for each of {ranks} ranks");
    }
}

#[test]
fn a_strided_extent_takes_the_same_memory_however_long_it_is() {
    let [short, long] = [1 << 14, 1 << 24].map(|count| bytes_of_plans(64, count));
    assert!(long < short + 64_000, "from {short} to {long} bytes");
}

#[test]
fn ten_times_the_file_takes_no_more_memory_to_write_and_read() {
    let folder = tempfile::tempdir().unwrap();
    let peak = |len: usize| {
        let (path, data) = (folder.path().join("file"), vec![1; len]);
        let program = |comm: &Comm| {
            let mut plan = interleaved(comm, len as u64 / 8)?;
            plan.create(&path, &[&data])?;
            Ok(plan.read(&path, &mut [&mut data.clone()])?)
        };
        let job = || _ = Sim::new(4).ranks_per_node(1).run(program).unwrap();
        let measure = || allocation_counter::measure(job).bytes_max - 4 * len as u64;
        std::thread::scope(|scope| scope.spawn(measure).join().unwrap())
    };
    for len in [2 << 20, 20 << 20] {
        // The buffers, and the messages in flight at both of their ends.
        let (peak, buffers) = (peak(len), 2 * AGGREGATORS * BUFFER);
        assert!(peak < 3 * buffers, "{peak} bytes for {len}");
    }
}

#[test]
fn a_ranks_pieces_of_one_domain_leave_the_node_as_one_message() {
    let folder = tempfile::tempdir().unwrap();
    let messages = |domains: u64| {
        let program = |comm: &Comm| {
            let config = Config::new().buffer_size(1 << 16).aggregators(1).sync(false);
            let extent = Extent::strided(8 * comm.rank() as u64, 8, 16, 4096 * domains);
            let (mut plan, before) = (Plan::new(comm, &config, &[extent])?, comm.traffic());
            plan.create(folder.path().join("file"), &[&vec![1; 32_768 * domains as usize]])?;
            Ok((comm.traffic() - before).messages_sent_off_node)
        };
        Sim::new(2).ranks_per_node(1).run(program).unwrap()
    };
    // The aggregator asks once for each domain, and the other rank answers once.
    assert_eq!(messages(11), Vec::from_iter(messages(1).iter().map(|count| count + 10)));
}

/// A step for each domain would take minutes here.
#[test]
fn planning_does_not_walk_through_the_file() {
    const K: u64 = 40_000;
    let columns =
        |rank| Vec::from_iter((0..K).map(|j| Extent::strided(16 * j + 8 * rank, 8, 16 * K, K)));
    let huge = |rank| vec![Extent::strided(8 * rank, 8, 256, 1 << 40)];
    let check = |extents: &dyn Fn(u64) -> Vec<Extent>, bytes, rounds| {
        let program = |comm: &Comm| {
            Ok(Plan::new(comm, &Config::new(), &extents(comm.rank() as u64))?.report().clone())
        };
        let all = Sim::new(2).ranks_per_node(1).run(program).unwrap().remove(0).aggregators;
        let sum = |of: fn(&Aggregator) -> u64| all.iter().map(of).sum::<u64>();
        let found = [sum(|a| a.bytes), sum(|a| a.bytes_off_node), sum(|a| a.rounds)];
        assert_eq!(found, [bytes, bytes / 2, rounds]);
    };
    check(&columns, 16 * K * K, (16 * K * K).div_ceil(2 << 20));
    check(&huge, 16 << 40, 1 << 27);
    check(&|rank| vec![Extent::strided(8 * rank, 8, 6 << 20, 1 << 27)], 16 << 27, 1 << 27);
}

#[test]
fn a_snapshot_makes_no_copy_of_a_strided_view() {
    let folder = tempfile::tempdir().unwrap();
    let (path, config) =
        (folder.path().join("a.h5"), Config::new().buffer_size(BUFFER).sync(false));
    let with_ghosts = Array2::<f64>::ones((1 << 16, 66));
    let program = |comm: &Comm| {
        let block =
            Block::new(&[1 << 16, 128], &[0..1 << 16, 64 * comm.rank()..64 * comm.rank() + 64]);
        let snapshot = Snapshot::new(comm, &config);
        Ok(snapshot.array("u", &block, with_ghosts.slice(s![.., 1..65])).create(&path)?)
    };
    let peak = allocation_counter::measure(|| _ = Sim::new(2).run(program).unwrap()).bytes_max;
    // Two buffers on each rank, and the memory of the `Comm`s. One rank's copy would take 32 MiB.
    assert!(peak < 10 * BUFFER, "{peak} bytes for a file of 64 MiB");
}

#[test]
fn a_snapshots_messages_grow_with_the_logarithm_of_the_ranks_and_not_with_its_datasets() {
    let folder = tempfile::tempdir().unwrap();
    let (path, config) = (folder.path().join("a.h5"), Config::new().aggregators(1).sync(false));
    // The median, since an aggregator hears from all ranks that have bytes for it.
    let messages = |ranks, datasets| {
        let program = |comm: &Comm| {
            let add =
                |all: Snapshot<'static>, index: usize| all.rows(&index.to_string(), &[1.5; 4]);
            (0..datasets).fold(Snapshot::new(comm, &config), add).create(&path)?;
            let written = comm.traffic().messages_sent;
            Reader::open(comm, &config, &path)?.rows::<f64>("0")?;
            Ok([written, comm.traffic().messages_sent - written])
        };
        let mut all = Sim::new(ranks).ranks_per_node(1).run(program).unwrap();
        all.sort_unstable();
        println!("{ranks} ranks, {datasets} datasets: {:?} to write and to read", all[ranks / 2]);
        all[ranks / 2]
    };
    let [few, many, wide] = [messages(16, 1), messages(256, 1), messages(16, 50)];
    assert!((0..2).all(|call| many[call] <= 2 * few[call] + 8 && wide[call] <= few[call] + 8));
}
