//! Counts the primes below a bound. Rank 0 hands out ranges to whichever worker is free.

use hpc_comm::{BoxError, Comm};

const RANGES: u64 = 100;
const RANGE_LEN: u64 = 1000;
const TASK: u32 = 1;
const RESULT: u32 = 2;

fn count_primes(range: u64) -> u64 {
    let is_prime = |&n: &u64| n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    (range * RANGE_LEN..(range + 1) * RANGE_LEN).filter(is_prime).count() as u64
}

/// Each result asks for the next task, and an empty task tells a worker to stop.
fn lead(comm: &Comm) -> Result<u64, BoxError> {
    let (mut ranges, mut workers, mut total) = (0..RANGES, comm.size() - 1, 0);
    while workers > 0 {
        let (worker, counts) = comm.tagged(RESULT).recv_any::<u64>()?;
        total += counts.iter().sum::<u64>();
        let range = ranges.next();
        comm.tagged(TASK).send(worker, range.as_slice())?;
        workers -= usize::from(range.is_none());
    }
    // Ranges are left only if there are no workers.
    Ok(total + ranges.map(count_primes).sum::<u64>())
}

fn work(comm: &Comm) -> Result<(), BoxError> {
    let (tasks, results, mut range) = (comm.tagged(TASK), comm.tagged(RESULT), [0]);
    results.send::<u64>(0, &[])?;
    while tasks.recv_into(0, &mut range)? > 0 {
        results.send(0, &[count_primes(range[0])])?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    hpc_comm::run(|comm| {
        if comm.rank() > 0 {
            return work(comm);
        }
        let primes = lead(comm)?;
        println!("There are {primes} primes below {}.", RANGES * RANGE_LEN);
        assert_eq!(primes, 9592);
        Ok(())
    })
}
