//! Large simulated jobs that check their results, and the memory that they take.

use std::path::Path;
use std::time::Instant;

use hpc_bufsys::GhostPlan;
use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm, Sim};
use hpc_rma_aggr::hdf5::{Reader, Snapshot};
use hpc_rma_aggr::{Config, Extent, Plan};
use hpc_strided::ndarray::Ix1;
use hpc_strided::{DistributedArray, Distribution, Ghosts, Window};

type Outcome<T = ()> = Result<T, BoxError>;

/// Runs `program` on nodes of 128 ranks, and prints this process's peak of resident memory in KiB.
pub fn print(program: &str, ranks: usize, layout: &str) -> Outcome {
    let (job, nodes, mut rng) = (Sim::new(ranks), ranks.div_ceil(128), fastrand::Rng::with_seed(1));
    let job = match layout {
        "in a row" => job.ranks_per_node(128),
        "in turn" => job.nodes((0..ranks).map(|rank| rank % nodes)),
        _ => job.nodes((0..ranks).map(|_| rng.usize(..nodes))),
    };
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let path = folder.path().join("ranks");
    job.run(|comm| match program {
        "objects" => objects(comm, &path),
        "tables" => tables(comm, &path),
        "exchanges" => exchanges(comm),
        count => duplicates(comm, count.parse()?),
    })?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
    println!("{} and {:.1?} for {ranks} ranks", peak.trim(), start.elapsed());
    Ok(())
}

fn neighbours(comm: &Comm) -> [usize; 2] {
    [comm.size() - 1, 1].map(|step| (comm.rank() + step) % comm.size())
}

fn split(comm: &Comm) -> Outcome<Comm> {
    let (rank, size) = (comm.rank(), comm.size());
    let half = comm.split(rank % 2, size - rank)?;
    assert_eq!((half.rank(), half.size()), ((size - 1 - rank) / 2, size / 2));
    assert_eq!(half.allreduce_one(rank % 2, Sum)?, rank % 2 * size / 2);
    Ok(half)
}

/// With parts of lengths that no formula gives.
fn window(comm: &Comm) -> Outcome<Window<usize>> {
    let [previous, next] = neighbours(comm);
    let mut window = Window::new(comm, 1 + comm.rank().count_ones() as usize)?;
    let last = next.count_ones() as usize;
    window.epoch(|rma| Ok(rma.put(next, last..last + 1, [comm.rank()])?))?;
    assert_eq!(window.local().last(), Some(&previous));
    Ok(window)
}

fn ghosts(comm: &Comm) -> Outcome<DistributedArray<usize, Ix1>> {
    let ring = Distribution::new(&[comm.size()], comm.size())?;
    let mut array = DistributedArray::with_ghosts(comm, &ring, &[Ghosts::Periodic(1)])?;
    array.local_mut().fill(comm.rank());
    array.update_ghosts()?;
    let [previous, next] = neighbours(comm);
    assert_eq!(array.local_with_ghosts().to_vec(), [previous, comm.rank(), next]);
    Ok(array)
}

fn ghost_plan(comm: &Comm) -> Outcome<GhostPlan> {
    let [previous, next] = neighbours(comm);
    let mut plan = GhostPlan::from_global(comm, 1, &[previous as u64, next as u64])?;
    let mut copies = [0; 2];
    plan.forward(&[comm.rank()], &mut copies)?;
    assert_eq!(copies, [previous, next]);
    Ok(plan)
}

fn config() -> Config {
    Config::new().buffer_size(1 << 20).sync(false)
}

/// A split, a window, ghosts and a file plan, all at once.
fn objects(comm: &Comm, path: &Path) -> Outcome {
    let _objects = (split(comm)?, window(comm)?, ghosts(comm)?);
    let own = comm.rank() as u64;
    Plan::new(comm, &config(), &[Extent::new(8 * own, 8)])?.create(path, &[&own.to_le_bytes()])?;
    if comm.rank() == 0 {
        assert!(
            std::fs::read(path)?.into_iter().eq((0..comm.size() as u64).flat_map(u64::to_le_bytes))
        );
    }
    Ok(())
}

/// A ghost plan, a balance and a snapshot.
fn tables(comm: &Comm, path: &Path) -> Outcome {
    let _plan = ghost_plan(comm)?;
    let (rank, size) = (comm.rank() as u64, comm.size() as u64);
    let cuts = comm.balance(&[size - 1 - rank], &[1.0])?;
    assert_eq!([cuts.owner(rank), cuts.owner(size - 1)], [comm.rank(), comm.size() - 1]);
    Snapshot::new(comm, &config()).rows("rank", &[rank]).create(path)?;
    assert_eq!(Reader::open(comm, &config(), path)?.rows::<u64>("rank")?, [rank]);
    Ok(())
}

/// A split, a ghost update, a sparse exchange and a reduction.
fn exchanges(comm: &Comm) -> Outcome {
    let _objects = (split(comm)?, ghosts(comm)?);
    let heard = comm.alltoall_sparse(neighbours(comm).map(|peer| (peer, [comm.rank()])))?;
    assert!(neighbours(comm).iter().all(|peer| heard.as_flat().contains(peer)));
    assert_eq!(comm.allreduce_one(heard.as_flat().len(), Sum)?, 2 * comm.size());
    Ok(())
}

/// So many `Comm`s at once, each of which has moved long data.
fn duplicates(comm: &Comm, count: usize) -> Outcome {
    let (mut data, mut all) = (vec![0; 1 << 15], Vec::new());
    for root in 0..count {
        let copy = comm.duplicate()?;
        data.fill(comm.rank());
        copy.broadcast(&mut data, root)?;
        copy.allreduce(&mut data, Sum)?;
        assert!(data.iter().all(|&sum| sum == root * comm.size()));
        all.push(copy);
    }
    Ok(comm.barrier()?)
}
