//! Sections and distributions against independent models, and what the simulator can count.

mod distributions;
mod growth;
mod interruptions;
mod profile;
mod progress_thread;
mod sections;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
