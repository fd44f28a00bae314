//! The `HPC_*` environment variables, and those that reveal a launcher.

pub(crate) mod launcher;
pub(crate) mod profile;
pub(crate) mod spelling;
pub(crate) mod time;

use std::time::Duration;

pub(crate) use self::launcher::launcher;
use self::profile::ProfileSettings;
use self::spelling::{means_no_limit, parse_variable, size, switch, variable};
use super::error::{Error, Result};

/// How one-sided operations reach ranks that share no memory with this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RmaRoute {
    /// MPI's own one-sided calls.
    Mpi,
    /// Requests that the target serves while it is inside this library.
    Messages,
}

/// What a rank does with its core while it waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitPolicy {
    Spin,
    Yield,
    Sleep,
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
    pub wait: Option<WaitPolicy>,
    /// `HPC_PROGRESS`, which overrides what the program asks for.
    pub progress_thread: Option<bool>,
    pub profile: ProfileSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            shared_memory: true,
            rma: None,
            timeout: None,
            message_limit: LARGEST_MESSAGE_LIMIT,
            wait: None,
            progress_thread: None,
            profile: ProfileSettings::default(),
        }
    }
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        let rma = |text: &str| match text {
            "mpi" => Some(RmaRoute::Mpi),
            "messages" => Some(RmaRoute::Messages),
            _ => None,
        };
        let limit = |text: &str| match text {
            // A size of zero is a mistake more often than a wish for the largest.
            _ if text != "0" && means_no_limit(text) => Some(LARGEST_MESSAGE_LIMIT),
            _ => checked_message_limit(size(text)?.try_into().ok()?).ok(),
        };
        let wait = |text: &str| match text {
            // The second words are those of `OMP_WAIT_POLICY`.
            "spin" | "active" => Some(WaitPolicy::Spin),
            "yield" => Some(WaitPolicy::Yield),
            "sleep" | "passive" => Some(WaitPolicy::Sleep),
            _ => None,
        };
        let progress = |text: &str| if text == "thread" { Some(true) } else { switch(text) };
        let times = "off, or a time such as 30, 500ms, 1h30m or 00:20:00";
        Ok(Self {
            shared_memory: variable("HPC_SHM", "on or off", switch)?.unwrap_or(true),
            rma: variable("HPC_RMA", "mpi, messages or auto", rma)?,
            timeout: variable("HPC_TIMEOUT", times, time::limit)?
                .filter(|timeout| !timeout.is_zero()),
            message_limit: variable("HPC_MESSAGE_LIMIT", "a size from 32 B to 1 GiB", limit)?
                .unwrap_or(LARGEST_MESSAGE_LIMIT),
            wait: variable("HPC_WAIT", "spin, yield, sleep or auto", wait)?,
            progress_thread: variable("HPC_PROGRESS", "thread, off or auto", progress)?,
            profile: ProfileSettings::from_env()?,
        })
    }

    /// Whether a job on several nodes gets a progress thread, given what the program has asked for.
    pub fn wants_thread(&self, is_asked_for: bool) -> bool {
        self.progress_thread.unwrap_or(is_asked_for)
    }
}

pub(crate) fn checked_message_limit(bytes: usize) -> Result<usize> {
    if (SMALLEST_MESSAGE_LIMIT..=LARGEST_MESSAGE_LIMIT).contains(&bytes) {
        return Ok(bytes);
    }
    Err(Error::InvalidArgument(format!("a message limit of {bytes} B is not from 32 B to 1 GiB")))
}

pub(crate) fn thread_ranks() -> Result<Option<usize>> {
    let count = |text: &str| match text {
        "auto" => Some(std::thread::available_parallelism().ok()?.get().min(MOST_THREADS)),
        "default" => Some(1),
        _ => text.parse().ok().filter(|ranks| (1..=MOST_THREADS).contains(ranks)),
    };
    let expected = "a whole number from 1 to 4096, or auto";
    parse_variable("HPC_RANKS", std::env::var_os("HPC_RANKS"), expected, count)
}
