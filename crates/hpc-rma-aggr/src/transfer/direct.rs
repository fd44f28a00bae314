//! The pieces that skip aggregation: straight between the caller's slices and the file.

use std::sync::Arc;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::{Buffer, stream};
use hpc_comm::internal::progress;

use super::copy::gather;
use super::data::Span;
use super::{Result, Transfer};
use crate::layout::{Pattern, Placed};

/// Between steps of this size the rank reports progress and serves its peers.
const STEP: u64 = 16 << 20;
/// Data sieving reads this many bytes at once, gaps included, and then picks the pieces out. The
/// size is small enough to stay in the cache meanwhile.
const SIEVE: u64 = 128 << 10;
/// A longer read would not stay in the cache anyway, so it is delivered with streaming stores,
/// which do not fetch the lines that they overwrite.
const LONGEST_CACHED_READ: u64 = 4 << 20;
/// Longer pieces are worth a system call each.
const LONGEST_SIEVED_PIECE: u64 = 8 << 10;

/// Whether to read the gaps between the pieces too. On several nodes that would fetch them twice.
fn is_sieved(comm: &Comm, pattern: &Pattern) -> bool {
    comm.node_count() == 1
        && pattern.len <= LONGEST_SIEVED_PIECE
        && pattern.pieces() > 1
        && (pattern.end() - pattern.offset) / 2 <= pattern.bytes()
        && pattern.own_overlap().is_none()
}

/// About how many system calls read `pattern` directly.
pub(crate) fn reads_of(comm: &Comm, pattern: &Pattern) -> u64 {
    match is_sieved(comm, pattern) {
        true => (pattern.end() - pattern.offset).div_ceil(SIEVE),
        false => pattern.pieces(),
    }
}

impl Transfer<'_, '_> {
    pub fn move_directly(&mut self, patterns: &[Placed]) -> Result {
        let _files = progress::time_files(self.comm);
        for placed @ Placed { pattern, start } in patterns {
            let (rank, bytes) = (self.comm.rank(), pattern.bytes());
            let _span = tracing::debug_span!("io", rank, bytes, route = "direct").entered();
            if !self.data.is_source() && is_sieved(self.comm, pattern) {
                self.sieve(placed)?;
                continue;
            }
            let mut position = 0;
            for run in pattern.runs(0..bytes) {
                for offset in run.clone().step_by(STEP as usize) {
                    let len = STEP.min(run.end - offset);
                    self.move_run(start + position, offset, len)?;
                    position += len;
                    self.advance(len);
                    progress::tick(self.comm)?;
                }
            }
        }
        Ok(())
    }

    fn sieve(&mut self, Placed { pattern, start }: &Placed) -> Result {
        let (mut sieve, mut packed, mut position) = (Buffer::new(), Buffer::new(), 0);
        while position < pattern.bytes() {
            let end = pattern.position_of(pattern.offset_of(position) + SIEVE);
            let hull = pattern.hull(&(position..end));
            sieve.resize((hull.end - hull.start) as usize);
            self.file.read(hull.start, &mut sieve);
            self.data.visit(*start, position..end, |part, span| {
                let Span::Sink(to) = span else { unreachable!("only reads are sieved") };
                if pattern.bytes() <= LONGEST_CACHED_READ {
                    return gather(pattern, part, to, hull.start, &sieve);
                }
                // Streaming stores need whole lines, which short pieces do not fill.
                packed.resize(to.len());
                gather(pattern, part, &mut packed, hull.start, &sieve);
                stream(to, &packed);
            });
            self.advance(end - position);
            position = end;
            progress::tick(self.comm)?;
        }
        Ok(())
    }

    fn move_run(&mut self, origin: u64, offset: u64, len: u64) -> Result {
        let mut outcome = Ok(());
        self.data.visit(origin, 0..len, |positions, span| {
            let offset = offset + positions.start;
            match (span, &mut self.backlog) {
                (Span::Sink(bytes), _) => self.file.read(offset, bytes),
                (Span::Source(bytes), None) => self.file.write(offset, bytes),
                (Span::Source(bytes), Some(backlog)) if outcome.is_ok() => {
                    let file = Arc::clone(self.file);
                    outcome = backlog.write(bytes, move |copy| file.write(offset, copy));
                }
                (Span::Source(_), Some(_)) => {}
            }
        });
        outcome
    }
}
