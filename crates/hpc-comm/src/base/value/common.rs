//! What the writer and the reader share.

use std::fmt::Display;

use minicbor::data::Tag;

/// A tag that IANA has not assigned, and that takes one byte.
pub(super) const SOME: Tag = Tag::new(6);

/// Why a value could not be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Box<str>>); // One word, since every level of a value returns one.

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(super) fn new(cause: impl Display) -> Self {
        Self(Box::new(cause.to_string().into()))
    }
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}
