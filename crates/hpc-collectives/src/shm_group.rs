//! Moves bytes of any length among the ranks of a shm group, in steps that fit a `ShmAllgather`.

use std::ops::Range;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::ShmAllgather;
use smallvec::SmallVec;

use crate::bytes::read_at;

/// The part of `range` that is published in `step`.
fn window(range: &Range<usize>, step: usize, len: usize) -> Range<usize> {
    let start = range.end.min(range.start + step * len);
    start..range.end.min(start + len)
}

/// Gives all members the bytes of the one at `root`.
pub(crate) async fn broadcast(shm: &mut ShmAllgather, data: &mut [u8], root: usize) {
    for piece in data.chunks_mut(shm.capacity()) {
        if shm.index() == root {
            shm.draft()[..piece.len()].copy_from_slice(piece);
            shm.exchange(piece.len()).await;
        } else {
            shm.exchange(0).await;
            piece.copy_from_slice(shm.part(root));
        }
    }
}

/// Puts every member's `own` bytes at its one of the `places` in `into`.
pub(crate) async fn allgather(
    shm: &mut ShmAllgather,
    own: &[u8],
    places: &[Range<usize>],
    into: &mut [u8],
) {
    let (me, capacity) = (shm.index(), shm.capacity());
    let longest = places.iter().map(Range::len).max().unwrap_or(0);
    for step in 0..longest.div_ceil(capacity) {
        let piece = &own[window(&(0..own.len()), step, capacity)];
        shm.draft()[..piece.len()].copy_from_slice(piece);
        into[window(&places[me], step, capacity)].copy_from_slice(piece);
        shm.exchange(piece.len()).await;
        for (member, place) in places.iter().enumerate().filter(|&(member, _)| member != me) {
            into[window(place, step, capacity)].copy_from_slice(shm.part(member));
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
    let (me, members, capacity) = (shm.index(), shm.members(), shm.capacity());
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

    let span = |member, entry| read_at::<[usize; 2]>(shm.part(member), entry);
    let longest = (0..members).map(|member| span(member, members)[1]).max().unwrap_or(0);
    let incoming: SmallVec<[_; 8]> = (0..members)
        .map(|member| (member, span(member, me)))
        .filter(|(_, [start, end])| start < end)
        .collect();
    let mut queue = ahead.iter().chain(behind).map(|&(_, bytes)| bytes);
    let mut current: &[u8] = &[];
    for published in (0..longest).step_by(capacity) {
        let (draft, mut len) = (shm.draft(), 0);
        while len < capacity {
            if current.is_empty() {
                let Some(next) = queue.next() else { break };
                current = next;
            }
            let piece;
            (piece, current) = current.split_at(current.len().min(capacity - len));
            draft[len..][..piece.len()].copy_from_slice(piece);
            len += piece.len();
        }
        shm.exchange(len).await;
        for &(member, span) in &incoming {
            let [start, end] =
                span.map(|offset| offset.clamp(published, published + capacity) - published);
            if start < end {
                receive(member, &shm.part(member)[start..end]);
            }
        }
    }
}
