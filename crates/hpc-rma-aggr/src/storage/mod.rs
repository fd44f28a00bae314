//! Everything that touches the file system.

mod file;
mod hook;
mod leftovers;
pub(crate) mod lookup;
mod replacement;
pub(crate) mod system;

pub(crate) use file::OpenFile;
pub(crate) use hook::Hook;
pub use hook::Step;
pub(crate) use replacement::Replacement;
