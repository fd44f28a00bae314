//! `hpc-rma-aggr` beside collective MPI-IO with a file view.
//!
//! Except in the durable rows, every side opens a file that exists, moves the same bytes and closes it,
//! and none syncs. So the file stays in the page cache, and the figures are those of the software.

mod durable;
mod layouts;
#[cfg(hdf5)]
mod parallel_hdf5;
#[cfg(feature = "mpi")]
mod peer;
mod snapshots;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use hpc_benches::{BoxError, Case, Comm, Side, Suite};
use hpc_collectives::{Collectives, Max};
use hpc_rma_aggr::{Config, Plan};

use self::layouts::Layout;

/// Each sample wipes and checks the next of this many parts. All of it would outlast the timed step.
const CHECKS: usize = 4;

/// The peers of a build without MPI.
#[cfg(not(feature = "mpi"))]
mod peer {
    use std::path::Path;

    pub struct View;

    pub fn names() -> &'static [&'static str] {
        &[]
    }

    impl View {
        pub fn new(_: &super::Layout, _: &Path) -> Self {
            Self
        }

        pub fn transfer(&self, _: usize, _: &Path, _: &mut [u8], _: bool) {
            unreachable!("there are no peers")
        }

        pub fn create(&self, _: usize, _: &Path, _: &mut [u8]) {
            unreachable!("there are no peers")
        }
    }
}

fn main() -> std::process::ExitCode {
    test_launch::on_two_ranks(cfg!(feature = "mpi"), || hpc_benches::run(cases))
}

fn cases(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let comm = suite.comm();
    let folder = (comm.rank() == 0).then(tempfile::tempdir).transpose()?;
    let path = comm.broadcast_value(folder.as_ref().map(|at| at.path().join("file")), 0)?;
    let layouts = layouts::all(comm.rank() as u64, comm.size() as u64, suite.scale() as u64);
    for layout in &layouts {
        for is_write in [true, false] {
            let verb = if is_write { "write" } else { "read" };
            let name = format!("rma-aggr/{verb} {}", layout.name);
            if suite.wants(&name) {
                measure(suite, &name, layout, &path, is_write)?;
            }
        }
    }
    for layout in &layouts[..2] {
        let (name, config) = (format!("rma-aggr/set-up/{}", layout.name), Config::from_env()?);
        suite.measure(Case::new(&name, &[], [0.0; 2]), |side, timer| match side {
            Side::Ours => {
                timer.repeat(|| Ok(Plan::new(comm, &config, &layout.extents()).map(drop)?))
            }
            _ => timer.repeat(|| Ok(comm.barrier()?)),
        })?;
    }
    for layout in &layouts[..2] {
        durable::measure(suite, layout, &path)?;
    }
    snapshots::measure(suite, &path)?;
    Ok(comm.barrier()?)
}

/// The file's bytes from `offset`. They repeat with a prime period, so no misplaced piece fits.
struct Content(Vec<u8>);

impl Content {
    const PERIOD: usize = 1_000_003;

    fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        Self((0..Self::PERIOD).map(|_| random.u8(1..)).collect())
    }

    fn append(&self, offset: u64, len: u64, to: &mut Vec<u8>) {
        let (mut start, end) = (offset as usize % Self::PERIOD, to.len() + len as usize);
        while to.len() < end {
            to.extend_from_slice(&self.0[start..Self::PERIOD.min(start + end - to.len())]);
            start = 0;
        }
    }
}

fn measure(
    suite: &mut Suite<'_>,
    name: &str,
    layout: &Layout,
    path: &Path,
    is_write: bool,
) -> Result<(), BoxError> {
    let (comm, content) = (suite.comm(), Content::new());
    // `mine` follows the layout. `slab` is as many contiguous bytes, and the slabs tile the file.
    let (mut mine, mut slab) = (Vec::new(), Vec::new());
    layout.pieces().for_each(|(offset, len)| content.append(offset, len, &mut mine));
    let slab_offset = (comm.rank() * mine.len()) as u64;
    content.append(slab_offset, mine.len() as u64, &mut slab);
    comm.barrier()?;
    if comm.rank() == 0 {
        File::create(path)?;
    }
    comm.barrier()?;
    let file = File::options().read(true).write(true).open(path)?;
    file.write_all_at(&slab, slab_offset)?;

    let mut plan = Plan::new(comm, &Config::from_env()?.sync(false), &layout.extents())?;
    let view = peer::View::new(layout, path);
    let mut scratch = vec![1; mine.len()];
    let data = if is_write { &mut mine } else { &mut scratch };
    let trial = |peer| view.transfer(peer, path, data, is_write);
    let peers = if suite.has_peers() { contenders(comm, trial)? } else { Vec::new() };
    let names = Vec::from_iter(peers.iter().map(|&peer| peer::names()[peer]));
    let case = Case { name, peers: &names, target: layout.target, target_on_two_nodes: 0.9 };
    let mut turns = vec![0; 2 + peers.len()];
    suite.measure(case, |side, timer| {
        let turn = match side {
            Side::Ours => &mut turns[0],
            Side::Limit => &mut turns[1],
            Side::Peer(index) => &mut turns[2 + index],
        };
        let [start, end] = [0, 1].map(|next| (*turn % CHECKS + next) * scratch.len() / CHECKS);
        *turn += 1;
        scratch[start..end].fill(0);
        if is_write {
            file.write_all_at(&scratch[start..end], slab_offset + start as u64)?;
        }
        let source = if side == Side::Limit { &mut slab } else { &mut mine };
        let data = if is_write { &mut *source } else { &mut scratch };
        timer.repeat(|| {
            match (side, is_write) {
                (Side::Ours, true) => drop(plan.update(path, &[data])?),
                (Side::Ours, false) => drop(plan.read(path, &mut [data])?),
                (Side::Limit, true) => file.write_all_at(data, slab_offset)?,
                (Side::Limit, false) => file.read_exact_at(data, slab_offset)?,
                (Side::Peer(index), _) => view.transfer(peers[index], path, data, is_write),
            }
            // The other sides end with all ranks in step, too.
            Ok(comm.barrier()?)
        })?;
        if is_write {
            file.read_exact_at(&mut scratch[start..end], slab_offset + start as u64)?;
        }
        let expected = if is_write || side == Side::Limit { &slab } else { &mine };
        assert!(scratch[start..end] == expected[start..end], "{name}: {side:?} moved wrong bytes");
        Ok(comm.barrier()?)
    })
}

/// The back ends that may be the fastest, after a trial of each. The other can take seconds.
fn contenders(comm: &Comm, mut run: impl FnMut(usize)) -> Result<Vec<usize>, BoxError> {
    let mut times = Vec::new();
    for peer in 0..peer::names().len() {
        let mut time = || -> Result<f64, BoxError> {
            comm.barrier()?;
            let start = Instant::now();
            run(peer);
            Ok(comm.allreduce_one(start.elapsed().as_secs_f64(), Max)?)
        };
        // A first run may be slow only because it is cold.
        let first = time()?;
        times.push(if first < 0.5 { first.min(time()?) } else { first });
    }
    let best = times.iter().copied().fold(f64::INFINITY, f64::min);
    Ok((0..times.len()).filter(|&peer| times[peer] < 2.5 * best).collect())
}
