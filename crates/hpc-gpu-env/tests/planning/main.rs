//! Tests that need neither a launcher nor a driver.

mod brute_force;
#[path = "../common/mod.rs"]
mod common;
mod growth;
mod layouts;
mod text;
mod threads;
