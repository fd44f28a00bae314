//! What only the simulator can show of programs that use several crates.

mod blame;
mod watchdogs;
