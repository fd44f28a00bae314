//! The `HPC_*` environment variables, and those that reveal a launcher.

use std::ffi::OsString;
use std::time::Duration;

use crate::error::{Error, Result};

/// How one-sided operations reach ranks that share no memory with this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RmaRoute {
    /// MPI's own one-sided calls.
    Mpi,
    /// Requests that the target serves while it is inside this library.
    Messages,
}

/// Holds an announcement of a larger message, which cannot be split itself.
pub(crate) const SMALLEST_MESSAGE_LIMIT: usize = 32;
/// Well inside MPI's `int` counts.
pub(crate) const LARGEST_MESSAGE_LIMIT: usize = 1 << 30;
pub(crate) const MOST_THREADS: usize = 4096;

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub shared_memory: bool,
    pub rma: Option<RmaRoute>,
    pub timeout: Option<Duration>,
    pub message_limit: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { shared_memory: true, rma: None, timeout: None, message_limit: LARGEST_MESSAGE_LIMIT }
    }
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        let rma = |text: &str| match text {
            "mpi" => Some(RmaRoute::Mpi),
            "messages" => Some(RmaRoute::Messages),
            _ => None,
        };
        let limit = |text: &str| checked_message_limit(size(text)?.try_into().ok()?).ok();
        Ok(Self {
            shared_memory: variable("HPC_SHM", "on or off", switch)?.unwrap_or(true),
            rma: variable("HPC_RMA", "mpi or messages", rma)?,
            timeout: variable(
                "HPC_TIMEOUT",
                "off, or a time such as 30, 500ms, 10min or 2h",
                time,
            )?
            .filter(|timeout| !timeout.is_zero()),
            message_limit: variable("HPC_MESSAGE_LIMIT", "a size from 32 B to 1 GiB", limit)?
                .unwrap_or(LARGEST_MESSAGE_LIMIT),
        })
    }
}

pub(crate) fn checked_message_limit(bytes: usize) -> Result<usize> {
    if (SMALLEST_MESSAGE_LIMIT..=LARGEST_MESSAGE_LIMIT).contains(&bytes) {
        return Ok(bytes);
    }
    Err(Error::InvalidArgument(format!("a message limit of {bytes} B is not from 32 B to 1 GiB")))
}

pub(crate) fn thread_ranks() -> Result<Option<usize>> {
    variable("HPC_RANKS", "a whole number from 1 to 4096", |text| {
        text.parse().ok().filter(|ranks| (1..=MOST_THREADS).contains(ranks))
    })
}

/// The variable through which a launcher states the job's size, and that size.
///
/// Without MPI, a job of one rank is no launch: `srun cargo test` is like `cargo test`.
pub(crate) fn launcher() -> Option<(&'static str, usize)> {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
        .into_iter()
        .find_map(|name| Some((name, std::env::var(name).ok()?.parse().ok()?)))
        .filter(|&(_, ranks)| cfg!(feature = "mpi") || ranks > 1)
}

fn variable<T>(
    name: &'static str,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    parse_variable(name, std::env::var_os(name), expected, parse)
}

/// Letter case and spaces around the `value` do not matter, and an empty one counts as unset.
pub fn parse_variable<T>(
    name: &'static str,
    value: Option<OsString>,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let value = value.unwrap_or_default().to_string_lossy().into_owned();
    match value.trim().to_lowercase().as_str() {
        "" => Ok(None),
        text => parse(text).map(Some).ok_or(Error::Setting { name, value, expected }),
    }
}

/// For [`parse_variable`]: on or off, in the usual words.
pub fn switch(text: &str) -> Option<bool> {
    match text {
        "on" | "1" | "true" | "yes" => Some(true),
        "off" | "0" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// For [`parse_variable`]: a number of bytes, with or without a unit.
pub fn size(text: &str) -> Option<u64> {
    // `65.536` is no number of bytes, and may be meant as thousands.
    if text.contains('.') && !text.contains(['k', 'm', 'g', 't']) {
        return None;
    }
    // A bare letter is binary, as for `dd` and `lfs setstripe`: a decimal buffer fits no stripe.
    let binary = if text.ends_with(['k', 'm', 'g', 't']) { "ib" } else { "" };
    Some(format!("{text}{binary}").parse::<bytesize::ByteSize>().ok()?.0)
}

fn time(text: &str) -> Option<Duration> {
    if switch(text) == Some(false) {
        return Some(Duration::ZERO);
    }
    let number = text.trim_end_matches(char::is_alphabetic);
    let seconds_per_unit = match &text[number.len()..] {
        "ms" => 1e-3,
        "" | "s" | "sec" | "second" | "seconds" => 1.0,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds_per_unit).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_units_and_refuse_nonsense() {
        for (text, millis) in [("30", 30_000), ("1.5 s", 1500), ("500ms", 500), ("2min", 120_000)] {
            assert_eq!(time(text), Some(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(time("off"), Some(Duration::ZERO));
        for text in ["soon", "-1", "nan", "inf", "1e400", "3 days", "s"] {
            assert_eq!(time(text), None, "{text}");
        }
    }
}
