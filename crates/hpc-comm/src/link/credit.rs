//! Holds back a sender that hears nothing from its receiver.
//!
//! Ranks that send to each other cannot drift more than a round apart. On a one-way link, both ends
//! cut the messages that bypass the shm buffers into the same runs, and the receiver answers each run
//! with a credit.

use crate::net::counts::Counter;

const MESSAGES_IN_A_RUN: usize = 32;
const BYTES_IN_A_RUN: usize = 1 << 20;
/// The sender may be this many runs ahead, as it may be two messages ahead in shm buffers.
pub(super) const MOST_RUNS_AHEAD: usize = 2;

/// What each end of a one-way link keeps.
pub(super) struct OneWay {
    /// The rounds that this end has made. The end of the job compares the two ends' counts.
    pub rounds: Counter,
    /// The messages in the current run, and their bytes.
    messages: usize,
    bytes: usize,
}

impl OneWay {
    pub fn new(rounds: Counter) -> Self {
        Self { rounds, messages: 0, bytes: 0 }
    }

    /// Adds a message, and returns whether it was the last of its run.
    pub fn ends_run_with(&mut self, len: usize) -> bool {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + len);
        let has_ended = self.messages == MESSAGES_IN_A_RUN || self.bytes >= BYTES_IN_A_RUN;
        if has_ended {
            (self.messages, self.bytes) = (0, 0);
        }
        has_ended
    }
}
