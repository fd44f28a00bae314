//! The crate's error type, and the checks of arguments that several calls share.

use hpc_comm::internal::collective::Signature;
use hpc_comm::{Comm, ErrorKind};

pub(crate) type Result<T, E = hpc_comm::Error> = std::result::Result<T, E>;

/// Why a call failed. A collective call returns the same error on every rank, and leaves the `Comm`
/// usable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Ranks disagree on an argument, one rank's argument is wrong, or the job has ended.
    #[error(transparent)]
    Comm(#[from] hpc_comm::Error),
    /// The communicator has no such rank, in a call that is not collective.
    #[error("there is no rank {rank} among {size} ranks")]
    #[non_exhaustive]
    NoSuchRank {
        /// The rank that was named.
        rank: usize,
        /// The number of ranks.
        size: usize,
    },
    /// A total of [`sum_checked`](crate::Collectives::sum_checked) does not fit its type.
    #[error("the sum at index {index} does not fit in {integer}")]
    #[non_exhaustive]
    Overflow {
        /// The lowest index at which that happens.
        index: usize,
        /// The name of the integer type.
        integer: &'static str,
    },
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Comm(error) => error.kind(),
            Self::NoSuchRank { .. } | Self::Overflow { .. } => ErrorKind::InvalidInput,
        }
    }
}

/// The signature of a call on elements of type `T`.
#[inline]
pub(crate) fn typed<T>(name: &'static str) -> Signature {
    Signature::new(name).same_type::<T>()
}

/// Says what is wrong with `rank`, if the `Comm` has no such rank.
#[inline]
pub(crate) fn stray_rank(comm: &Comm, role: &str, rank: usize) -> Option<String> {
    let size = comm.size();
    (rank >= size).then(|| format!("the {role} {rank} is not among the {size} ranks"))
}

/// Requires the same valid `root` everywhere.
#[inline]
pub(crate) fn rooted(comm: &Comm, call: Signature, root: usize) -> Signature {
    call.same("root", root).failing(stray_rank(comm, "root", root))
}
