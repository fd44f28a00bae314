//! Holds back a sender that hears nothing from its receiver.
//!
//! Ranks that send to each other cannot drift more than a round apart. On a one-way link, both ends
//! cut the messages that bypass the shm buffers into the same runs, and the receiver credits each run.

const MESSAGES_IN_A_RUN: usize = 32;
const BYTES_IN_A_RUN: usize = 1 << 20;
/// As many as a pair has shm buffers.
pub(super) const MOST_RUNS_AHEAD: usize = 2;

#[derive(Default)]
pub(super) struct Run {
    messages: usize,
    bytes: usize,
}

impl Run {
    /// Adds a message, and returns whether it was the last of its run.
    pub fn ends_with(&mut self, len: usize) -> bool {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + len);
        let has_ended = self.messages == MESSAGES_IN_A_RUN || self.bytes >= BYTES_IN_A_RUN;
        if has_ended {
            *self = Self::default();
        }
        has_ended
    }
}
