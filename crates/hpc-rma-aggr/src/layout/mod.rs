//! The arithmetic of extents and domains. Nothing here communicates or touches a file.

pub(crate) mod coverage;
mod declared;
mod domains;
mod floor_sums;
mod pattern;
mod rounds;
#[cfg(test)]
mod tests;

pub(crate) use declared::{Declared, Placed, Shortcut};
pub(crate) use domains::{Claim, Domains, Hand, Part, Round, Sweep};
pub(crate) use pattern::{Axis, Pattern, Row};
