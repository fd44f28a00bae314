//! What only the simulator can show of programs that use several crates.

mod blame;
mod one_sided;
mod shared_types;
mod watchdogs;
