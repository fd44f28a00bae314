//! Writing: the caller's contents become a tree of objects, and that becomes one planned transfer.

mod contents;
mod format;
mod gadget;
mod snapshot;
mod transfer;
mod tree;
mod vtk;

pub use self::snapshot::{Series, Snapshot};
