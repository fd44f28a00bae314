//! Copies between packed bytes and their places in a buffer.

use std::ops::Range;

use hpc_comm::internal::bytes::{LINE, stream_pieces};

use crate::layout::{Pattern, Row};

/// A piece this long is mostly whole cache lines, wherever it starts.
const LONG_PIECE: usize = 8 * LINE;
/// A shorter row does not pay for the fence that ends its streaming.
const LONG_ROW: usize = 4096;

/// Where copied bytes should end up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stores {
    /// In this core's cache, since it uses them next.
    Cached,
    /// In memory. That spares fetching each line from the cache of the core that read it last.
    Streamed,
}

/// Spreads `packed`, the bytes at `positions`, over `buffer`, which starts at the offset `base`.
pub(super) fn scatter(
    pattern: &Pattern,
    positions: Range<u64>,
    mut packed: &[u8],
    base: u64,
    buffer: &mut [u8],
    stores: Stores,
) {
    for row in pattern.rows(positions) {
        let (len, stride) = (row.len as usize, row.stride as usize);
        let from = packed.split_off(..len * row.count as usize).expect("a byte for each position");
        let to = &mut buffer[place(row, base)];
        let are_lines = (to.as_ptr().addr() | len | stride).is_multiple_of(LINE);
        let pairs = to.chunks_mut(stride).zip(from.chunks_exact(len));
        if stores == Stores::Streamed && from.len() >= LONG_ROW && (are_lines || len >= LONG_PIECE)
        {
            stream_pieces(len, pairs);
        } else {
            copy_pieces(len, pairs);
        }
    }
}

/// The reverse of [`scatter`].
pub(super) fn gather(
    pattern: &Pattern,
    positions: Range<u64>,
    mut packed: &mut [u8],
    base: u64,
    buffer: &[u8],
) {
    for row in pattern.rows(positions) {
        let (len, stride) = (row.len as usize, row.stride as usize);
        let to =
            packed.split_off_mut(..len * row.count as usize).expect("a byte for each position");
        copy_pieces(len, to.chunks_exact_mut(len).zip(buffer[place(row, base)].chunks(stride)));
    }
}

fn place(row: Row, base: u64) -> Range<usize> {
    let start = (row.offset - base) as usize;
    start..start + ((row.count - 1) * row.stride + row.len) as usize
}

/// Copies the first `len` bytes of each pair. For short pieces, a call of `memcpy` would take
/// longer than the copy.
#[inline(always)]
fn copy_pieces<'a>(len: usize, pairs: impl Iterator<Item = (&'a mut [u8], &'a [u8])>) {
    match len {
        1 => pairs.for_each(|(to, from)| to[0] = from[0]),
        2..4 => copy_from_both_ends::<2>(len, pairs),
        4..8 => copy_from_both_ends::<4>(len, pairs),
        8..=16 => copy_from_both_ends::<8>(len, pairs),
        17..=32 => copy_from_both_ends::<16>(len, pairs),
        33..=64 => copy_from_both_ends::<32>(len, pairs),
        _ => pairs.for_each(|(to, from)| to[..len].copy_from_slice(&from[..len])),
    }
}

/// Two moves of a fixed size cover any `len` from `N` to `2 * N`.
#[inline(always)]
fn copy_from_both_ends<'a, const N: usize>(
    len: usize,
    pairs: impl Iterator<Item = (&'a mut [u8], &'a [u8])>,
) {
    for (to, from) in pairs {
        let (to, from) = (&mut to[..len], &from[..len]);
        to[..N].copy_from_slice(&from[..N]);
        to[len - N..].copy_from_slice(&from[len - N..]);
    }
}

#[cfg(test)]
mod tests {
    use super::Stores::{Cached, Streamed};
    use super::*;
    use crate::layout::Axis;

    #[test]
    fn every_length_and_alignment_copies_its_own_bytes_and_no_others() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for len in (1..70).chain([128, 511, 512, 513, 1000, 5000]) {
            for (shift, stores) in [(0, Cached), (0, Streamed), (1, Streamed), (63, Streamed)] {
                let (stride, count) = (2 * len, 2 + LONG_ROW / len);
                let mut buffer = vec![0; stride * count + 2 * LINE];
                let start = buffer.as_ptr().align_offset(LINE) + shift;
                let axis = Axis { count: count as u64, stride: stride as u64 };
                let pattern = Pattern::new(start as u64, len as u64, [axis]).unwrap();
                let packed = Vec::from_iter((0..len * count).map(|_| rng.u8(1..)));
                let mut model = buffer.clone();
                (0..packed.len())
                    .for_each(|at| model[start + at / len * stride + at % len] = packed[at]);

                scatter(&pattern, 0..pattern.bytes(), &packed, 0, &mut buffer, stores);
                assert!(buffer == model, "{len} bytes from {shift}, {stores:?}");
                let mut back = vec![0; shift + packed.len()];
                gather(&pattern, 0..pattern.bytes(), &mut back[shift..], 0, &buffer);
                assert!(back[shift..] == packed, "{len} bytes to {shift}, {stores:?}");
            }
        }
    }
}
