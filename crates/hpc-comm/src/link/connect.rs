//! Makes the links that their receivers expect.

use std::collections::BTreeMap;

use super::credit::OneWay;
use super::rx::LinkRx;
use super::tx::LinkTx;
use super::wire::{GREETING, Label, Reach};
use crate::base::buffer::{Buffer, decode};
use crate::base::group::Partition;
use crate::net::channel::Channel;
use crate::net::inbox::Message;
use crate::net::preposted::{PrepostedAddress, PrepostedRecv, PrepostedSend};

/// What a receiver tells its sender: the size that it has declared, and where it has preposted.
type Greeting = (Option<usize>, Option<PrepostedAddress>);

/// Collective, on a new `channel`. Each rank names its `sources`, each with the size of its messages
/// if that is fixed, and its `destinations` in rank order.
///
/// Returns, in rank order, a link to each rank that named this one as a source, and one from each
/// source. The caller must check that the former are its `destinations`.
pub async fn connect(
    shm_groups: &Partition,
    channel: &Channel,
    sources: &BTreeMap<usize, Option<usize>>,
    destinations: &[usize],
) -> (Vec<LinkTx>, Vec<LinkRx>) {
    let greet = |(&source, &size): (&usize, &Option<usize>)| {
        let mut link = LinkRx::new(channel, source);
        link.declared_size = size;
        link.preposted = size
            .filter(|_| Reach::of(shm_groups, channel, source) == Reach::Messages)
            .and_then(|size| PrepostedRecv::open(channel, source, size + size_of::<Label>()));
        link.one_way = (destinations.binary_search(&source).is_err())
            .then(|| OneWay::new(channel.counts_with(source).rounds_accepted));
        let greeting: Greeting = (size, link.preposted.as_ref().map(PrepostedRecv::address));
        channel.send_synchronous(source, GREETING, Buffer::encoded(&greeting));
        link
    };
    let receiving = sources.iter().map(greet).collect();
    channel.nbx_finish().await;
    let answer = |Message { source: dest, data, .. }| {
        let (mut link, (size, address)) =
            (LinkTx::new(shm_groups, channel, dest), decode::<Greeting>(&data));
        (link.is_expected, link.declared_size) = (true, size);
        link.preposted = address.map(|address| PrepostedSend::new(channel, dest, address));
        link.one_way = (!sources.contains_key(&dest))
            .then(|| OneWay::new(channel.counts_with(dest).rounds_sent));
        link
    };
    // A peer may have sent its first round already.
    let greetings = std::iter::from_fn(|| channel.take_if(|_, kind| kind == GREETING));
    let mut sending = Vec::from_iter(greetings.map(answer));
    sending.sort_by_key(|link| link.dest);
    (sending, receiving)
}
