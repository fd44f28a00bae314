//! A rank's side of a round: its own bytes of one domain go to the aggregator, or come from it.

use std::collections::VecDeque;
use std::ops::Range;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::Route;

use super::Result;
use super::context::EpochCtx;
use super::copy::{Stores, gather, scatter};
use super::data::Span;
use super::messages::Invitation;
use crate::layout::Placed;

/// A writer that takes the buffer's locks one by one clips every pattern to each lock. With more
/// patterns than this, it is quicker to take all locks at once.
const MOST_PATTERNS_LOCK_BY_LOCK: usize = 64;

/// A pattern's positions in the domain.
type Parts<'a> = [(&'a Placed, Range<u64>)];

impl EpochCtx<'_, '_> {
    /// Moves this rank's bytes of the domain to which `aggregator` has invited it. Returns their
    /// number, and the payload of the reply.
    pub(super) fn accept(
        &mut self,
        patterns: &[Placed],
        aggregator: usize,
        invitation: &Invitation,
    ) -> Result<(u64, Buffer)> {
        let offsets = self.buffers.domains.offsets(invitation.domain);
        let part = |&index: &usize| (&patterns[index], patterns[index].pattern.clip(&offsets));
        let parts: Vec<_> = invitation.patterns.iter().map(part).collect();
        let bytes = parts.iter().map(|(_, positions)| positions.end - positions.start).sum::<u64>();
        let rank = self.epoch.comm().rank();
        let is_shared = self.epoch.route(aggregator) == Route::Direct;
        let route = if is_shared { "shared memory" } else { "messages" };
        let _span = tracing::debug_span!("copy", rank, bytes, route).entered();
        let sent = if self.transfer.data.is_source() { bytes as usize } else { 0 };
        if !is_shared {
            return Ok((bytes, self.copy_payload(&parts, &invitation.payload, sent)));
        }
        self.copy_in_place(&parts, aggregator, invitation.buffer)?;
        if aggregator != rank {
            self.epoch.count(aggregator, sent, bytes as usize - sent);
        }
        Ok((bytes, Buffer::new()))
    }

    /// Unpacks `incoming`, or packs `outgoing_len` bytes. However many pieces a pattern has in a
    /// domain, they are consecutive in the data.
    fn copy_payload(&mut self, parts: &Parts<'_>, incoming: &[u8], outgoing_len: usize) -> Buffer {
        let (mut outgoing, mut end) = (Buffer::with_len(outgoing_len), 0);
        for (placed, positions) in parts {
            self.transfer.data.visit(placed.start, positions.clone(), |positions, span| {
                let start = end;
                end += (positions.end - positions.start) as usize;
                match span {
                    Span::Source(bytes) => outgoing[start..end].copy_from_slice(bytes),
                    Span::Sink(bytes) => bytes.copy_from_slice(&incoming[start..end]),
                }
            });
        }
        outgoing
    }

    /// One-sided puts or gets, straight between the slices and a buffer of the rank `target`.
    fn copy_in_place(&mut self, parts: &Parts<'_>, target: usize, buffer: usize) -> Result {
        let hulls = parts.iter().map(|(placed, positions)| placed.pattern.hull(positions));
        let hull = hulls.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let hull = hull.expect("only ranks with bytes are invited");
        let (epoch, place) = (self.epoch, self.buffers.place(buffer, &hull));
        let is_write = self.transfer.data.is_source();
        // Writers exclude each other, so each takes one lock at a time and starts at another one.
        let is_by_lock = is_write && parts.len() <= MOST_PATTERNS_LOCK_BY_LOCK;
        let step = if is_by_lock { epoch.stripe_len(target) } else { place.end };
        let mut left: VecDeque<_> = (place.start / step..place.end.div_ceil(step))
            .map(|lock| (lock * step).max(place.start)..((lock + 1) * step).min(place.end))
            .collect();
        left.rotate_left(left.len() * epoch.comm().node_rank() / epoch.comm().node_size());
        let stores = if target == epoch.comm().rank() { Stores::Cached } else { Stores::Streamed };
        while !left.is_empty() {
            progress::wait(epoch.comm(), "an aggregator's buffer", || {
                let copy = |range: &Range<usize>| {
                    let base = hull.start + (range.start - place.start) as u64;
                    match is_write {
                        true => epoch.try_write(target, range.clone(), |to| {
                            self.put(parts, base, to.whole(), stores)
                        }),
                        false => epoch.try_read(target, range.clone(), |from| {
                            self.get(parts, base, from.whole())
                        }),
                    }
                    .is_some()
                };
                left.iter().position(copy).and_then(|done| left.remove(done))
            })?;
        }
        Ok(())
    }

    fn put(&mut self, parts: &Parts<'_>, base: u64, buffer: &mut [u8], stores: Stores) {
        let offsets = base..base + buffer.len() as u64;
        for (Placed { pattern, start }, _) in parts {
            self.transfer.data.visit(*start, pattern.clip(&offsets), |positions, span| {
                if let Span::Source(packed) = span {
                    scatter(pattern, positions, packed, base, buffer, stores);
                }
            });
        }
    }

    fn get(&mut self, parts: &Parts<'_>, base: u64, buffer: &[u8]) {
        for (Placed { pattern, start }, positions) in parts {
            self.transfer.data.visit(*start, positions.clone(), |positions, span| {
                if let Span::Sink(packed) = span {
                    gather(pattern, positions, packed, base, buffer);
                }
            });
        }
    }
}
