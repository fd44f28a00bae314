//! The progress thread: what it lets overlap, how soon it answers, and what it costs.
//!
//! `cargo xtask bench` runs this with the thread, on links of 1 Gbit/s.
#![cfg_attr(not(feature = "mpi"), allow(unused))]

use std::hint::black_box;
use std::time::{Duration, Instant};

use hpc_benches::{BoxError, Case, Comm, Side, Suite, by_hand};
use hpc_bufsys::{BufferSystem, Peers, Size};
use hpc_comm::internal::progress::{has_thread, without_thread};
use hpc_strided::Window;

const WORK: Duration = Duration::from_millis(40);
const WORDS: usize = (4 << 20) / 8;

fn main() -> std::process::ExitCode {
    test_launch::on_two_ranks(cfg!(feature = "mpi"), || hpc_benches::run(cases))
}

fn cases(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let comm = suite.comm();
    if !has_thread(comm) || comm.size() != 2 {
        println!(
            "progress: skipped, since it needs two ranks on two nodes, and HPC_PROGRESS=thread"
        );
        return Ok(());
    }
    let time = |_| {
        let start = Instant::now();
        compute(5_000_000);
        start.elapsed()
    };
    let steps = (5e6 * WORK.div_duration_f64((0..20).map(time).min().unwrap_or(WORK))) as u64;
    let peers = Peers::symmetric([1 - comm.rank()]);
    let declared = peers.clone().expecting(1 - comm.rank(), Size::new().slice::<u64>(WORDS));
    overlap(suite, steps, "buffer system, declared size", Some(declared))?;
    overlap(suite, steps, "buffer system", Some(peers))?;
    overlap(suite, steps, "isend", None)?;
    if suite.wants("progress/thread") {
        idle_share(comm, steps)?;
        answer_times(comm)?;
    }
    Ok(())
}

/// A fixed amount of work, so that the time that the thread takes from it counts.
fn compute(steps: u64) {
    (0..steps).fold(1_u64, |state, step| black_box(state.wrapping_mul(3) ^ step));
}

/// The limit is the work alone.
fn overlap(
    suite: &mut Suite<'_>,
    steps: u64,
    how: &str,
    peers: Option<Peers>,
) -> Result<(), BoxError> {
    let (comm, peer) = (suite.comm(), 1 - suite.comm().rank());
    let name = format!("progress/4 MiB beside 40 ms of work/{how}");
    let mut system = peers.map(|peers| BufferSystem::new(comm, peers)).transpose()?;
    let (mut sent, mut received) = (vec![0_u64; WORDS], vec![0_u64; WORDS]);
    let case = Case::new(&name, &["MPI_Isend, work, MPI_Waitall"], [1.5, 1.5]);
    suite.measure(case, |side, timer| {
        timer.repeat(|| {
            sent[WORDS - 1] += 1;
            match (side, &mut system) {
                (Side::Limit, _) => {
                    compute(steps);
                    return Ok(());
                }
                (Side::Ours, Some(system)) => {
                    system.to(peer)?.put_slice(&sent);
                    let mut round = system.send_all()?;
                    compute(steps);
                    while let Some(mut message) = round.recv()? {
                        received.copy_from_slice(message.get_slice()?);
                    }
                }
                (Side::Ours, None) => {
                    let receive = comm.irecv_into(peer, std::mem::take(&mut received))?;
                    let send = comm.isend(peer, std::mem::take(&mut sent))?;
                    compute(steps);
                    (received, sent) = (receive.wait()?, send.wait()?);
                }
                // The thread's probes would move the peer's messages too.
                (Side::Peer(_), _) => without_thread(comm, || by_hand! {
                    let (count, word, world) = (WORDS as i32, RSMPI_UINT64_T, RSMPI_COMM_WORLD);
                    let mut requests = [RSMPI_REQUEST_NULL; 2];
                    MPI_Irecv(received.as_mut_ptr().cast(), count, word, peer as i32, 0, world, &mut requests[0]);
                    MPI_Isend(sent.as_ptr().cast(), count, word, peer as i32, 0, world, &mut requests[1]);
                    compute(steps);
                    MPI_Waitall(2, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
                }),
            }
            assert_eq!(received[WORDS - 1], sent[WORDS - 1]);
            Ok(())
        })
    })
}

/// How long the progress thread has been on a core.
fn thread_time() -> Result<Duration, BoxError> {
    for task in std::fs::read_dir("/proc/self/task")? {
        let task = task?.path();
        if std::fs::read(task.join("comm"))? == b"hpc-progress\n" {
            let counts = std::fs::read_to_string(task.join("schedstat"))?;
            return Ok(Duration::from_nanos(counts.split(' ').next().unwrap_or("").parse()?));
        }
    }
    Err("there is no progress thread".into())
}

fn idle_share(comm: &Comm, steps: u64) -> Result<(), BoxError> {
    let pastimes: [(&str, &dyn Fn()); 2] =
        [("computes", &|| compute(25 * steps)), ("sleeps", &|| std::thread::sleep(25 * WORK))];
    for (name, pastime) in pastimes {
        comm.barrier()?;
        let (start, before) = (Instant::now(), thread_time()?);
        pastime();
        let percent = 100.0 * (thread_time()? - before).div_duration_f64(start.elapsed());
        if comm.rank() == 0 {
            println!("note: while its rank {name}, the idle thread takes {percent:.1} % of a core");
        }
    }
    Ok(())
}

/// Rank 0 computes for longer than rank 1 needs. That asks after pauses in which the thread goes idle, and
/// then without any.
fn answer_times(comm: &Comm) -> Result<(), BoxError> {
    let window = Window::<u8>::new(comm, 1)?.open()?;
    let rma = window.rma();
    if comm.rank() == 0 {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(3) {
            compute(1000);
        }
    }
    for (name, pause) in [("after a pause", 2000), ("in a row", 0)] {
        let mut times = Vec::new();
        for _ in 0..500 * comm.rank() {
            let (start, pause) = (Instant::now(), fastrand::u64(pause..=pause * 3 / 2));
            while start.elapsed() < Duration::from_micros(pause) {}
            let start = Instant::now();
            rma.get(0, 0..1, &mut [0])?;
            times.push(start.elapsed());
        }
        times.sort();
        if let Some(longest) = times.last() {
            let (median, most) = (times[250], times[495]);
            println!(
                "note: a computing rank answers gets {name} in {median:.0?} (median), \
                 {most:.1?} (99 %), {longest:.1?} (longest)"
            );
        }
    }
    Ok(window.close().map(drop)?)
}
