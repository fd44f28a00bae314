//! Why a program was not started, and how the wrapper says so.

use std::io::Write;

use serde::{Deserialize, Serialize};

/// The exit statuses that `env` and `timeout` use too.
const OF_THE_WRAPPER: u8 = 125;
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    message: String,
    pub status: u8,
    is_reported: bool,
}

impl Failure {
    pub fn of_program(program: &std::path::Path, error: &std::io::Error) -> Self {
        let is_missing = error.kind() == std::io::ErrorKind::NotFound;
        let status = if is_missing { NOT_FOUND } else { NOT_RUNNABLE };
        Self { message: format!("cannot run {program:?}: {error}"), status, is_reported: false }
    }

    /// Prints it, unless a rank of this node has. `rank` is left out if all of them have it.
    pub fn report(self, rank: Option<usize>) -> Self {
        if !self.is_reported {
            say("error", rank, &self.message);
        }
        Self { is_reported: true, ..self }
    }

    /// Says whose failure it is, for the other ranks.
    pub fn of_rank(self, rank: usize) -> Self {
        Self { message: format!("rank {rank} failed: {}", self.message), ..self }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, status: OF_THE_WRAPPER, is_reported: false }
    }
}

pub fn say(kind: &str, rank: Option<usize>, message: &str) {
    let host = gethostname::gethostname();
    let rank = rank.map_or(String::new(), |rank| format!("rank {rank} "));
    // One write, so that the launcher keeps the line whole.
    let line = format!("{kind}: hpc-gpu-env exec, {rank}on {}: {message}\n", host.display());
    _ = std::io::stderr().write_all(line.as_bytes());
}
