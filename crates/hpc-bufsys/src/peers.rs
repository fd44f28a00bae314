//! Who sends to whom, as the user says it and as plain lists.

use std::collections::BTreeMap;

use hpc_comm::internal::bytes::has_memory_for;

use crate::error::{Result, check_rank, invalid};
use crate::packing::Size;

/// A set of ranks: any iterator of them, or a ready-made set. Repeats and oneself are fine.
///
/// Ranks are counted in the system's own communicator, whose rank 0 is the root. An iterator is
/// refused if it gives a rank of 2²⁴ or more, or promises more items than memory could hold.
#[derive(Debug, Clone)]
pub struct Ranks(Set);

#[derive(Debug, Clone)]
enum Set {
    From(usize),
    Listed(Vec<usize>),
    /// An iterator that gave this rank, and was not followed further.
    Reaching(usize),
    /// An iterator that promised this many ranks.
    Endless(usize),
}

/// More ranks than any job has. The job's own size is not known while an iterator is read.
const MOST_RANKS: usize = 1 << 24;

impl Ranks {
    /// No rank.
    pub fn none() -> Self {
        [].into()
    }

    /// Every rank, this one included.
    pub fn all() -> Self {
        Self(Set::From(0))
    }

    /// Every rank but rank 0.
    pub fn all_but_root() -> Self {
        Self(Set::From(1))
    }

    /// Rank 0.
    pub fn root() -> Self {
        Self::only(0)
    }

    /// One rank.
    pub fn only(rank: usize) -> Self {
        [rank].into()
    }

    fn resolve(self, size: usize) -> Result<Vec<usize>> {
        match self.0 {
            Set::From(first) => Ok((first..size).collect()),
            Set::Reaching(rank) => check_rank(rank, size)
                .and(Err(invalid(format!("only ranks below {MOST_RANKS} can be listed")))),
            Set::Endless(len) => {
                Err(invalid(format!("a list of {len} peers is too long for {size} ranks")))
            }
            Set::Listed(mut ranks) => {
                ranks.sort_unstable();
                ranks.dedup();
                ranks.last().map_or(Ok(()), |&last| check_rank(last, size)).map(|()| ranks)
            }
        }
    }
}

impl<I: IntoIterator<Item = usize>> From<I> for Ranks {
    fn from(ranks: I) -> Self {
        let (ranks, mut listed) = (ranks.into_iter(), Vec::new());
        let least = ranks.size_hint().0;
        if !has_memory_for(least, size_of::<usize>()) {
            return Self(Set::Endless(least));
        }
        for rank in ranks {
            if rank >= MOST_RANKS {
                return Self(Set::Reaching(rank));
            }
            listed.push(rank);
        }
        Self(Set::Listed(listed))
    }
}

/// How a [`BufferSystem`](crate::BufferSystem) knows who sends to whom.
///
/// With *declared* peers a round is one message to each, empty or not, and needs no other rank.
/// Sets that do not match are [`Error::UnmatchedPeers`](crate::Error::UnmatchedPeers) on every rank.
///
/// ```
/// use hpc_bufsys::{Peers, Ranks};
///
/// fn gather(rank: usize) -> Peers {
///     match rank {
///         0 => Peers::directed(Ranks::none(), Ranks::all_but_root()),
///         _ => Peers::directed(Ranks::root(), Ranks::none()),
///     }
/// }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Peers {
    mode: Mode,
    send_to: Ranks,
    receive_from: Ranks,
    sizes: Vec<(usize, Size)>,
    pub(crate) is_by_node: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Declared,
    /// To be declared by the next send.
    Packed,
    Discovered,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Declared => "declared peers",
            Self::Packed => "the peers packed for",
            Self::Discovered => "discovered peers",
        }
    }
}

/// One rank's declaration, checked. Both lists are empty unless the peers are declared.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// Ascending.
    pub destinations: Vec<usize>,
    /// With the declared size of their messages.
    pub sources: BTreeMap<usize, Option<usize>>,
}

impl Peers {
    /// Declares the ranks that this one both sends to and receives from.
    pub fn symmetric(neighbours: impl Into<Ranks>) -> Self {
        let neighbours = neighbours.into();
        Self::directed(neighbours.clone(), neighbours)
    }

    /// Declares the ranks that this one sends to, and those that it receives from.
    pub fn directed(send_to: impl Into<Ranks>, receive_from: impl Into<Ranks>) -> Self {
        let (send_to, receive_from) = (send_to.into(), receive_from.into());
        Self { mode: Mode::Declared, send_to, receive_from, sizes: Vec::new(), is_by_node: false }
    }

    /// Lets this rank pack for any ranks, and declares those as its symmetric peers at the next
    /// send. That send is collective, and the peers hold for later rounds too.
    pub fn packed() -> Self {
        Self { mode: Mode::Packed, ..Self::symmetric(Ranks::none()) }
    }

    /// Lets any rank send to any other in each round. A round then involves all ranks, and costs
    /// each of them O(log P) more messages.
    pub fn discover() -> Self {
        Self { mode: Mode::Discovered, ..Self::symmetric(Ranks::none()) }
    }

    /// Like [`Peers::discover`], for ranks that have short messages for many others.
    ///
    /// Beyond a rank's first 8 messages to other nodes, those of up to 64 bytes cross between the nodes
    /// together, up to 4 KiB in all. They arrive only once all ranks have started the round.
    pub fn discover_by_node() -> Self {
        Self { is_by_node: true, ..Self::discover() }
    }

    /// Declares the size of every message from the declared peer `source`, so that a receive from
    /// another node is posted before the message comes.
    ///
    /// A message of another size is [`Error::WrongSize`](crate::Error::WrongSize) on both ranks.
    pub fn expecting(mut self, source: usize, size: impl Into<Size>) -> Self {
        self.sizes.push((source, size.into()));
        self
    }

    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    pub(crate) fn plan(self, size: usize) -> Result<Plan> {
        let destinations = self.send_to.resolve(size)?;
        let sources = self.receive_from.resolve(size)?;
        let mut sources: BTreeMap<_, _> = sources.into_iter().map(|rank| (rank, None)).collect();
        for (source, size) in self.sizes {
            let Some(declared) = sources.get_mut(&source) else {
                return Err(invalid(format!(
                    "a size is declared for rank {source}, which is not declared as a sender"
                )));
            };
            let bytes = size.bytes();
            if bytes > isize::MAX as usize {
                return Err(invalid(format!("the size declared for rank {source} is too large")));
            }
            if let Some(other) = declared.replace(bytes).filter(|&other| other != bytes) {
                return Err(invalid(format!(
                    "sizes of both {other} and {bytes} bytes are declared for rank {source}"
                )));
            }
        }
        Ok(Plan { destinations, sources })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_become_ascending_lists() {
        let list = |ranks: Ranks| ranks.resolve(4).unwrap();
        assert_eq!(list([3, 1, 3, 0].into()), [0, 1, 3]);
        assert_eq!(list(Ranks::all()), [0, 1, 2, 3]);
        assert_eq!(list(Ranks::all_but_root()), [1, 2, 3]);
        assert_eq!((list(Ranks::root()), list(Ranks::only(2))), (vec![0], vec![2]));
        assert!(list(Ranks::none()).is_empty());
        assert!(Ranks::all_but_root().resolve(1).unwrap().is_empty());
    }

    #[test]
    fn impossible_declarations_name_their_cause() {
        let ring = || Peers::symmetric([1, 2]);
        for (peers, cause) in [
            (Peers::symmetric([1, 4]), "no rank 4 among 4"),
            (ring().expecting(3, 8), "rank 3, which is not declared"),
            (Peers::discover().expecting(1, 8), "rank 1, which is not declared"),
            (ring().expecting(1, 8).expecting(1, 16), "both 8 and 16"),
            (ring().expecting(1, Size::new().slice::<f64>(usize::MAX)), "too large"),
        ] {
            let error = peers.plan(4).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        let plan = ring().expecting(1, 8).expecting(1, 8).plan(4).unwrap();
        assert_eq!(plan.sources, [(1, Some(8)), (2, None)].into());
    }
}
