//! Sorting and balancing.

use std::collections::BTreeMap;

use fastrand::Rng;
use hpc_collectives::Collectives;
use hpc_comm::Comm;

use super::{Outcome, counts, length, same};

/// Keys that are all equal, few, sorted, reversed, at both ends of `u64`, or anywhere; and each rank's count.
fn keys(comm: &Comm, rng: &mut Rng) -> (Vec<u64>, Vec<usize>) {
    let (total, kind) = (length(rng, 6000), rng.u8(..6));
    let key = |index: usize| match kind {
        0 => u64::MAX,
        1 => rng.u64(..4),
        2 => index as u64,
        3 => !(index as u64),
        4 => rng.u64(..50).wrapping_sub(25),
        _ => rng.u64(..) >> rng.u8(..64),
    };
    let (keys, holder) = ((0..total).map(key).collect(), rng.usize(..3 * comm.size()));
    let on_one = (0..comm.size()).map(|rank| if rank == holder { total } else { 0 });
    (keys, if holder < comm.size() { on_one.collect() } else { counts(comm, rng, total) })
}

fn own<'a, T>(comm: &Comm, all: &'a [T], counts: &[usize]) -> &'a [T] {
    &all[counts[..comm.rank()].iter().sum()..][..counts[comm.rank()]]
}

pub fn sorts_equal_the_serial_stable_sort(comm: &Comm, rng: &mut Rng) -> Outcome {
    let (keys, counts) = keys(comm, rng);
    let mut all = Vec::from_iter(keys.into_iter().zip(0..).map(|(key, id)| [key, id]));
    let mut items = own(comm, &all, &counts).to_vec();
    let key = |item: &[u64; 2]| (item[0].is_multiple_of(2), std::cmp::Reverse(item[0]));
    comm.sort_by_key(&mut items, key)?;
    all.sort_by_key(key);
    same(&items, own(comm, &all, &counts));
    Ok(())
}

pub fn ranges_of_keys_cost_the_same(comm: &Comm, rng: &mut Rng) -> Outcome {
    let ((keys, counts), kind) = (keys(comm, rng), rng.usize(..5));
    let unit = [1.0, 1.0, f64::MAX / 2.0, f64::MIN_POSITIVE / 1024.0, -0.0][kind];
    let units = Vec::from_iter(
        keys.iter().map(|_| if kind == 1 { rng.f64().powi(40) } else { rng.u8(..3).into() }),
    );
    let costs = Vec::from_iter(units.iter().map(|units| units * unit));
    let cuts = comm.balance(own(comm, &keys, &counts), own(comm, &costs, &counts))?;

    let is_free = costs.iter().all(|&cost| cost == 0.0);
    let (mut of_key, mut of_rank) = (BTreeMap::new(), vec![0.0; comm.size()]);
    for (&key, units) in keys.iter().zip(units) {
        let units = if is_free { 1.0 } else { units };
        *of_key.entry(key).or_insert(0.0) += units;
        of_rank[cuts.owner(key)] += units;
        assert!(cuts.range(cuts.owner(key)).unwrap().contains(&key));
    }
    let mean = of_rank.iter().sum::<f64>() / comm.size() as f64;
    let slack = of_key.into_values().fold(mean / 100.0, f64::max) * (1.0 + 1e-9);
    assert!(of_rank.iter().all(|cost| (cost - mean).abs() <= slack), "{of_rank:?}, {slack}");
    let mut ranges = (0..=comm.size()).filter_map(|rank| cuts.range(rank));
    let end = ranges.try_fold(0, |next, range| {
        (next == u128::from(*range.start())).then(|| u128::from(*range.end()) + 1)
    });
    assert_eq!(end, Some(1 << 64));
    assert!(
        comm.allgather_values(&format!("{cuts:?}"))?
            .iter()
            .all(|theirs| *theirs == format!("{cuts:?}"))
    );
    Ok(())
}
