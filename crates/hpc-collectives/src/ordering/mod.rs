//! Items in the order of their keys, across the ranks.

pub(crate) mod balance;
pub(crate) mod curves;
mod keepers;
mod select;
pub(crate) mod sort;
