//! Lines on the standard error of a job.

use std::fmt::Display;
use std::io::Write;

pub(crate) fn print_failure(reason: impl Display) {
    print_line(format_args!("error: {reason}"));
}

/// One write, so that the lines of different ranks do not mix.
pub(crate) fn print_line(line: impl Display) {
    let _ = std::io::stdout().flush();
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// MPICH's launcher drops output that it has not forwarded yet when a job ends.
pub const TIME_TO_FORWARD_OUTPUT: std::time::Duration = std::time::Duration::from_millis(100);
