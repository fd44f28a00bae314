//! What the other crates of this workspace build on. It may change in any release.

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::Signature;

use crate::error::Result;

/// An all-to-all whose header is `call`. The `parts` are `(rank, bytes)`, ascending and not empty.
/// Returns what has arrived, end to end in rank order.
pub fn exchange(comm: &Comm, call: &Signature, parts: &[(usize, &[u8])]) -> Result<Buffer> {
    let mut arrived = Buffer::new();
    crate::exchange::exchange(comm, call, parts, &mut arrived).map(|_| arrived)
}
