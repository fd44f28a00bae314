//! Random programs that use all crates at once, and a sequential model of them.
//!
//! Each rank holds one number. A step sends data that is made from it, and mixes what arrives into
//! it, so that any wrong value shows in the final numbers.

mod model;
mod program;
mod run;

pub use program::Program;

/// The seeds that a test tries: those below `count`, or else the one in `HPC_TEST_SEED`.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let chosen = std::env::var("HPC_TEST_SEED").ok();
    let chosen = chosen.map(|seed| seed.trim().parse().expect("HPC_TEST_SEED is a whole number"));
    chosen.map_or(0..count, |seed: u64| seed..seed + 1)
}
