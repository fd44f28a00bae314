//! The tests that need no ranks, or only simulated ones.

mod comparison;
mod crashes;
mod growth;
mod networks;
mod pages;
mod profile;
mod strategies;
