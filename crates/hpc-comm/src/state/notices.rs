//! Warnings that a job prints once, however many ranks have cause to.
//!
//! Each rank sends its first warning on a topic to the first rank, which prints the first to come.

use std::cell::Cell;

use crate::base::print::print_line;

#[derive(Clone, Copy)]
pub(crate) enum Topic {
    NoSharedMemory,
    FinishedPeer,
}

#[derive(Default)]
pub(crate) struct Notices {
    /// A bit for each topic.
    sent: Cell<u8>,
    printed: Cell<u8>,
}

fn is_first(seen: &Cell<u8>, topic: u8) -> bool {
    seen.replace(seen.get() | 1 << topic) & 1 << topic == 0
}

impl Notices {
    /// The message for the first rank, unless this rank has sent one on `topic`.
    pub fn message(&self, topic: Topic, text: &str) -> Option<Vec<u8>> {
        is_first(&self.sent, topic as u8).then(|| [&[topic as u8], text.as_bytes()].concat())
    }

    pub fn print(&self, message: &[u8]) {
        if is_first(&self.printed, message[0]) {
            print_line(format_args!("warning: {}", String::from_utf8_lossy(&message[1..])));
        }
    }
}
