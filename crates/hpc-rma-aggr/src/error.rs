//! The crate's error, and the form in which one rank's fault travels to the others.

use std::io;
use std::path::{Path, PathBuf};

use hpc_comm::internal::errors::failure_detail;
use hpc_comm::{Comm, ErrorKind};
use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A collective call returns the same error on every rank, and leaves its plan
/// usable. If several ranks failed, it names the lowest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A variable is bad, ranks disagree on a setting or an argument, memory ran out, or the job has
    /// ended.
    #[error(transparent)]
    Comm(#[from] hpc_comm::Error),
    /// An argument of a call that involves no other rank is wrong.
    #[error("{0}")]
    InvalidArgument(String),
    /// A rank's extents, block or settings cannot be planned.
    #[error("rank {rank} cannot plan its I/O: {cause}")]
    #[non_exhaustive]
    Plan {
        /// That rank.
        rank: usize,
        /// What is wrong.
        cause: String,
    },
    /// A rank's data is longer or shorter than its extents.
    #[error("rank {rank} passed {given} bytes for {path:?}, but declared {declared}")]
    #[non_exhaustive]
    Length {
        /// That rank.
        rank: usize,
        /// The file.
        path: PathBuf,
        /// The bytes in its slices.
        given: u64,
        /// The bytes in its extents.
        declared: u64,
    },
    /// A byte would be written twice. Nothing has been written.
    #[error("writes to {path:?} overlap: rank {} and rank {} both declare byte {offset}", ranks[0], ranks[1])]
    #[non_exhaustive]
    Overlap {
        /// The two ranks, which are the same if one rank's own extents overlap.
        ranks: [usize; 2],
        /// The file.
        path: PathBuf,
        /// One such byte.
        offset: u64,
    },
    /// The file is too short. Nothing has been read.
    #[error(
        "rank {rank} reads past the end of {path:?}: it needs {needed} bytes, but the file has {len}"
    )]
    #[non_exhaustive]
    PastEnd {
        /// A rank whose extents end after the file.
        rank: usize,
        /// The file.
        path: PathBuf,
        /// Where that rank's extents end.
        needed: u64,
        /// The file's length.
        len: u64,
    },
    /// The operating system refused, or a rank finds another file under the path than rank 0.
    #[error("rank {rank} cannot {action} {path:?}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The rank that made the system call.
        rank: usize,
        /// The file, as the caller named it.
        path: PathBuf,
        /// What that rank tried, such as `open` or `write`.
        action: String,
        /// For telling causes apart, such as a missing file from a full disk.
        kind: io::ErrorKind,
        /// The system's message.
        cause: String,
    },
    /// A `.npy` file is damaged, or does not match the array.
    #[error("{path:?} {cause}")]
    #[non_exhaustive]
    Npy {
        /// The file.
        path: PathBuf,
        /// What is wrong. A mismatch names both sides.
        cause: String,
    },
    /// A snapshot cannot be written as it was described, or an HDF5 file is damaged, lacks what was
    /// asked for, or uses a feature that cannot be read.
    #[error("{path:?}{} {cause}", if object.is_empty() { String::new() } else { format!(": {object:?}") })]
    #[non_exhaustive]
    Hdf5 {
        /// The file.
        path: PathBuf,
        /// The group or dataset. It is empty if the fault is the whole file's.
        object: String,
        /// Whether the arguments are wrong, the ranks disagree, or the file is at fault.
        kind: ErrorKind,
        /// What is wrong.
        cause: String,
    },
}

/// One rank's failure. The agreement adds the rank, and all ranks know the path.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Plan(String),
    #[error("it passed {given} bytes, but declared {declared}")]
    Length { given: u64, declared: u64 },
    #[error("byte {offset} would be written twice")]
    Overlap { ranks: [usize; 2], offset: u64 },
    #[error("it needs {needed} bytes of a file of {len}")]
    PastEnd { needed: u64, len: u64 },
    #[error("it cannot {action} the file: {cause}")]
    Io { action: String, kind: Option<usize>, code: Option<i32>, cause: String },
    #[error("the file {0}")]
    Npy(String),
    #[error("{object:?} {cause}")]
    Hdf5 { object: String, kind: ErrorKind, cause: String },
}

/// The kinds that reach us without the system's error number. `ErrorKind` has no serde form.
const KINDS: [io::ErrorKind; 11] = {
    use io::ErrorKind::*;
    [
        NotFound,
        PermissionDenied,
        ReadOnlyFilesystem,
        StorageFull,
        QuotaExceeded,
        NotADirectory,
        IsADirectory,
        InvalidInput,
        UnexpectedEof,
        WriteZero,
        FileTooLarge,
    ]
};

impl Fault {
    /// `cause` is the rest of a sentence that starts with the name of the group or dataset.
    pub fn hdf5(object: &str, kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self::Hdf5 { object: object.to_owned(), kind, cause: cause.into() }
    }

    /// For `map_err`.
    pub fn io(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io {
            action: action.to_owned(),
            kind: KINDS.iter().position(|&kind| kind == error.kind()),
            code: error.raw_os_error(),
            cause: match error.raw_os_error() {
                Some(libc::EMFILE) => format!("{error}; close some, or raise `ulimit -n`"),
                _ => error.to_string(),
            },
        }
    }
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Comm(error) => error.kind(),
            Self::Hdf5 { kind, .. } => *kind,
            Self::Io { .. } => ErrorKind::Io,
            Self::Overlap { .. } => ErrorKind::Disagreement,
            Self::PastEnd { .. } | Self::Npy { .. } => ErrorKind::InvalidData,
            Self::InvalidArgument(_) | Self::Plan { .. } | Self::Length { .. } => {
                ErrorKind::InvalidInput
            }
        }
    }

    /// For `map_err`, after a collective whose arguments are this crate's own.
    pub(crate) fn of_collective(error: hpc_collectives::Error) -> Self {
        match error {
            hpc_collectives::Error::Comm(error) => Self::Comm(error),
            other => Self::InvalidArgument(other.to_string()),
        }
    }

    /// Restores the [`Fault`] inside the error of an agreement, if there is one.
    pub(crate) fn agreed(comm: &Comm, error: hpc_comm::Error, path: &Path) -> Self {
        let (&hpc_comm::Error::Failed { rank, .. }, Some(fault)) = (&error, failure_detail(&error))
        else {
            return Self::Comm(error);
        };
        let path = path.to_owned();
        let restored = match fault {
            Fault::Plan(cause) => Self::Plan { rank, cause },
            Fault::Length { given, declared } => Self::Length { rank, path, given, declared },
            Fault::Overlap { ranks, offset } => Self::Overlap { ranks, path, offset },
            Fault::PastEnd { needed, len } => Self::PastEnd { rank, path, needed, len },
            Fault::Io { action, kind, code, cause } => {
                let by_code = code.map(|code| io::Error::from_raw_os_error(code).kind());
                let kind = kind.map(|index| KINDS[index]).or(by_code);
                Self::Io { rank, path, action, kind: kind.unwrap_or(io::ErrorKind::Other), cause }
            }
            Fault::Npy(cause) => Self::Npy { path, cause },
            Fault::Hdf5 { object, kind, cause } => Self::Hdf5 { path, object, kind, cause },
        };
        let text = restored.to_string();
        let culprit = text.strip_prefix(&format!("rank {rank} ")).map(|rest| format!("it {rest}"));
        hpc_comm::internal::errors::agreed(comm, restored, culprit.map(|cause| (rank, cause)))
    }
}
