//! The MPI tags in use. All stay below 32,768, which is all that the standard promises.

use std::ops::Range;

pub(crate) type Tag = u16;

/// Open MPI sends the messages of `MPI_Comm_create_group` under the caller's tag.
#[cfg(feature = "mpi")]
pub(crate) const CREATE_GROUP: Tag = 0;
/// The messages of every channel.
pub(crate) const INBOX: Tag = 1;
/// The pieces of a channel's message that is over the size limit.
pub(crate) const PIECES: Tag = 2;
/// Blocking transfers between borrowed slices.
pub(crate) const BULK: Tag = 3;
/// The same as `PIECES`, for the answers that a service sends.
pub(crate) const ANSWER_PIECES: Tag = 4;
/// Chosen by the sender of a large point-to-point message.
pub(crate) const RENDEZVOUS: Range<Tag> = 16..16_384;
/// Chosen by the receiver of a preposted receive.
pub(crate) const PREPOSTED: Range<Tag> = 16_384..32_768;

pub(crate) struct TagPool {
    unused: Range<Tag>,
    returned: Vec<Tag>,
}

impl TagPool {
    pub fn new(range: Range<Tag>) -> Self {
        Self { unused: range, returned: Vec::new() }
    }

    pub fn take(&mut self) -> Option<Tag> {
        self.returned.pop().or_else(|| self.unused.next())
    }

    pub fn give_back(&mut self, tag: Tag) {
        self.returned.push(tag);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pools_run_dry_below_32_768_and_reuse_their_tags() {
        for range in [RENDEZVOUS, PREPOSTED] {
            let mut pool = TagPool::new(range);
            let taken = Vec::from_iter(std::iter::from_fn(|| pool.take()));
            assert!(taken.iter().all(|tag| (ANSWER_PIECES + 1..=32_767).contains(tag)));
            pool.give_back(taken[7]);
            assert_eq!([pool.take(), pool.take()], [Some(taken[7]), None]);
        }
    }
}
