//! The crate's error type.

use hpc_comm::ErrorKind;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Bad input is refused before any byte moves.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Ranks disagree, another rank has failed, or the job has ended.
    #[error(transparent)]
    Comm(#[from] hpc_comm::Error),
    /// The target is not a rank of the communicator.
    #[error("there is no rank {rank} among {size} ranks")]
    #[non_exhaustive]
    NoSuchRank {
        /// The rank that was asked for.
        rank: usize,
        /// The number of ranks.
        size: usize,
    },
    /// An element lies outside the target's part of a window, or outside an array.
    #[error("{cause}")]
    #[non_exhaustive]
    OutOfBounds {
        /// Which element, and what it lies outside of.
        cause: String,
    },
    /// The local data does not have the shape of the remote elements.
    #[error("the local data has the shape {local:?}, but the remote elements have {remote:?}")]
    #[non_exhaustive]
    ShapeMismatch {
        /// The shape of the view, or the length of the slice.
        local: Vec<usize>,
        /// The shape of the section or patch, or the length of the range or list.
        remote: Vec<usize>,
    },
    /// A size or an offset is beyond `isize::MAX`.
    #[error("{what} is too large for this machine's addresses")]
    #[non_exhaustive]
    TooLarge {
        /// Which size or offset.
        what: &'static str,
    },
    /// A section that is written to holds some element twice.
    #[error(
        "a section of shape {shape:?} and strides {strides:?} overlaps itself, so it cannot be written"
    )]
    #[non_exhaustive]
    SelfOverlap {
        /// The section's shape.
        shape: Vec<usize>,
        /// The section's strides.
        strides: Vec<isize>,
    },
    /// Some other argument is wrong.
    #[error("{0}")]
    InvalidArgument(String),
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        if let Self::Comm(error) = self { error.kind() } else { ErrorKind::InvalidInput }
    }

    pub(crate) fn out_of_bounds(cause: String) -> Self {
        Self::OutOfBounds { cause }
    }

    #[cold]
    pub(crate) fn shapes(local: &[usize], remote: &[usize]) -> Self {
        Self::ShapeMismatch { local: local.to_vec(), remote: remote.to_vec() }
    }
}

/// Checks that there is one of `what` for each axis.
pub(crate) fn check_axes(what: &str, found: usize, axes: usize) -> Result<()> {
    if found == axes {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!("{found} {what} were given for {axes} axes")))
}
