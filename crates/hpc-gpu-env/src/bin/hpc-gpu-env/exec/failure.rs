//! Why a program was not started.

use serde::{Deserialize, Serialize};

/// The exit statuses that `env` and `timeout` use too.
const OF_THE_WRAPPER: u8 = 125;
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    pub status: u8,
}

impl Failure {
    pub fn of_program(program: &std::path::Path, error: &std::io::Error) -> Self {
        let is_missing = error.kind() == std::io::ErrorKind::NotFound;
        let status = if is_missing { NOT_FOUND } else { NOT_RUNNABLE };
        Self { message: format!("cannot run {program:?}: {error}"), status }
    }

    /// Says whose failure it is, for the other ranks.
    pub fn of_rank(self, rank: usize) -> Self {
        Self { message: format!("rank {rank} failed: {}", self.message), ..self }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, status: OF_THE_WRAPPER }
    }
}
