//! Lists of ranks, which take no memory if they are evenly spaced.

use std::ops::Deref;

use super::hash::mix;
use super::table::Table;

/// A list of ranks. `S` holds them if no formula gives them.
#[derive(Debug, Clone, Copy)]
pub enum Ranks<S = Table<u32>> {
    /// `first`, `first + step` and so on, modulo 2^32, so that a list can fall too.
    #[allow(missing_docs)]
    Strided { first: u32, step: u32, len: u32 },
    /// Any others.
    Listed(S),
}

/// Ranks that are borrowed from a [`Partition`](super::group::Partition), and ascend.
pub type Members<'a> = Ranks<&'a [u32]>;

#[allow(clippy::len_without_is_empty, reason = "no list of ranks is empty")]
impl<S: Deref<Target = [u32]>> Ranks<S> {
    /// The number of ranks.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Strided { len, .. } => *len as usize,
            Self::Listed(ranks) => ranks.len(),
        }
    }

    /// The rank at `index`. Panics if there is none.
    #[inline]
    pub fn get(&self, index: usize) -> usize {
        match *self {
            Self::Strided { first, step, len } => {
                assert!(index < len as usize, "rank {index} is not among {len} ranks");
                first.wrapping_add(step.wrapping_mul(index as u32)) as usize
            }
            Self::Listed(ref ranks) => ranks[index] as usize,
        }
    }

    /// The ranks, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl Ranks {
    pub(crate) fn all(len: usize) -> Self {
        Self::Strided { first: 0, step: 1, len: len as u32 }
    }

    /// `ranks` must not be empty. They are visited twice if they have to be listed.
    pub(crate) fn new(ranks: impl ExactSizeIterator<Item = usize> + Clone) -> Self {
        let (len, mut start) = (ranks.len() as u32, ranks.clone().map(|rank| rank as u32));
        let first = start.next().expect("there is a rank");
        let step = start.next().map_or(1, |second| second.wrapping_sub(first));
        let strided = Self::Strided { first, step, len };
        match strided.iter().eq(ranks.clone()) {
            true => strided,
            false => Self::Listed(Vec::from_iter(ranks.map(|rank| rank as u32)).into()),
        }
    }

    /// A number that differs between lists, and is zero for `0..len`.
    pub(crate) fn fingerprint(&self) -> u64 {
        match *self {
            Self::Strided { first: 0, step: 1, .. } => 0,
            _ => self.iter().fold(0, |all, rank| mix(all, rank as u64)),
        }
    }

    pub(crate) fn encode(&self, words: &mut Vec<u32>) {
        match *self {
            Self::Strided { first, step, len } => words.extend([first, step, len]),
            Self::Listed(ref ranks) => {
                words.extend([0, 0, ranks.len() as u32].iter().chain(ranks.iter()));
            }
        }
    }

    /// Takes what [`Ranks::encode`] wrote off the start of `words`, and copies none of it.
    pub(crate) fn decode(words: &mut Table<u32>) -> Self {
        match words.take(3)[..] {
            [first, step, len] if step != 0 => Self::Strided { first, step, len },
            [.., len] => Self::Listed(words.take(len as usize)),
            [] => unreachable!("three words were taken"),
        }
    }
}
