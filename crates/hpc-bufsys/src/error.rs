//! The crate's error type.

use hpc_comm::ErrorKind;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Unless the job has ended, the system stays usable and no data is lost.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The communicator failed, ranks disagreed, or one rank could not do its part of a collective.
    #[error(transparent)]
    Comm(#[from] hpc_comm::Error),
    /// The communicator has no such rank.
    #[error("there is no rank {rank} among {size} ranks")]
    #[non_exhaustive]
    NoSuchRank {
        /// The rank that was named.
        rank: usize,
        /// The number of ranks.
        size: usize,
    },
    /// The rank is not among the declared peers.
    #[error("rank {sender} has not declared that it sends to rank {receiver}")]
    #[non_exhaustive]
    Undeclared {
        /// This rank.
        sender: usize,
        /// The rank that was named.
        receiver: usize,
    },
    /// One of two ranks has declared a message between them, and the other has not.
    #[error(
        "the declared peers do not match: only rank {declared_by} says that rank {sender} sends to \
         rank {receiver}"
    )]
    #[non_exhaustive]
    UnmatchedPeers {
        /// The rank that the message would come from.
        sender: usize,
        /// The rank that it would go to.
        receiver: usize,
        /// The one of the two that declared it.
        declared_by: usize,
    },
    /// The buffer was sent early, and the round has not been completed with `send_all`.
    #[error("the buffer for rank {receiver} has been sent in this round already")]
    #[non_exhaustive]
    AlreadySent {
        /// The rank that was named.
        receiver: usize,
    },
    /// A message has another size than its receiver declared. Both ranks get this error once, unless
    /// they drop the round. [`Round::finish`](crate::Round::finish) reports one such error at most.
    #[error(
        "rank {sender} sent {given} bytes to rank {receiver}, which declared a size of {declared}"
    )]
    #[non_exhaustive]
    WrongSize {
        /// The rank that sent the message.
        sender: usize,
        /// The rank that declared the size.
        receiver: usize,
        /// The declared size, in bytes.
        declared: usize,
        /// The size of the message, in bytes.
        given: usize,
    },
    /// A read goes past the end of a message.
    #[error("the message from rank {sender} has {left} bytes left, but {item} needs {needed}")]
    #[non_exhaustive]
    TooShort {
        /// The rank that sent the message.
        sender: usize,
        /// What was to be read.
        item: String,
        /// The bytes that it takes, by its type or by the length found in the message.
        needed: u128,
        /// The bytes that have not been read.
        left: usize,
    },
    /// The bytes of a message are not a value of the type that was to be read.
    #[error("the message from rank {sender} does not hold {item}: {cause}")]
    #[non_exhaustive]
    Malformed {
        /// The rank that sent the message.
        sender: usize,
        /// What was to be read.
        item: String,
        /// What is wrong with the bytes.
        cause: String,
    },
    /// With [type checks](crate::BufferSystem::check_types): another type was packed here.
    #[error("rank {sender} packed {packed}, but it is unpacked as {unpacked}")]
    #[non_exhaustive]
    WrongType {
        /// The rank that sent the message.
        sender: usize,
        /// What it packed.
        packed: String,
        /// What was to be read.
        unpacked: String,
    },
    /// A value's `Serialize` implementation failed, or the value is too deep or too large.
    #[error("cannot serialize {item}: {cause}")]
    #[non_exhaustive]
    Serialize {
        /// What was to be packed.
        item: String,
        /// The encoder's message, or the type's own.
        cause: String,
    },
    /// There was no memory for an item, so it was left out. The buffer holds all others.
    #[error("there is no memory to pack {item} with a length of {len}")]
    #[non_exhaustive]
    NoMemory {
        /// What was to be packed.
        item: String,
        /// Its number of elements. For an iterator, the least that it would have given.
        len: usize,
    },
    /// The space was reserved in another buffer, or in an earlier round.
    #[error("the space was reserved in another buffer, or in an earlier round")]
    ForeignReservation,
    /// A closure of this [`stream`](crate::stream) has failed on some rank, so pushing is pointless.
    #[error("the stream has stopped, because a rank failed")]
    Stopped,
    /// A [`GhostPlan`](crate::GhostPlan) was to mirror an entry that does not exist.
    #[error("rank {rank} wants entry {index} of {}, which has {len}", owner_name(*owner))]
    #[non_exhaustive]
    NoSuchEntry {
        /// The rank that named it.
        rank: usize,
        /// The rank that was to own it, or `None` for a global index.
        owner: Option<usize>,
        /// The index that was named.
        index: u64,
        /// How many entries there are.
        len: u64,
    },
    /// A peer of a [`GhostPlan`](crate::GhostPlan) could not send its values in this round.
    #[error("rank {sender} sent no values: {cause}")]
    #[non_exhaustive]
    PeerFailed {
        /// The rank that failed.
        sender: usize,
        /// The error that it got.
        cause: String,
    },
    /// Some other argument is wrong.
    #[error("{0}")]
    InvalidArgument(String),
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Comm(error) => error.kind(),
            Self::UnmatchedPeers { .. } | Self::WrongSize { .. } | Self::WrongType { .. } => {
                ErrorKind::Disagreement
            }
            Self::TooShort { .. } | Self::Malformed { .. } => ErrorKind::InvalidData,
            Self::NoMemory { .. } => ErrorKind::OutOfMemory,
            Self::Stopped | Self::PeerFailed { .. } => ErrorKind::PeerFailed,
            _ => ErrorKind::InvalidInput,
        }
    }
}

fn owner_name(owner: Option<usize>) -> String {
    owner.map_or("the global array".to_owned(), |owner| format!("rank {owner}"))
}

/// For the collectives that this crate calls, whose arguments it has checked.
pub(crate) fn from_collective(error: hpc_collectives::Error) -> Error {
    match error {
        hpc_collectives::Error::Comm(error) => error.into(),
        other => invalid(other.to_string()),
    }
}

pub(crate) fn check_rank(rank: usize, size: usize) -> Result<()> {
    if rank < size { Ok(()) } else { Err(Error::NoSuchRank { rank, size }) }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::InvalidArgument(message.into())
}
