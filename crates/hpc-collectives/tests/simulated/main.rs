//! Tests that choose their own ranks, nodes and limits.

mod accumulator;
mod fat_nodes;
mod growth;
mod layouts;
mod limits;
#[path = "../ranks/model/mod.rs"]
mod model;
mod panics;
