//! How a group of ranks, or a writer and its one reader, come to share a segment.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use super::address::SegmentAddress;
use super::atomics::{Claim, SeqFlag};
use super::segment::{Offer, Segment, Sharing};

/// The group's leader makes a segment of `len` bytes, and the others attach to it. Each rank touches
/// its `own` bytes first, so that they lie in its NUMA domain.
///
/// `broadcast` takes the leader's bytes to the others. If the leader has failed, they get `None`.
/// The leader must keep the offer until it knows that all have returned from here.
pub(crate) async fn share(
    sharing: Sharing,
    is_leader: bool,
    (len, own): (usize, Range<usize>),
    broadcast: impl AsyncFnOnce(&[u8]) -> Vec<u8>,
) -> (io::Result<Option<Segment>>, Option<Offer>) {
    let created = is_leader.then(|| Segment::create(sharing, len, own.clone()));
    let address = created.as_ref().and_then(|created| Some(created.as_ref().ok()?.1.address()));
    let heard = broadcast(bytemuck::cast_slice(address.as_slice())).await;
    match (created, bytemuck::try_pod_read_unaligned(&heard)) {
        (Some(Ok((segment, offer))), _) => (Ok(Some(segment)), Some(offer)),
        (Some(Err(error)), _) => (Err(error), None),
        (None, Ok(address)) => (Segment::attach(sharing, address, own).map(Some), None),
        (None, Err(_)) => (Ok(None), None),
    }
}

/// The first bytes of a segment that has one writer and one reader.
#[repr(C)]
pub(super) struct Pairing {
    claim: Claim,
    attached: SeqFlag,
}

fn pairing(segment: &Segment) -> &Pairing {
    // SAFETY: the callers of the functions below start their segments with a `Pairing`.
    unsafe { segment.atomics(0) }
}

/// Makes a segment to which one reader attaches in its own time.
pub(super) fn offer_to_reader(sharing: Sharing, len: usize) -> io::Result<(Segment, Offer)> {
    let (segment, offer) = Segment::create_for_later(sharing, len, has_reader)?;
    pairing(&segment).claim.offer();
    Ok((segment, offer))
}

/// Attaches to a segment of [`offer_to_reader`]. This succeeds once at most.
pub(super) fn attach_as_reader(sharing: Sharing, address: SegmentAddress) -> io::Result<Segment> {
    let segment = Segment::attach(sharing, address, 0..0)?;
    if !pairing(&segment).claim.take() {
        return Err(io::Error::new(io::ErrorKind::AddrInUse, "the segment has a reader already"));
    }
    pairing(&segment).attached.raise(1);
    Ok(segment)
}

/// Whether the reader has attached, so that the offer is no longer needed.
pub(super) fn has_reader(segment: &Segment) -> bool {
    pairing(segment).attached.has_reached(1)
}
