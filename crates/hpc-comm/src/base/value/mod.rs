//! Users' serde values as bytes, for the collectives and the buffer system.
//!
//! The format is CBOR (RFC 8949), which `minicbor` writes and reads. Values take the shapes that they
//! have in JSON, with fields and variants by name, so serde's attributes mean what they mean there.
//! The ready-made serde bridges of the self-describing formats all turn `Some(None)` into `None`,
//! and none bounds every kind of nesting, so the mapping is made here:
//!
//! | Serde | CBOR |
//! |---|---|
//! | `None`, `()`, a unit struct | Null, after one [`common::SOME`] for each `Some` around it |
//! | Any other `Some`, a newtype struct | What is inside |
//! | Bytes, a collection of `u8` | A byte string, which can be borrowed |
//! | A variant | Its name, or a map from its name to its contents |
//!
//! Only ranks of one job read this, so it is no stored format.

mod common;
mod nesting;
mod read;
mod write;

pub use self::read::from_bytes;
pub use self::write::{Sink, write};
