use fastrand::Rng;
use hpc_collectives::{Collectives, Max, Min, Product, Sum};
use hpc_comm::Comm;

use super::{Outcome, counts, fold, inputs, length, same};

/// Composes maps `x -> a * x + b`, which is associative and does not commute.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn map(rng: &mut Rng) -> [u32; 2] {
    [rng.u32(..) | 1, rng.u32(..)]
}

pub fn reductions_equal_the_serial_fold(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, len) = (comm.rank(), length(rng, 80_000));
    let all = inputs(comm, len, || rng.i64(..));
    let sums = fold(&all, i64::wrapping_add);
    let mut data = all[rank].clone();
    comm.allreduce(&mut data, Sum)?;
    same(&data, &sums);

    let (root, mut data) = (rng.usize(..comm.size()), all[rank].clone());
    comm.reduce(&mut data, Min, root)?;
    same(&data, &if rank == root { fold(&all, i64::min) } else { all[rank].clone() });

    let counts = counts(comm, rng, len);
    let own = counts[..rank].iter().sum::<usize>()..counts[..=rank].iter().sum();
    same(&comm.reduce_scatter(&all[rank], &counts, Max)?, &fold(&all, i64::max)[own.clone()]);
    comm.reduce_scatter_into(&all[rank], &counts, Product, &mut data)?;
    same(&data, &fold(&all, i64::wrapping_mul)[own]);

    assert_eq!(comm.allreduce_one(rank, Max)?, comm.size() - 1);
    assert_eq!((comm.any(rank == root)?, comm.any(false)?), (true, false));
    assert_eq!((comm.all(rank != root)?, comm.all(true)?), (false, true));
    Ok(())
}

pub fn closures_apply_in_rank_order(comm: &Comm, rng: &mut Rng) -> Outcome {
    let len = length(rng, 50_000);
    let all = inputs(comm, len, || map(rng));
    let mut data = all[comm.rank()].clone();
    comm.allreduce(&mut data, compose)?;
    let (rank, total) = (comm.rank(), fold(&all, compose));
    same(&data, &total);

    let (root, mut data) = (rng.usize(..comm.size()), all[rank].clone());
    comm.reduce(&mut data, compose, root)?;
    same(&data, if rank == root { &total } else { &all[rank] });
    let counts = counts(comm, rng, len);
    let own = counts[..rank].iter().sum::<usize>()..counts[..=rank].iter().sum();
    same(&comm.reduce_scatter(&all[rank], &counts, compose)?, &total[own]);

    // One element that does not fit in a header exchange.
    type Long = [[u32; 2]; 2500];
    let all = inputs(comm, 2, || -> Long { std::array::from_fn(|_| map(rng)) });
    let each = |a: Long, b: Long| -> Long { std::array::from_fn(|i| compose(a[i], b[i])) };
    let mut data = all[comm.rank()].clone();
    comm.allreduce(&mut data, each)?;
    assert!(data == fold(&all, each));
    let mut data = all[rank].clone();
    comm.reduce(&mut data, each, root)?;
    assert!(rank != root || data == fold(&all, each));
    Ok(())
}

pub fn scans_equal_the_serial_prefixes(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (rank, len) = (comm.rank(), length(rng, 50_000));
    let all = inputs(comm, len, || map(rng));
    let mut data = all[rank].clone();
    comm.inclusive_scan(&mut data, compose)?;
    same(&data, &fold(&all[..=rank], compose));

    let (first, mut data) = (map(rng), all[rank].clone());
    comm.exclusive_scan(&mut data, first, compose)?;
    same(&data, &fold(&[&[vec![first; len]], &all[..rank]].concat(), compose));
    assert_eq!(comm.exclusive_scan_one(rank + 1, 100, Sum)?, 100 + rank * (rank + 1) / 2);
    Ok(())
}

pub fn nonblocking_sums_overlap_other_calls(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (short, long) = (length(rng, 200), length(rng, 60_000));
    let (sums, maps) = (inputs(comm, long, || rng.i64(..)), inputs(comm, short, || map(rng)));
    let first = comm.iallreduce(sums[comm.rank()].clone(), Sum)?;
    drop(comm.iallreduce(vec![1_i64; long], Sum)?);
    let second = comm.iallreduce(maps[comm.rank()].clone(), compose)?;
    if rng.bool() {
        assert_eq!(comm.allreduce_one(1_usize, Sum)?, comm.size());
    }
    if comm.rank().is_multiple_of(2) {
        while !second.test()? {}
    }
    same(&second.wait()?, &fold(&maps, compose));
    same(&first.wait()?, &fold(&sums, i64::wrapping_add));
    Ok(())
}
