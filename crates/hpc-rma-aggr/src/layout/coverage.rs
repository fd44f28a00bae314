//! Which bytes of a domain are declared, and which are declared twice.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::{Claim, Part, Round};

/// Reading across a hole of this size costs about as much as another system call.
const HOLE_WORTH_READING: u64 = 16 << 10;

/// Every piece of a round with its rank, by rising offset.
fn pieces(round: &Round, claims: &[Claim]) -> impl Iterator<Item = (Range<u64>, usize)> {
    let runs = |part: &Part| claims[part.claim].pattern.runs(part.positions.clone());
    let mut sources: Vec<_> = round.parts.iter().map(runs).collect();
    let firsts = sources.iter_mut().map(Iterator::next).enumerate();
    let mut heads: BinaryHeap<_> = firsts
        .filter_map(|(source, run)| run.map(|run| Reverse((run.start, run.end, source))))
        .collect();
    std::iter::from_fn(move || {
        let mut head = heads.peek_mut()?;
        let Reverse((start, end, source)) = *head;
        match sources[source].next() {
            Some(run) => *head = Reverse((run.start, run.end, source)),
            None => drop(PeekMut::pop(head)),
        }
        Some((start..end, claims[round.parts[source].claim].rank))
    })
}

/// Visits the ranges that cover all pieces, joined across holes of up to `gap` bytes.
fn join(round: &Round, claims: &[Claim], gap: u64, mut visit: impl FnMut(Range<u64>)) {
    let mut run = round.hull.start..round.hull.start;
    for (piece, _) in pieces(round, claims) {
        if piece.start > run.end + gap {
            visit(std::mem::replace(&mut run, piece));
        } else {
            run.end = run.end.max(piece.end);
        }
    }
    visit(run);
}

/// Visits exactly the declared bytes of a round whose pieces do not overlap.
pub(crate) fn runs_to_write(round: &Round, claims: &[Claim], mut visit: impl FnMut(Range<u64>)) {
    match round.bytes == round.hull.end - round.hull.start {
        true => visit(round.hull.clone()),
        false => join(round, claims, 0, visit),
    }
}

/// Visits the declared bytes of a round, and the holes that are cheaper to read than to skip.
pub(crate) fn runs_to_read(round: &Round, claims: &[Claim], mut visit: impl FnMut(Range<u64>)) {
    match round.bytes >= (round.hull.end - round.hull.start) / 2 {
        true => visit(round.hull.clone()),
        false => join(round, claims, HOLE_WORTH_READING, visit),
    }
}

/// The first offset that two pieces share, and their ranks.
pub(crate) fn overlap(round: &Round, claims: &[Claim]) -> Option<(u64, [usize; 2])> {
    if round.parts.len() == 1 || keep_to_own_columns(round, claims) {
        return None;
    }
    let (mut end, mut earlier) = (0, 0);
    for (piece, rank) in pieces(round, claims) {
        if piece.start < end {
            return Some((piece.start, [earlier.min(rank), earlier.max(rank)]));
        }
        (end, earlier) = (piece.end, rank);
    }
    None
}

/// Whether all patterns repeat with one period and each keeps to its own part of the period.
/// That proves the usual interleavings disjoint without visiting each piece.
fn keep_to_own_columns(round: &Round, claims: &[Claim]) -> bool {
    let patterns = round.parts.iter().map(|part| &claims[part.claim].pattern);
    let strides = patterns.clone().flat_map(|pattern| &pattern.axes).map(|axis| axis.stride);
    let Some(period) = strides.clone().min() else { return false };
    if strides.into_iter().any(|stride| stride % period != 0) {
        return false;
    }
    let mut columns: Vec<_> = patterns.map(|p| (p.offset % period, p.len)).collect();
    columns.sort_unstable();
    columns.push((columns[0].0 + period, 0));
    columns.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0)
}
