//! One line of the table of results. `cargo xtask bench` compiles this file too, through a link.

use serde::{Deserialize, Serialize};

/// Names the file to which rank 0 appends its rows, as JSON.
pub const OUTPUT_VARIABLE: &str = "HPC_BENCH_OUTPUT";

/// Multiplies the size of every case, and leaves out the peers.
pub const SCALE_VARIABLE: &str = "HPC_BENCH_SCALE";

/// Gives a suite that starts jobs of its own their launcher and number of ranks, as JSON.
pub const LAYOUT_VARIABLE: &str = "HPC_BENCH_LAYOUT";

/// Times are medians, in seconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Row {
    pub case: String,
    pub ours: f64,
    /// The fastest of the peers.
    pub peer: Option<f64>,
    pub peer_name: Option<String>,
    pub limit: Option<f64>,
    /// The lowest, median and highest ratio of the peer's time to ours, over the pairs of samples.
    pub speed_up: Option<[f64; 3]>,
    /// The median ratio of the limit's time to ours.
    pub of_limit: f64,
    pub target: f64,
    /// Whether the target is for `of_limit`, and not for the speed-up.
    pub is_target_of_limit: bool,
    /// The most memory that rank 0 held during the case, its data included. Known on Linux.
    pub peak_bytes: Option<u64>,
}
