//! Compares every call with a serial model. All ranks draw all inputs from the same seed.

mod moving;
mod ordering;
mod placing;
mod reducing;
mod summing;

use fastrand::Rng;
use hpc_comm::{BoxError, Comm};

pub use self::moving::*;
pub use self::ordering::*;
pub use self::placing::*;
pub use self::reducing::*;
pub use self::summing::*;

type Outcome = Result<(), BoxError>;

/// Calls `$then!` with the names of all the properties, which are `fn(&Comm, &mut Rng) -> Outcome`.
macro_rules! with_properties {
    ($then:ident) => {
        $then! {
            reductions_equal_the_serial_fold,
            closures_apply_in_rank_order,
            scans_equal_the_serial_prefixes,
            nonblocking_sums_overlap_other_calls,
            widening_and_checked_sums_see_the_true_total,
            sparse_sums_equal_the_serial_sum,
            lists_sum_as_a_map_does,
            exact_sums_equal_big_integer_sums,
            broadcasts_copy_the_root,
            gathers_and_scatters_keep_rank_order,
            alltoalls_transpose,
            parts_land_at_their_displacements,
            sparse_exchanges_never_mix,
            every_request_gets_its_reply,
            sorts_equal_the_serial_stable_sort,
            ranges_of_keys_cost_the_same,
            shifts_move_any_length
        }
    };
}
pub(crate) use with_properties;

/// A length that is empty, tiny, near the size of a header, or up to `longest`.
fn length(rng: &mut Rng, longest: usize) -> usize {
    match rng.u8(..6) {
        0 => 0,
        1 => rng.usize(1..20),
        2 => rng.usize(100..200),
        3 => rng.usize(2000..2100),
        _ => rng.usize(..=longest),
    }
    .min(longest)
}

/// `len` values for each rank.
fn inputs<T>(comm: &Comm, len: usize, mut draw: impl FnMut() -> T) -> Vec<Vec<T>> {
    (0..comm.size()).map(|_| (0..len).map(|_| draw()).collect()).collect()
}

/// Folds the arrays element by element, from first to last.
fn fold<T: Copy>(arrays: &[Vec<T>], apply: impl Fn(T, T) -> T) -> Vec<T> {
    let column = |index: usize| arrays.iter().map(|array| array[index]).reduce(&apply).unwrap();
    (0..arrays[0].len()).map(column).collect()
}

/// Values that tell apart their sender, their receiver and their position.
fn payload(source: usize, dest: usize, len: usize) -> Vec<u64> {
    (0..len).map(|index| (source as u64) << 48 | (dest as u64) << 32 | index as u64).collect()
}

/// Like `assert_eq!`, without printing long arrays.
#[track_caller]
fn same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T]) {
    assert_eq!(found.len(), expected.len(), "the lengths differ");
    if let Some(index) = (0..found.len()).find(|&index| found[index] != expected[index]) {
        panic!("{:?} is not {:?}, at {index} of {}", found[index], expected[index], found.len());
    }
}

/// Splits `total` into one count for each rank.
fn counts(comm: &Comm, rng: &mut Rng, total: usize) -> Vec<usize> {
    let mut cuts: Vec<_> =
        (1..comm.size()).map(|_| rng.usize(..=total)).chain([0, total]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|pair| pair[1] - pair[0]).collect()
}
