//! What the sibling crates build on, by topic. It is not part of the public API, and may change in any
//! release. Each topic explains its terms, and uses only those of `ranks`, `progress`, `channel` and
//! its own.

pub mod bytes;
pub mod channel;
pub mod collective;
pub mod errors;
pub mod kernels;
pub mod link;
pub mod native;
pub mod progress;
pub mod ranks;
pub mod settings;
pub mod window;
