//! The crate's error types.

/// Any error: what the closures given to [`run`](crate::run) and its kin return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync + 'static>;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on a [`Comm`](crate::Comm), or a whole job, failed.
///
/// A collective call returns the same error on every rank, and leaves the `Comm` usable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Ranks made different calls, or passed arguments that must be equal and are not.
    #[error("ranks disagree on the {subject}: {sides}")]
    #[non_exhaustive]
    Mismatch {
        /// What differs, such as `call`, `length`, `type` or `root`.
        subject: String,
        /// Two ranks that differ, and what each of them did.
        sides: String,
    },
    /// One rank could not do its part. If several could not, this is the lowest of them.
    #[error("rank {rank} failed: {cause}")]
    #[non_exhaustive]
    Failed {
        /// The rank, counted in the `Comm` of the call. An abort, a panic or an error that ends the
        /// job counts it as before any `split`.
        rank: usize,
        /// That rank's own error message.
        cause: String,
        #[doc(hidden)]
        detail: Vec<u8>,
        #[doc(hidden)]
        kind: ErrorKind,
    },
    /// The job ended with an error that all ranks of a call had, and that no single rank caused.
    #[error("{cause}")]
    #[non_exhaustive]
    Agreed {
        /// That error's message.
        cause: String,
    },
    /// The communicator has no such rank. No other rank has been involved.
    #[error("there is no rank {rank} among {size} ranks")]
    #[non_exhaustive]
    NoSuchRank {
        /// The rank that was named.
        rank: usize,
        /// The number of ranks.
        size: usize,
    },
    /// Some other argument is wrong. No other rank has been involved.
    #[error("{0}")]
    InvalidArgument(String),
    /// An environment variable holds something that cannot be used.
    #[error("{name} is {value:?}, but must be {expected}")]
    #[non_exhaustive]
    Setting {
        /// The variable's name.
        name: &'static str,
        /// Its value.
        value: String,
        /// What it may be.
        expected: &'static str,
    },
    /// The program was started by a launcher that it cannot work with.
    #[error("{cause}")]
    #[non_exhaustive]
    Launcher {
        /// What does not fit, and what to do.
        cause: String,
    },
    /// The program that owns MPI has finalized it.
    #[error("MPI has been finalized, so no Comm can be made or used any more")]
    Finalized,
    /// Ranks wait for something that will not happen.
    #[error("{report}")]
    #[non_exhaustive]
    Stuck {
        /// Who waits for whom.
        report: String,
    },
    /// The job ended with messages that nobody received: of `send` or `isend`, or of rounds that
    /// only their sender made.
    #[error("{report}")]
    #[non_exhaustive]
    Unreceived {
        /// Whose messages they are.
        report: String,
    },
    /// The job is over, for the reason given. Every later call returns this too.
    #[error("the job has ended: {0}")]
    Ended(Box<Error>),
    /// A message is longer than the slice that was to take it. It stays the next message.
    #[error("rank {sender} sent {len} elements, but rank {receiver} has room for {room}")]
    #[non_exhaustive]
    TooLong {
        /// The rank that sent it.
        sender: usize,
        /// The number of elements in the message.
        len: usize,
        /// The rank that receives it.
        receiver: usize,
        /// The number of elements in the slice.
        room: usize,
    },
}

/// What kind of thing went wrong. The error of every crate in this family has a `kind` method.
///
/// ```
/// use hpc_comm::{ErrorKind, Threads};
///
/// let kinds = Threads::new(1).run(|comm| Ok(comm.send(7, &[0_u8]).unwrap_err().kind()))?;
/// assert_eq!(kinds, [ErrorKind::InvalidInput]);
/// # Ok::<(), hpc_comm::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is wrong, on this rank or on another rank of a collective.
    InvalidInput,
    /// Ranks made calls that do not fit together.
    Disagreement,
    /// A rank's own code returned an error, panicked or aborted.
    PeerFailed,
    /// Ranks wait for something that will not happen, or have waited past `HPC_TIMEOUT`.
    Stuck,
    /// An operation on a file failed.
    Io,
    /// A rank could not have the memory that it needs.
    OutOfMemory,
    /// Something that the call needs is not there: MPI, a launcher, a thread or a GPU.
    Unavailable,
    /// A message or a file does not hold what was to be read from it.
    InvalidData,
}

impl Error {
    /// What kind of thing went wrong. For [`Error::Failed`] and [`Error::Ended`], that of the cause.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Failed { kind, .. } => *kind,
            Self::Ended(cause) => cause.kind(),
            Self::Mismatch { .. } | Self::Unreceived { .. } | Self::TooLong { .. } => {
                ErrorKind::Disagreement
            }
            Self::Agreed { .. } => ErrorKind::PeerFailed,
            Self::NoSuchRank { .. } | Self::InvalidArgument(_) | Self::Setting { .. } => {
                ErrorKind::InvalidInput
            }
            Self::Launcher { .. } | Self::Finalized => ErrorKind::Unavailable,
            Self::Stuck { .. } => ErrorKind::Stuck,
        }
    }

    pub(crate) fn failed(rank: usize, cause: impl ToString) -> Self {
        Self::failed_as(ErrorKind::PeerFailed, rank, cause)
    }

    pub(crate) fn failed_as(kind: ErrorKind, rank: usize, cause: impl ToString) -> Self {
        Self::Failed { rank, cause: cause.to_string(), detail: Vec::new(), kind }
    }
}

/// An error's message, followed by those of its sources that it does not already quote.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}
