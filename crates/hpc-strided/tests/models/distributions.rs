//! Who owns what.

use std::ops::Range;

use hpc_strided::Distribution;
use hpc_strided::ndarray::{Dimension, indices};
use proptest::collection::vec;
use proptest::prelude::*;

fn holds(patch: &[Range<usize>], index: &[usize]) -> bool {
    patch.iter().zip(index).all(|(range, at)| range.contains(at))
}

fn automatic() -> impl Strategy<Value = Distribution> {
    (vec(0..7_usize, 1..4), 1..30_usize)
        .prop_map(|(shape, ranks)| Distribution::new(&shape, ranks).unwrap())
}

fn irregular() -> impl Strategy<Value = Distribution> {
    let axis = vec(0..7_usize, 1..4).prop_map(|mut cuts| {
        cuts.push(0);
        cuts.sort_unstable();
        cuts
    });
    vec(axis, 1..4).prop_map(|cuts| Distribution::with_cuts(&cuts).unwrap())
}

/// Every grid of `axes` axes for exactly `ranks` ranks.
fn grids(axes: usize, ranks: usize) -> Vec<Vec<usize>> {
    if axes == 1 {
        return vec![vec![ranks]];
    }
    let divisors = (1..=ranks).filter(|&len| ranks.is_multiple_of(len));
    let extend =
        |len| grids(axes - 1, ranks / len).into_iter().map(move |g| [g, vec![len]].concat());
    divisors.flat_map(extend).collect()
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn each_element_has_one_owner_that_all_calls_agree_on(
        distribution in prop_oneof![automatic(), irregular()],
        ends in vec((0..4_usize, 2..8_usize), 3),
    ) {
        let shape = distribution.shape();
        let along = |(&len, &(start, end)): (&usize, &(usize, usize))| {
            start.min(end).min(len)..end.min(len)
        };
        let patch = Vec::from_iter(shape.iter().zip(&ends).map(along));
        let blocks = Vec::from_iter((0..40).map(|rank| distribution.block(rank)));
        let parts = distribution.owners(&patch)?;
        prop_assert!(parts.is_sorted_by(|a, b| a.0 < b.0));
        prop_assert!(parts.iter().all(|(_, part)| !part.iter().any(Range::is_empty)));
        prop_assert_eq!(distribution.owner(shape), None);
        for index in indices(shape) {
            let index = index.slice();
            let holders = Vec::from_iter((0..40).filter(|&rank| holds(&blocks[rank], index)));
            prop_assert_eq!(&holders, &[distribution.owner(index).unwrap()]);
            let listed = parts.iter().filter(|(_, part)| holds(part, index)).map(|part| part.0);
            prop_assert!(listed.eq(holders.into_iter().filter(|_| holds(&patch, index))));
        }
    }

    #[test]
    fn the_automatic_grid_is_even_and_no_other_is_better(
        shape in vec(1..40_usize, 1..5),
        ranks in 1..100_usize,
    ) {
        let distribution = Distribution::new(&shape, ranks)?;
        let (chosen, volume) = (distribution.grid(), shape.iter().product::<usize>());
        let cost = |grid: &[usize]| {
            let axes = || grid.iter().zip(&shape);
            let empty = ranks - axes().map(|(&blocks, &len)| blocks.min(len)).product::<usize>();
            (empty, axes().map(|(blocks, len)| (blocks - 1) * (volume / len)).sum::<usize>())
        };
        prop_assert_eq!(chosen.iter().product::<usize>(), ranks);
        prop_assert_eq!(Some(cost(chosen)), grids(shape.len(), ranks).iter().map(|g| cost(g)).min());
        for block in (0..ranks).map(|rank| distribution.block(rank)) {
            let is_even = |axis: usize| block[axis].len().abs_diff(shape[axis] / chosen[axis]) <= 1;
            prop_assert!((0..shape.len()).all(is_even));
        }
    }
}

#[test]
fn absurd_distributions_get_a_quick_answer() {
    let many_blocks = Distribution::new(&[1 << 20; 2], 1 << 30).unwrap();
    let message = many_blocks.owners(&[0..1 << 20, 0..1 << 20]).unwrap_err().to_string();
    assert!(message.contains("has over 4194304 owners"), "{message}");
    let many_axes = Distribution::new(&[1; 100_000], 2).unwrap();
    assert_eq!(many_axes.grid().iter().product::<usize>(), 2);
}

#[test]
fn bad_arguments_are_named() {
    let cases = [
        (Distribution::new(&[4], 0), "cannot be laid over 0 ranks"),
        (Distribution::new(&[4], usize::MAX), "cannot be laid over"),
        (Distribution::new(&[4], i32::MAX as usize), "over 4194304 blocks along one axis"),
        (Distribution::new(&[usize::MAX, 2], 1), "length is too large"),
        (Distribution::with_grid(&[4, 4], &[2, 3], 5), "the grid [2, 3] cannot be laid over 5"),
        (Distribution::with_grid(&[4, 4], &[2], 5), "1 grid lengths were given for 2 axes"),
        (Distribution::with_cuts(&[[0, 4], [1, 4]]), "the cuts of axis 1 must rise from 0"),
        (Distribution::with_cuts(&[[0, 5, 4]]), "but are [0, 5, 4]"),
        (Distribution::with_cuts(&[[0]]), "the cuts of axis 0"),
    ];
    for (made, phrase) in cases {
        let message = made.unwrap_err().to_string();
        assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
    }
}
