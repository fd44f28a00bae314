//! Sorting and balancing of random keys.
//!
//! The peers know that keys are integers. They find the cuts digit by digit, with one `MPI_Allreduce`
//! of a histogram for each, and stop as soon as all cuts are good enough.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Comm, Side, Suite, by_hand};
use hpc_collectives::{Collectives, Sum};

/// A key, and a payload or the bits of a cost.
type Item = [u64; 2];
const DIGIT_BITS: usize = 8;

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let comm = suite.comm();
    for count in [1000, 100_000] {
        let names =
            ["sort_by_key", "balance"].map(|call| format!("collectives/{call}/{count} a rank"));
        let mut rng = fastrand::Rng::with_seed(comm.rank() as u64);
        let keys = Vec::from_iter((0..count * suite.scale()).map(|_| rng.u64(..)));
        let input = Vec::from_iter(keys.iter().map(|&key| [key, 1]));
        let (mut items, mut arrived) = (input.clone(), input.clone());
        suite.measure(Case::new(&names[0], &["histogram sort"], [1.0, 0.9]), |side, timer| {
            let reset = |items: &mut Vec<Item>| {
                items.copy_from_slice(&input);
                Ok(())
            };
            timer.repeat_after(&mut items, reset, |items| {
                match side {
                    Side::Ours => comm.sort_by_key(items, |item| item[0])?,
                    Side::Peer(_) => sort_by_hand(comm, items, &mut arrived),
                    Side::Limit => items.sort_by_key(|item| item[0]),
                }
                Ok(())
            })?;
            let ends = comm.allgather(&[items[0][0], items[items.len() - 1][0]])?;
            assert!(items.is_sorted() && (side == Side::Limit || ends.is_sorted()));
            Ok(())
        })?;

        let costs = vec![1.0; keys.len()];
        suite.measure(
            Case::new(&names[1], &["histograms, to 1 %"], [1.0, 0.9]),
            |side, timer| {
                let mut last_of_first = 0;
                timer.repeat(|| {
                    last_of_first = match side {
                        Side::Ours => {
                            *comm.balance(&keys, &costs)?.range(0).ok_or("no keys")?.end()
                        }
                        Side::Peer(_) => cuts_by_hand(
                            comm,
                            keys.iter().copied().zip(costs.iter().copied()),
                            0.005,
                        )[0],
                        Side::Limit => black_box(&keys)
                            .iter()
                            .zip(&costs)
                            .fold(0, |all, (key, cost)| all ^ key ^ cost.to_bits()),
                    };
                    Ok(())
                })?;
                let first = comm
                    .allreduce_one(keys.iter().filter(|&&key| key <= last_of_first).count(), Sum)?;
                assert!(side == Side::Limit || first.abs_diff(keys.len()) <= keys.len() / 100);
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// The last key of each rank, if each may miss its share of the cost by the fraction `slack`.
fn cuts_by_hand(
    comm: &Comm,
    items: impl Iterator<Item = (u64, f64)> + Clone,
    slack: f64,
) -> Vec<u64> {
    let (size, digits) = (comm.size(), 1 << DIGIT_BITS);
    // For each cut: the digits of its key that are known, and the cost before those.
    let (mut cuts, mut share, mut live) = (vec![(0_u64, 0.0); size - 1], 0.0, Vec::new());
    for shift in (0..64).step_by(DIGIT_BITS).rev() {
        let mut prefixes = Vec::from_iter(cuts.iter().map(|cut| cut.0));
        prefixes.dedup();
        let mut histogram = vec![0.0; prefixes.len().max(1) * digits];
        let mut count = |(key, cost): (u64, f64)| {
            let row = prefixes.binary_search(&(key >> shift >> DIGIT_BITS));
            row.inspect(|row| histogram[row * digits + (key >> shift) as usize % digits] += cost)
                .is_ok()
        };
        match (64 - shift) / DIGIT_BITS {
            1 => items.clone().for_each(|(key, cost)| histogram[(key >> shift) as usize] += cost),
            2 => live.extend(items.clone().filter(|&item| count(item))),
            _ => live.retain(|&item| count(item)),
        }
        by_hand! {
            let (start, len) = (histogram.as_mut_ptr().cast(), histogram.len() as i32);
            MPI_Allreduce(hpc_benches::in_place(), start, len, RSMPI_DOUBLE, RSMPI_SUM, RSMPI_COMM_WORLD);
        }
        if share == 0.0 {
            share = histogram.iter().sum::<f64>() / size as f64;
        }
        let mut is_good = true;
        for ((prefix, before), rank) in cuts.iter_mut().zip(1..) {
            let row = &histogram[prefixes.binary_search(prefix).unwrap() * digits..][..digits];
            let mut digit = 0;
            while digit + 1 < digits && *before + row[digit] < share * f64::from(rank) {
                (*before, digit) = (*before + row[digit], digit + 1);
            }
            *prefix = *prefix << DIGIT_BITS | digit as u64;
            is_good &= *before + row[digit] - share * f64::from(rank) <= slack * share;
        }
        if is_good || shift == 0 {
            return cuts
                .iter()
                .map(|cut| cut.0 << shift | ((1 << shift) - 1))
                .chain([u64::MAX])
                .collect();
        }
    }
    unreachable!("the last digit returns")
}

/// All ranks have the same number of items, and no two keys are equal.
fn sort_by_hand(comm: &Comm, items: &mut Vec<Item>, arrived: &mut Vec<Item>) {
    let lasts = cuts_by_hand(comm, items.iter().map(|item| (item[0], 1.0)), 0.0);
    items.sort_by_key(|item| item[0]);
    let ends = Vec::from_iter(
        lasts.iter().map(|&last| 2 * items.partition_point(|item| item[0] <= last) as i32),
    );
    let out_at = [&[0], &ends[..ends.len() - 1]].concat();
    let out = Vec::from_iter(ends.iter().zip(&out_at).map(|(end, start)| end - start));
    let mut back = out.clone();
    by_hand! {
        let (word, world) = (RSMPI_UINT64_T, RSMPI_COMM_WORLD);
        MPI_Alltoall(out.as_ptr().cast(), 1, RSMPI_INT32_T, back.as_mut_ptr().cast(), 1, RSMPI_INT32_T, world);
        assert_eq!(back.iter().sum::<i32>() as usize, 2 * arrived.len());
        let back_at = Vec::from_iter(back.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))));
        let (from, to) = (items.as_ptr().cast(), arrived.as_mut_ptr().cast());
        MPI_Alltoallv(from, out.as_ptr(), out_at.as_ptr(), word, to, back.as_ptr(), back_at.as_ptr(), word, world);
    }
    std::mem::swap(items, arrived);
    items.sort_by_key(|item| item[0]);
}
