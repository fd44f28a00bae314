//! Layer 1: what one rank notes for a profile. Nothing here reads a clock or communicates.
//!
//! Times are in nanoseconds, and ranks are counted in the whole job.

pub(crate) mod recorder;
pub(crate) mod samples;
pub(crate) mod scopes;
pub(crate) mod timeline;
