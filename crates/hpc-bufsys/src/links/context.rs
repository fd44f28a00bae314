//! What the sending and the receiving half of a system share.

use hpc_comm::Comm;
use hpc_comm::internal::channel::Channel;

use crate::error::Error;

/// What one rank has sent and received in a round. Bytes are those of the packed items.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoundStats {
    /// Messages sent, empty ones included.
    pub messages_sent: u64,
    /// Bytes sent.
    pub bytes_sent: u64,
    /// Messages that have arrived, empty ones included.
    pub messages_received: u64,
    /// Bytes that have arrived.
    pub bytes_received: u64,
}

pub(crate) struct Context {
    pub comm: Comm,
    pub channel: Channel,
    pub is_discovered: bool,
    pub counts: RoundStats,
    /// Errors that the round has yet to report.
    pub faults: Vec<Error>,
}

impl Context {
    #[inline]
    pub(super) fn check_size(
        &mut self,
        sender: usize,
        receiver: usize,
        size: Option<usize>,
        given: usize,
    ) {
        if let Some(declared) = size.filter(|&declared| declared != given) {
            self.faults.push(Error::WrongSize { sender, receiver, declared, given });
        }
    }
}
