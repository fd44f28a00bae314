//! Debian's Global Arrays on `hpc-armci`, beside the same on Debian's ARMCI-MPI.
//!
//! One process cannot serve both fairly. Between nodes ours needs `MPI_THREAD_MULTIPLE`, and Open MPI 4
//! has no windows over TCP at that level. So each side is a job of `worker.c` with the settings that
//! suit it. All run at once on the same cores, and this process lets them take turns.

mod workers;

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hpc_benches::{BoxError, Case, Side, Suite};
use test_launch::{Armci, Installation, Launcher};

use self::workers::Workers;

/// The numbers are those of `worker.c`.
#[derive(Clone, Copy)]
enum Operation {
    Get,
    Put,
    Accumulate,
    ReadAndIncrement,
    CreateAndDestroy,
    /// Ours reserves its pages at once, and the peer at their first use, which only this includes.
    CreateZeroAndDestroy,
}

/// Each operation, with the edges of its patches or arrays.
const FAMILIES: [(&str, Operation, &[usize]); 6] = [
    ("get", Operation::Get, &[1, 16, 256]),
    ("put", Operation::Put, &[1, 16, 256]),
    ("accumulate", Operation::Accumulate, &[1, 16, 256]),
    ("read and increment", Operation::ReadAndIncrement, &[1]),
    ("create and destroy", Operation::CreateAndDestroy, &[16, 256]),
    ("create, zero and destroy", Operation::CreateZeroAndDestroy, &[256]),
];

/// The length of the array's rows in `worker.c`.
const WIDTH: usize = 512;

fn main() -> std::process::ExitCode {
    hpc_benches::run_alone(cases)
}

/// The launcher and the number of ranks, which `cargo xtask bench` hands over.
fn layout() -> Result<(Launcher, usize), BoxError> {
    Ok(match std::env::var(hpc_benches::LAYOUT_VARIABLE) {
        Ok(layout) => serde_json::from_str(&layout)?,
        Err(_) => (Launcher::new(Installation::of_environment()?, 1)?, 2),
    })
}

fn cases(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let named = FAMILIES.iter().flat_map(|&(family, operation, edges)| {
        edges.iter().map(move |&edge| (format!("armci/{family}/{edge}²"), operation, edge))
    });
    let wanted = Vec::from_iter(named.filter(|(name, ..)| suite.wants(name)));
    if wanted.is_empty() {
        return Ok(());
    }
    if !cfg!(feature = "mpi") {
        println!("armci: skipped, as it needs the feature mpi");
        return Ok(());
    }
    let (launcher, ranks) = layout()?;
    let mpi = launcher.mpi.as_ref().ok_or("the layout has no MPI")?;
    if let Err(missing) = mpi.debian_library("ga").and(mpi.debian_library("armci")) {
        println!("armci: skipped, as {missing}");
        return Ok(());
    }

    let folder = tempfile::tempdir()?;
    let job = |armci: Armci| {
        let program = folder.path().join(format!("{armci:?}"));
        let source = test_launch::workspace().join("benches/benches/armci/worker.c");
        armci.link_global_arrays(mpi, &source, &program).map(|()| launcher.job(ranks, program))
    };
    let mut ours = Workers::start(job(Armci::Static)?, ranks)?;
    let (mut names, mut peers, peer) = (Vec::new(), Vec::new(), job(Armci::Debian)?);
    for (name, variables) in
        peer_settings(mpi, launcher.nodes).into_iter().filter(|_| suite.has_peers())
    {
        let job = variables.iter().fold(peer.clone(), |job, (name, value)| job.env(name, value));
        peers.push(Workers::start(job, ranks)?);
        names.push(name);
    }

    // The suite sees one node, which is this process.
    let target = if launcher.nodes == 1 { 1.3 } else { 0.9 };
    for (name, operation, edge) in wanted {
        let shape = [edge * suite.scale(), edge];
        suite.measure(Case::new(&name, &names, [target; 2]), |side, timer| {
            let order = [operation as u64, shape[0] as u64, shape[1] as u64];
            // The sides choose their own numbers of iterations. The suite would take too few, since it
            // sees the time that a change of turns takes.
            let time = match side {
                Side::Ours => ours.time(order)?,
                Side::Peer(index) => peers[index].time(order)?,
                Side::Limit => by_hand(operation, shape),
            };
            timer.add_up(|| Ok(time))
        })?;
    }
    peers.into_iter().chain([ours]).try_for_each(Workers::finish)
}

type Variables = Vec<(&'static str, &'static str)>;

/// Which of ARMCI-MPI's ways to move a patch is faster depends on the MPI and on the patch.
fn peer_settings(mpi: &Installation, nodes: usize) -> Vec<(&'static str, Variables)> {
    let windows = mpi.window_variables();
    let method = |name| [windows, &[("ARMCI_STRIDED_METHOD", name)]].concat();
    let mut settings =
        vec![("ARMCI-MPI, datatypes", method("DIRECT")), ("ARMCI-MPI, vectors", method("IOV"))];
    if nodes == 1 || windows.is_empty() {
        settings.push(("ARMCI-MPI", Vec::new()));
    }
    settings
}

/// The time of the same work on this process's own memory.
fn by_hand(operation: Operation, [rows, columns]: [usize; 2]) -> Duration {
    let (mut array, mut patch) = (vec![1.0_f64; rows * WIDTH], vec![1.0; rows * columns]);
    let counter = AtomicU64::new(0);
    let mut step = || {
        let far = black_box(&mut array).chunks_mut(WIDTH).map(|row| &mut row[..columns]);
        let rows = far.zip(black_box(&mut patch).chunks_mut(columns));
        let add = |(sum, term): (&mut f64, &mut f64)| *sum += 2.0 * *term;
        match operation {
            Operation::Get => rows.for_each(|(far, near)| near.copy_from_slice(far)),
            Operation::Put => rows.for_each(|(far, near)| far.copy_from_slice(near)),
            Operation::Accumulate => {
                rows.for_each(|(far, near)| far.iter_mut().zip(near).for_each(add));
            }
            Operation::ReadAndIncrement => _ = black_box(&counter).fetch_add(1, Ordering::SeqCst),
            Operation::CreateAndDestroy => _ = black_box(vec![0.0; rows.len() * columns]),
            Operation::CreateZeroAndDestroy => {
                black_box(vec![0.0; rows.len() * columns]).fill(black_box(0.0))
            }
        }
    };
    let count = 16 + (1 << 14) / (rows * columns) as u32;
    step();
    let start = Instant::now();
    (0..count).for_each(|_| step());
    start.elapsed() / count
}
