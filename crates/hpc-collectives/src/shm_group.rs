//! Moves bytes of any length among the ranks of a shm group, in steps that fit a `ShmAllgather`.

use std::ops::Range;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::ShmAllgather;
use smallvec::SmallVec;

use crate::bytes::read_at;

/// The part of `range` that is published in `step`.
pub(crate) fn window(range: &Range<usize>, step: usize, len: usize) -> Range<usize> {
    let start = range.end.min(range.start + step * len);
    start..range.end.min(start + len)
}

/// The bytes of each step, for `len` bytes that flow one way. With several steps, the reader copies
/// one piece while the writer copies the next.
pub(crate) fn one_way_step(shm: &ShmAllgather, len: usize) -> usize {
    (len / 8).next_power_of_two().clamp(8 << 10, 64 << 10).min(shm.capacity())
}

/// Gives all members the bytes of the one at `root`.
pub(crate) async fn broadcast(shm: &mut ShmAllgather, data: &mut [u8], root: usize) {
    for piece in data.chunks_mut(one_way_step(shm, data.len())) {
        if shm.index() == root {
            shm.write(0, piece);
            shm.exchange(piece.len()).await;
        } else {
            shm.exchange(0).await;
            piece.copy_from_slice(shm.part(root));
        }
    }
}

/// Puts every member's `own` bytes at its one of the `places` in `into`, on those that give one.
pub(crate) async fn gather(
    shm: &mut ShmAllgather,
    own: &[u8],
    places: &[Range<usize>],
    mut into: Option<&mut [u8]>,
) {
    let (me, capacity) = (shm.index(), shm.capacity());
    let longest = places.iter().map(Range::len).max().unwrap_or(0);
    for step in 0..longest.div_ceil(capacity) {
        let piece = &own[window(&(0..own.len()), step, capacity)];
        shm.write(0, piece);
        shm.exchange(piece.len()).await;
        let Some(into) = &mut into else { continue };
        for (member, place) in places.iter().enumerate() {
            let part = if member == me { piece } else { shm.part(member) };
            into[window(place, step, capacity)].copy_from_slice(part);
        }
    }
}

/// Gives all members the whole of `data`. Each has the ranges that `held` lists for it, and publishes
/// them end to end.
pub(crate) async fn complete(
    shm: &mut ShmAllgather,
    data: &mut [u8],
    mut held: Vec<Vec<Range<usize>>>,
) {
    let total = |ranges: &Vec<Range<usize>>| ranges.iter().map(Range::len).sum::<usize>();
    let (me, longest) = (shm.index(), held.iter().map(total).max().unwrap_or(0));
    let step = if longest == data.len() { one_way_step(shm, longest) } else { shm.capacity() };
    // Uses up one step's worth of `ranges`. `copy` gets each piece, and its offset in the step.
    let advance = |ranges: &mut Vec<Range<usize>>, copy: &mut dyn FnMut(Range<usize>, usize)| {
        ranges.iter_mut().fold(0, |len, range| {
            let piece = window(range, 0, step - len);
            range.start = piece.end;
            if !piece.is_empty() {
                copy(piece.clone(), len);
            }
            len + piece.len()
        })
    };
    for _ in 0..longest.div_ceil(step) {
        let len = advance(&mut held[me], &mut |piece, offset| shm.write(offset, &data[piece]));
        shm.exchange(len).await;
        for (member, ranges) in held.iter_mut().enumerate().filter(|(member, _)| *member != me) {
            advance(ranges, &mut |piece, offset| {
                let published = shm.parts().slice(member, offset..offset + piece.len());
                data[piece].copy_from_slice(published);
            });
        }
    }
}

/// Sends each `(member, bytes)`, which are ascending, and hands what arrives to `receive` in pieces.
///
/// A member publishes its messages end to end, starting with the one for its successor. So the
/// members mostly read from different peers, and one long message can use the whole capacity.
pub(crate) async fn alltoall(
    shm: &mut ShmAllgather,
    outgoing: &[(usize, &[u8])],
    receive: &mut dyn FnMut(usize, &[u8]),
) {
    let (me, members) = (shm.index(), shm.members());
    let (behind, ahead) = outgoing.split_at(outgoing.partition_point(|&(member, _)| member <= me));
    let mut table = Buffer::with_len((members + 1) * size_of::<[usize; 2]>());
    let spans = bytemuck::cast_slice_mut::<u8, [usize; 2]>(&mut table);
    spans.fill([0, 0]);
    for &(member, bytes) in ahead.iter().chain(behind) {
        let start = spans[members][1];
        spans[member] = [start, start + bytes.len()];
        spans[members][1] += bytes.len();
    }
    shm.publish(&table).await;

    const ENTRY: usize = size_of::<[usize; 2]>();
    let entry =
        |member, index: usize| shm.parts().slice(member, index * ENTRY..(index + 1) * ENTRY);
    let span = |member, index| read_at::<[usize; 2]>(entry(member, index), 0);
    let totals = (0..members).map(|member| span(member, members)[1]).filter(|&total| total > 0);
    let (senders, longest) =
        totals.fold((0, 0), |(count, most), total| (count + 1, total.max(most)));
    let incoming: SmallVec<[_; 8]> = (0..members)
        .map(|member| (member, span(member, me)))
        .filter(|(_, [start, end])| start < end)
        .collect();
    let capacity = if senders == 1 { one_way_step(shm, longest) } else { shm.capacity() };
    let mut queue = ahead.iter().chain(behind).map(|&(_, bytes)| bytes);
    let mut current: &[u8] = &[];
    for published in (0..longest).step_by(capacity) {
        let mut len = 0;
        while len < capacity {
            if current.is_empty() {
                let Some(next) = queue.next() else { break };
                current = next;
            }
            let piece;
            (piece, current) = current.split_at(current.len().min(capacity - len));
            shm.write(len, piece);
            len += piece.len();
        }
        shm.exchange(len).await;
        for &(member, span) in &incoming {
            let [start, end] =
                span.map(|offset| offset.clamp(published, published + capacity) - published);
            if start < end {
                receive(member, shm.parts().slice(member, start..end));
            }
        }
    }
}
