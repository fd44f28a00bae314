//! Blocking transfers straight between the caller's slices.
//!
//! MPI holds borrowed memory only inside these calls. A wait on MPI cannot fail, and a panic ends
//! the job before it unwinds past the borrow. The other back ends touch the memory only during
//! `send` and `test`, so there a failed wait may leave early.
//!
//! A receive is posted without a probe, so the next message from its source must be the agreed one.
//! It is: a transfer follows the header of a blocking collective, which no rank passes until all have
//! taken the messages of their earlier ones, and a collective inside another may not transfer.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use super::wait::{Interruptible, Waiter};
use crate::base::error::Result;
use crate::net::channel::Channel;
use crate::net::endpoint::EndJobOnPanic;
use crate::net::transfer::Pieces;
use crate::transport::tags;

impl Waiter {
    fn poll_pieces(&self, peer: usize, pieces: &mut Pieces) -> Option<usize> {
        let done = pieces.test(&*self.endpoint.carrier.transport);
        if done.is_none() {
            self.endpoint.note_transfer(peer);
        }
        done
    }

    /// Sends and receives all the slices at once. Empty ones are skipped on both sides; several
    /// for one peer pair up in order. The lengths must have been agreed on.
    pub fn transfer(
        &self,
        channel: &Channel,
        what: &'static str,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
    ) -> Result<()> {
        let endpoint = &self.endpoint;
        endpoint.state.host.checkpoint()?;
        let _moving = endpoint.state.moving_transfers.mark();
        EndJobOnPanic::guard(endpoint, what, || {
            let mut flying = SmallVec::<[(usize, Pieces, Option<usize>); 4]>::new();
            // Receives come first. On TCP, MPI's answer to a peer's long send would otherwise queue
            // behind our own data, and the two directions would take turns.
            for (source, into) in receives.iter_mut().filter(|(_, into)| !into.is_empty()) {
                channel.count_received(*source, into.len());
                let (source, len) = (channel.address(*source), into.len());
                // SAFETY: see the module's comment; the sender has agreed to the length.
                let pieces =
                    unsafe { Pieces::receive(&endpoint.carrier, source, tags::BULK, into) };
                flying.push((source, pieces, Some(len)));
            }
            for &(dest, data) in sends.iter().filter(|(_, data)| !data.is_empty()) {
                channel.count_sent(dest, data.len());
                let dest = channel.address(dest);
                // SAFETY: see the module's comment.
                let pieces =
                    unsafe { Pieces::send(&endpoint.carrier, dest, tags::BULK, data, false) };
                flying.push((dest, pieces, None));
            }
            self.wait(what, Interruptible::No, || {
                flying.retain(|(peer, pieces, agreed)| {
                    let Some(len) = self.poll_pieces(*peer, pieces) else { return true };
                    assert!(agreed.is_none_or(|agreed| agreed == len), "a transfer fell short");
                    endpoint.state.note_progress();
                    false
                });
                flying.is_empty().then_some(())
            })
        })
    }
}
