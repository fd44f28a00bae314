//! How a group of ranks comes to share one segment.

use std::io;
use std::ops::Range;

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
