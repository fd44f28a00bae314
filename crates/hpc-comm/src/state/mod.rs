//! Layer 2: what a rank knows of itself: its counters, its failures, and what it waits for.

pub(crate) mod backoff;
pub(crate) mod blame;
pub(crate) mod host;
pub(crate) mod notices;
pub(crate) mod rank;
mod regions;
pub(crate) mod report;
pub(crate) mod timing;
