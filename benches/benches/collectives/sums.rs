//! Dense, sparse and exact sums.

use std::hint::black_box;

use fastrand::Rng;
use hpc_benches::{BoxError, Case, Comm, Side, Suite};
use hpc_collectives::{Collectives, Error, Sum};

use crate::peer;

/// From here on, the two-node target is that of large messages.
const LARGE: usize = (64 << 10) / size_of::<f64>();

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let scale = suite.scale();
    let sparse =
        [(22, 0.1, 0.8), (22, 1.0, 0.8), (22, 10.0, 1.0), (22, 100.0, 0.95), (18, 1.0, 1.0)];
    for (power, percent, target) in sparse {
        let name = &format!("collectives/sparse sum/2^{power} f64, {percent} %");
        suite.aims_at_limit = power == 22 && percent <= 1.0;
        let case = Case::new(name, &peer::SUMS, [target, 0.9]);
        long_sum(suite, case, scale << power, percent / 100.0, |comm, data| comm.sum_sparse(data))?;
    }
    for (size, len, target) in
        [("1", 1, 1.5), ("1024", 1024, 1.5), ("2^18", 1 << 18, 1.0), ("2^22", 1 << 22, 1.3)]
    {
        let name = &format!("collectives/dense sum/{size} f64");
        let target_on_two_nodes = if len < LARGE { 0.7 } else { 0.9 };
        let peers = &peer::SUMS[..if len < LARGE { 1 } else { 3 }];
        let case = Case { name, peers, target, target_on_two_nodes };
        match len < LARGE {
            true => short_sum(suite, case, scale * len)?,
            false => {
                long_sum(suite, case, scale * len, 1.0, |comm, data| comm.allreduce(data, Sum))?
            }
        }
    }
    exact_sum(suite, scale << 20)
}

/// Whole numbers, so that every order of adding gives the same total.
fn terms(rank: usize, len: usize, fill: f64) -> impl Iterator<Item = f64> {
    let mut rng = Rng::with_seed(rank as u64);
    (0..len).map(move |_| if rng.f64() < fill { rng.u16(1..).into() } else { 0.0 })
}

fn totals(comm: &Comm, len: usize, fill: f64) -> Vec<f64> {
    let mut totals = vec![0.0; len];
    for rank in 0..comm.size() {
        totals.iter_mut().zip(terms(rank, len, fill)).for_each(|(total, term)| *total += term);
    }
    totals
}

/// One read, with the widest vectors that the C library has.
fn read(data: &[f64]) {
    let bytes: &[u8] = bytemuck::cast_slice(data);
    // `memcmp` stops at a difference, so the bytes are compared with themselves.
    black_box(black_box(bytes) == bytes);
}

fn long_sum(
    suite: &mut Suite<'_>,
    case: Case<'_>,
    len: usize,
    fill: f64,
    ours: fn(&Comm, &mut [f64]) -> Result<(), Error>,
) -> Result<(), BoxError> {
    if !suite.wants(case.name) {
        return Ok(());
    }
    let comm = suite.comm();
    let (input, totals) = (Vec::from_iter(terms(comm.rank(), len, fill)), totals(comm, len, fill));
    let mut data = input.clone();
    suite.measure(case, |side, timer| {
        let reset = |data: &mut [f64]| {
            data.copy_from_slice(&input);
            Ok(())
        };
        timer.repeat_after(&mut data[..], reset, |data| {
            match side {
                Side::Ours => ours(comm, data)?,
                Side::Peer(way) => data.chunks_mut(peer::PIECES[way]).for_each(peer::allreduce),
                Side::Limit => read(data),
            }
            Ok(())
        })?;
        assert!(side == Side::Limit || data == totals);
        Ok(())
    })
}

/// Too short to time alone, so every side's time includes the copy that resets its input.
fn short_sum(suite: &mut Suite<'_>, case: Case<'_>, len: usize) -> Result<(), BoxError> {
    let comm = suite.comm();
    let (input, totals) = (Vec::from_iter(terms(comm.rank(), len, 1.0)), totals(comm, len, 1.0));
    let mut data = input.clone();
    suite.measure(case, |side, timer| {
        timer.repeat(|| {
            black_box(&mut data).copy_from_slice(&input);
            match side {
                Side::Ours => comm.allreduce(&mut data, Sum)?,
                Side::Peer(_) => peer::allreduce(&mut data),
                Side::Limit => {}
            }
            Ok(())
        })?;
        assert!(side == Side::Limit || data == totals);
        Ok(())
    })
}

fn exact_sum(suite: &mut Suite<'_>, len: usize) -> Result<(), BoxError> {
    let name = "collectives/exact sum/2^20 f64";
    if !suite.wants(name) {
        return Ok(());
    }
    // Full mantissas of both signs over 12 decimal orders, in units of 2^-80 so that an `i128` sums them.
    let units = |rank: usize| {
        let mut rng = Rng::with_seed(rank as u64);
        (0..len).map(move |_| i128::from(rng.i64(..) >> 10) << rng.u8(..40))
    };
    let (comm, unit) = (suite.comm(), 0.5_f64.powi(80));
    let input: Vec<f64> = units(comm.rank()).map(|units| units as f64 * unit).collect();
    let exact = (0..comm.size()).flat_map(units).sum::<i128>() as f64 * unit;
    let peers = &["a plain loop and MPI_Allreduce"];
    suite.measure(Case { name, peers, target: 0.5, target_on_two_nodes: 0.9 }, |side, timer| {
        let mut total = [0.0];
        timer.repeat(|| {
            match side {
                Side::Ours => total = [comm.sum_exact(&input)?],
                Side::Peer(_) => {
                    total = [black_box(&input).iter().sum()];
                    peer::allreduce(&mut total);
                }
                Side::Limit => read(&input),
            }
            Ok(())
        })?;
        match side {
            Side::Ours => assert_eq!(total, [exact]),
            Side::Peer(_) => assert!((total[0] / exact - 1.0).abs() < 1e-6),
            Side::Limit => {}
        }
        Ok(())
    })
}
