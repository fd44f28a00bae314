//! The arithmetic of extents and domains. Nothing here communicates or touches a file.
//!
//! - A *pattern* is an extent in normal form: pieces of one length on a grid.
//! - A *domain* is one of the equal parts into which the file is cut. It fits one buffer.
//! - A *seat* is the place of one aggregator. The domains go to the seats round-robin, and an
//!   election then gives each seat to a rank.
//! - A *claim* is an aggregator's copy of a pattern that has bytes in its domains.
//! - A *round* moves one domain, between the ranks that have bytes in it and the file.

pub(crate) mod coverage;
mod declared;
mod domains;
mod floor_sums;
mod pattern;
mod rounds;
#[cfg(test)]
mod tests;

pub(crate) use declared::{Declared, DirectRule, Placed};
pub(crate) use domains::{Claim, Domains, OwnDomains, Part, Round, Rounds};
pub(crate) use pattern::{Axis, Pattern, Row};
