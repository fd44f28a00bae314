//! The crate's error type.

use std::collections::BTreeSet;
use std::fmt;

use hpc_comm::ErrorKind;
use hpc_comm::internal::ranks::name_ranks;
use serde::{Deserialize, Serialize};

use crate::Uuid;

/// Why no GPU could be assigned or opened.
///
/// A collective call returns the same error on every rank, and leaves the `Comm` usable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A rank could not find out what it sees. If several could not, this is the lowest of them.
    #[error("rank {rank} on {host} cannot list its GPUs: {cause}")]
    #[non_exhaustive]
    Discovery {
        /// The rank, counted in the `Comm` of the call.
        rank: usize,
        /// The name of its host.
        host: String,
        /// The driver's message.
        cause: String,
    },
    /// [`Policy::Require`](crate::Policy::Require) cannot be met. If that is so on several nodes,
    /// this is about the first.
    #[error("{0}")]
    TooFewGpus(Shortage),
    /// This process cannot open a context on a GPU that CUDA does not show it.
    #[error("{0} is not among the GPUs that CUDA shows to this process")]
    NotVisible(Uuid),
    /// The driver could not open a context.
    #[error("cannot open a context on {uuid}: {cause}")]
    #[non_exhaustive]
    Context {
        /// The GPU.
        uuid: Uuid,
        /// The driver's message.
        cause: String,
    },
    /// An argument of a call that involves no other rank is wrong.
    #[error("{0}")]
    InvalidArgument(String),
    /// Ranks made different calls, one passed a wrong argument, or the job has ended.
    #[error(transparent)]
    Comm(#[from] hpc_comm::Error),
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Comm(error) => error.kind(),
            Self::InvalidArgument(_) => ErrorKind::InvalidInput,
            _ => ErrorKind::Unavailable,
        }
    }
}

/// Ranks of one node that together need more GPUs than they can use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shortage {
    /// The name of their host.
    pub host: String,
    /// How many GPUs each of them needs.
    pub gpus_per_rank: usize,
    /// The ranks that compete, grouped by what they see. The node's other ranks are not to blame.
    pub competitors: Vec<Competitors>,
    /// How many GPUs they can use. That is more than their UUIDs if GPUs report the same.
    #[serde(default)]
    pub(crate) usable: usize,
}

/// Ranks in a [`Shortage`] that see the same GPUs through the same setting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Competitors {
    /// The ranks, ascending.
    pub ranks: Vec<usize>,
    /// Their [`View::visibility`](crate::View::visibility).
    pub visibility: Option<String>,
    /// The GPUs that they can use.
    pub gpus: Vec<Uuid>,
    /// The GPUs that they see, but whose compute mode prohibits all use.
    pub prohibited: Vec<Uuid>,
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.competitors.iter();
        let ranks: usize = groups.clone().map(|group| group.ranks.len()).sum();
        let gpus = BTreeSet::from_iter(groups.flat_map(|group| &group.gpus));
        let needed = ranks as u128 * self.gpus_per_rank as u128;
        let (host, usable) = (&self.host, self.usable.max(gpus.len()));
        write!(f, "too few GPUs on {host}: these ranks need {needed}, but can use {usable}")?;
        self.competitors.iter().try_for_each(|group| write!(f, "\n  {group}"))
    }
}

impl fmt::Display for Competitors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name_ranks(&self.ranks))?;
        if let Some(visibility) = &self.visibility {
            write!(f, " ({visibility})")?;
        }
        let prohibited = self.prohibited.iter().map(|uuid| format!("{uuid} (prohibited mode)"));
        let gpus: Vec<_> = self.gpus.iter().map(Uuid::to_string).chain(prohibited).collect();
        write!(f, ": {}", if gpus.is_empty() { "no GPU".to_owned() } else { gpus.join(", ") })
    }
}
