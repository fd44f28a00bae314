//! The tree over the members of a node. Member 0 is its root, and each subtree is a run of
//! consecutive members, so merging from the first child to the last keeps operands in order.

use std::ops::Range;

/// A member has up to three children on each level.
const RADIX: usize = 4;

/// The members of the subtree under `index`, itself included.
pub(crate) fn subtree(index: usize, members: usize) -> Range<usize> {
    if index == 0 { 0..members } else { index..members.min(index + level_of(index)) }
}

/// The level of a member other than the root: the most members that its subtree can have.
pub(crate) fn level_of(index: usize) -> usize {
    RADIX.pow(index.trailing_zeros() / RADIX.ilog2())
}

/// 1, 4, 16 and so on.
pub(crate) fn levels(members: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), |level| Some(level * RADIX)).take_while(move |&l| l < members)
}

pub(crate) fn parent(index: usize) -> Option<usize> {
    (index > 0).then(|| index - index % (level_of(index) * RADIX))
}

/// Ascending.
pub(crate) fn children(index: usize, members: usize) -> impl Iterator<Item = usize> {
    let below = subtree(index, members);
    let on_level = move |level| (1..RADIX).map(move |child| index + child * level);
    levels(below.len()).flat_map(on_level).take_while(move |&child| child < below.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visit(index: usize, members: usize) -> Vec<usize> {
        assert!(children(index, members).all(|child| parent(child) == Some(index)));
        let below = children(index, members).flat_map(|child| visit(child, members));
        let visited = Vec::from_iter([index].into_iter().chain(below));
        assert!(visited.iter().copied().eq(subtree(index, members)));
        visited
    }

    #[test]
    fn a_walk_visits_all_members_in_order() {
        (1..300).for_each(|members| assert_eq!(visit(0, members).len(), members));
        assert_eq!(children(0, 256).count(), 12);
    }
}
