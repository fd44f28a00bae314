//! Users' serde values as bytes, for the collectives and the buffer system.
//!
//! The format is CBOR (RFC 8949), which `minicbor` writes and reads. Values take the shapes that they
//! have in JSON, with fields and variants by name, so serde's attributes mean what they mean there.
//! The ready-made serde bridges of the self-describing formats all turn `Some(None)` into `None`,
//! and none bounds every kind of nesting, so the mapping is made here:
//!
//! | Serde | CBOR |
//! |---|---|
//! | `None`, `()`, a unit struct | Null, after one [`SOME`] for each `Some` around it |
//! | Any other `Some`, a newtype struct | What is inside |
//! | Bytes, a collection of `u8` | A byte string, which can be borrowed |
//! | A variant | Its name, or a map from its name to its contents |
//!
//! Only ranks of one job read this, so it is no stored format.

mod nesting;
mod read;
mod write;

use std::fmt::Display;

use minicbor::data::Tag;

pub use self::read::from_bytes;
pub use self::write::{Sink, write};

/// A tag that IANA has not assigned, and that takes one byte.
const SOME: Tag = Tag::new(6);

/// Why a value could not be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Box<str>>); // One word, since every level of a value returns one.

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    fn new(cause: impl Display) -> Self {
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

/// Whether the system would grant memory for `len` elements of `size` bytes.
///
/// Ask it before following an iterator's lower bound, which may be absurd.
#[inline]
pub fn has_memory_for(len: usize, size: usize) -> bool {
    const SURELY: usize = 1 << 30;
    let bytes = len.saturating_mul(size);
    bytes <= SURELY || {
        let mut trial = Vec::<u8>::new();
        let is_granted = trial.try_reserve_exact(bytes).is_ok();
        // The optimiser may assume that an allocation which nothing uses succeeds.
        std::hint::black_box(trial);
        is_granted
    }
}
