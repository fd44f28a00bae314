//! Divides a number of ranks among the axes of a grid.

use std::collections::BTreeMap;

/// Factors `blocks` over axes of the lengths `lens`. Ties cut the slower axes, whose faces are the
/// more contiguous.
pub fn best_grid(lens: &[usize], blocks: usize) -> Vec<usize> {
    struct Choice {
        filled: usize,
        /// The area of the cuts, over the array's volume.
        surface: f64,
        /// The blocks along the last axis.
        count: usize,
    }
    let small = (1..=blocks.isqrt()).filter(|&divisor| blocks.is_multiple_of(divisor));
    let divisors = Vec::from_iter(small.flat_map(|divisor| [divisor, blocks / divisor]));
    // For each number of leading axes, their best grid for each number of blocks.
    let mut best = vec![BTreeMap::from([(1, Choice { filled: 1, surface: 0.0, count: 1 })])];
    for (axis, &len) in lens.iter().enumerate() {
        let mut next = BTreeMap::<usize, Choice>::new();
        for (used, before) in best[axis].iter().rev() {
            for &count in divisors.iter().filter(|&&count| (blocks / used).is_multiple_of(count)) {
                let filled = before.filled * count.min(len.max(1));
                let surface = before.surface + (count - 1) as f64 / len.max(1) as f64;
                let is_better = |old: &Choice| {
                    filled > old.filled
                        || (filled == old.filled && surface < old.surface * (1.0 - 1e-9))
                };
                if next.get(&(used * count)).is_none_or(is_better) {
                    next.insert(used * count, Choice { filled, surface, count });
                }
            }
        }
        best.push(next);
    }
    let (mut grid, mut used) = (vec![1; lens.len()], blocks);
    for (count, choices) in grid.iter_mut().zip(&best[1..]).rev() {
        *count = choices[&used].count;
        used /= *count;
    }
    grid
}
