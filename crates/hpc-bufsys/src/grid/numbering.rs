//! An order of a grid's places in which the run of each node is compact.
//!
//! The grid is tiled with blocks of the largest size that divides every node's. So nodes of one size
//! get one block each. The blocks are ordered by halving the grid's longest side again and again.

use std::array::from_fn;

/// The sides of a block of `size` places that tiles `shape`, as near to a cube as greed finds.
fn block<const N: usize>(shape: [usize; N], size: usize) -> [usize; N] {
    let (mut sides, mut primes, mut rest) = ([1; N], Vec::new(), size);
    for factor in 2..=size {
        while rest.is_multiple_of(factor) {
            primes.push(factor);
            rest /= factor;
        }
    }
    for prime in primes.into_iter().rev() {
        let axes = (0..N).filter(|&axis| (shape[axis] / sides[axis]).is_multiple_of(prime));
        sides[axes.min_by_key(|&axis| sides[axis]).expect("the size divides that of the grid")] *=
            prime;
    }
    sides
}

/// The coordinates of the place with the number `position`, for nodes of the given `sizes`.
pub(super) fn place_along_curve<const N: usize>(
    shape: [usize; N],
    sizes: impl Iterator<Item = usize>,
    position: usize,
) -> [usize; N] {
    fn gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let size = sizes.fold(0, gcd);
    let (sides, mut number, mut inside) = (block(shape, size), position / size, position % size);
    let (mut corner, mut blocks) = ([0; N], from_fn::<_, N, _>(|axis| shape[axis] / sides[axis]));
    while let Some(axis) =
        (0..N).filter(|&axis| blocks[axis] > 1).max_by_key(|&axis| blocks[axis] * sides[axis])
    {
        let half = blocks[axis] / 2;
        match number.checked_sub(blocks.iter().product::<usize>() / blocks[axis] * half) {
            Some(rest) => {
                (number, corner[axis], blocks[axis]) =
                    (rest, corner[axis] + half, blocks[axis] - half)
            }
            None => blocks[axis] = half,
        }
    }
    for (at, side) in corner.iter_mut().zip(sides).rev() {
        (*at, inside) = (*at * side + inside % side, inside / side);
    }
    corner
}
