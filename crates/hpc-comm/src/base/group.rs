//! Who belongs to a `Comm`, and how its ranks fall into nodes.

use std::collections::HashMap;

use super::ranks::{Members, Ranks};
use super::table::Table;

/// A table of this many ranks is small, and faster than the division that a formula takes.
const MOST_ALWAYS_LISTED: usize = 64;

/// A division of ranks into parts, numbered in the order of their lowest ranks.
#[derive(Debug)]
pub struct Partition {
    ranks: u32,
    count: u32,
    largest: u32,
    is_contiguous: bool,
    shape: Shape,
}

#[derive(Debug)]
enum Shape {
    /// Runs of `largest` ranks, of which the last may be short.
    Blocks,
    /// The ranks are dealt out in turn.
    Cyclic,
    /// The part of each rank; then the ranks, part after part; then where each part starts among
    /// those, and where the last ends.
    Listed(Table<u32>),
}

impl Partition {
    /// Ranks with equal labels form a part.
    pub(crate) fn from_labels(labels: impl IntoIterator<Item = usize>) -> Self {
        let mut parts = HashMap::new();
        let mut previous = None;
        let mut table = Vec::from_iter(labels.into_iter().map(|label| match previous {
            // Neighbours mostly share a node, which saves looking the label up.
            Some((same, part)) if same == label => part,
            _ => {
                let next = parts.len() as u32;
                previous.insert((label, *parts.entry(label).or_insert(next))).1
            }
        }));
        let (ranks, count, is_contiguous) = (table.len(), parts.len(), table.is_sorted());
        table.resize(2 * ranks + count + 1, 0);
        let (part_of, rest) = table.split_at_mut(ranks);
        let (members, starts) = rest.split_at_mut(ranks);
        part_of.iter().for_each(|&part| starts[part as usize] += 1);
        let largest = starts.iter().copied().max().unwrap_or(0);
        // Each entry becomes its part's end, and moves down to the start as the part fills.
        (1..=count).for_each(|part| starts[part] += starts[part - 1]);
        for (rank, &part) in part_of.iter().enumerate().rev() {
            starts[part as usize] -= 1;
            members[starts[part as usize] as usize] = rank as u32;
        }
        let follows = |formula: &dyn Fn(u32) -> u32| {
            ranks > MOST_ALWAYS_LISTED && (0..).map(formula).zip(&*part_of).all(|(a, b)| a == *b)
        };
        let (ranks, count) = (ranks as u32, count as u32);
        let shape = if follows(&|rank| rank / largest) {
            Shape::Blocks
        } else if follows(&|rank| rank % count) {
            Shape::Cyclic
        } else {
            Shape::Listed(table.into())
        };
        Self { ranks, count, largest, is_contiguous, shape }
    }

    /// The same parts, except that each rank that `is_alone` gets one of its own.
    pub(crate) fn with_loners(&self, is_alone: impl Fn(usize) -> bool) -> Self {
        let label = |rank| if is_alone(rank) { self.count() + rank } else { self.part_of(rank) };
        Self::from_labels((0..self.ranks()).map(label))
    }

    /// Each of so many `ranks` in a part of its own.
    pub(crate) fn of_loners(ranks: usize) -> Self {
        if ranks <= MOST_ALWAYS_LISTED {
            return Self::from_labels(0..ranks);
        }
        let ranks = ranks as u32;
        Self { ranks, count: ranks, largest: 1, is_contiguous: true, shape: Shape::Blocks }
    }

    /// The number of parts.
    #[inline]
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// The number of ranks in the largest part.
    #[inline]
    pub fn largest(&self) -> usize {
        self.largest as usize
    }

    /// The part that holds `rank`.
    #[inline]
    pub fn part_of(&self, rank: usize) -> usize {
        assert!(rank < self.ranks(), "there is no such rank");
        (match &self.shape {
            Shape::Listed(table) => table[rank],
            Shape::Blocks => rank as u32 / self.largest,
            Shape::Cyclic => rank as u32 % self.count,
        }) as usize
    }

    /// The ranks of `part`, ascending.
    #[inline]
    pub fn members(&self, part: usize) -> Members<'_> {
        assert!(part < self.count(), "there is no such part");
        let (first, step, most) = match &self.shape {
            Shape::Listed(table) => {
                let (members, starts) = table[self.ranks()..].split_at(self.ranks());
                return Ranks::Listed(&members[starts[part] as usize..starts[part + 1] as usize]);
            }
            Shape::Blocks => (part as u32 * self.largest, 1, self.largest),
            Shape::Cyclic => (part as u32, self.count, self.largest),
        };
        Ranks::Strided { first, step, len: most.min((self.ranks - first).div_ceil(step)) }
    }

    /// The lowest rank of `part`.
    #[inline]
    pub fn leader(&self, part: usize) -> usize {
        self.members(part).get(0)
    }

    /// The position of `rank` among the members of its part.
    pub fn index_in_part(&self, rank: usize) -> usize {
        match self.members(self.part_of(rank)) {
            Ranks::Listed(members) => members.partition_point(|&member| (member as usize) < rank),
            Ranks::Strided { first, step, .. } => ((rank as u32 - first) / step) as usize,
        }
    }

    /// Whether each part is a run of consecutive ranks.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_contiguous
    }

    #[inline]
    pub(crate) fn ranks(&self) -> usize {
        self.ranks as usize
    }

    pub(crate) fn encode(&self, words: &mut Vec<u32>) {
        let (shape, table) = match &self.shape {
            Shape::Blocks => (0, &[][..]),
            Shape::Cyclic => (1, &[][..]),
            Shape::Listed(table) => (2, &table[..]),
        };
        words.extend([self.ranks, self.count, self.largest, self.is_contiguous.into(), shape]);
        words.extend(table);
    }

    /// Takes what [`Partition::encode`] wrote off the start of `words`, and copies none of it.
    pub(crate) fn decode(words: &mut Table<u32>) -> Self {
        let head: [u32; 5] = words.take(5)[..].try_into().expect("five words were taken");
        let [ranks, count, largest, is_contiguous, shape] = head;
        let shape = match shape {
            0 => Shape::Blocks,
            1 => Shape::Cyclic,
            _ => Shape::Listed(words.take(2 * ranks as usize + count as usize + 1)),
        };
        Self { ranks, count, largest, is_contiguous: is_contiguous != 0, shape }
    }
}

/// The ranks of one `Comm`.
#[derive(Debug)]
pub(crate) struct Group {
    pub rank: usize,
    /// Each rank's address on the transport.
    pub addresses: Ranks,
    pub nodes: std::rc::Rc<Partition>,
}

impl Group {
    #[inline]
    pub fn size(&self) -> usize {
        self.nodes.ranks()
    }

    #[inline]
    pub fn address(&self, rank: usize) -> usize {
        self.addresses.get(rank)
    }

    #[inline]
    pub fn is_off_node(&self, rank: usize) -> bool {
        self.nodes.count() > 1 && self.nodes.part_of(rank) != self.nodes.part_of(self.rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_and_tables_agree_with_the_labels_before_and_after_encoding() {
        type Labelling = (fn(usize) -> usize, bool);
        let labellings: [Labelling; 6] = [
            (|rank| rank / 7, true),
            (|rank| 9 - rank % 6, true),
            (|rank| rank, true),
            (|_| 3, true),
            (|rank| (rank + 2) / 7, false),
            (|rank| rank * rank % 11, false),
        ];
        for ((label, is_regular), ranks) in labellings.into_iter().flat_map(|l| [(l, 6), (l, 200)])
        {
            let (made, mut words) = (Partition::from_labels((0..ranks).map(label)), Vec::new());
            made.encode(&mut words);
            assert_eq!(words.len() == 5, is_regular && ranks == 200);
            let mut model = Vec::<Vec<usize>>::new();
            for rank in 0..ranks {
                match model.iter_mut().find(|part| label(part[0]) == label(rank)) {
                    Some(part) => part.push(rank),
                    None => model.push(vec![rank]),
                }
            }
            for partition in [made, Partition::decode(&mut words.into())] {
                let parts = (0..partition.count()).map(|part| partition.members(part));
                assert_eq!(Vec::from_iter(parts.map(|part| Vec::from_iter(part.iter()))), model);
                assert_eq!(partition.largest(), model.iter().map(Vec::len).max().unwrap());
                assert_eq!(partition.is_contiguous(), model.concat().is_sorted());
                let place = |rank| model[partition.part_of(rank)][partition.index_in_part(rank)];
                assert!((0..ranks).all(|rank| place(rank) == rank));
            }
        }
    }
}
