//! A barrier on one channel alone, which therefore needs no order among those of other objects.
//!
//! It goes up a tree on each node, among the nodes' leaders by dissemination, and down the trees again.
//! [Parcels](super::parcels) ride along: between the leaders, one hop for each bit of their distance.

use super::channel::Channel;
use super::inbox::{Kind, Message, kinds};
use super::parcels;
use crate::base::buffer::Buffer;
use crate::base::future::until;
use crate::shm::tree;

/// 1, 2, 4 and so on, below `count`.
pub fn distances(count: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < count)
}

impl Channel {
    /// Returns once all ranks have called it.
    pub async fn barrier(&self) {
        let (nodes, rank) = (&self.group().nodes, self.group().rank);
        if nodes.count() == 1 {
            let size = self.group().size();
            for distance in distances(size) {
                self.send((rank + distance) % size, kinds::BARRIER, Buffer::new());
                self.receive((rank + size - distance) % size, kinds::BARRIER).await;
            }
            return;
        }
        let (node, index, count) = (nodes.part_of(rank), nodes.index_in_part(rank), nodes.count());
        let (members, mut held) = (nodes.members(node), std::mem::take(&mut *self.parcels()));
        for child in tree::children(index, members.len()) {
            held.bytes.extend_from_slice(&self.receive(members.get(child), kinds::BARRIER).await);
        }
        if let Some(parent) = tree::parent(index).map(|parent| members.get(parent)) {
            self.send(parent, kinds::BARRIER, held.bytes);
            held.bytes = self.receive(parent, kinds::BARRIER).await;
        } else {
            for distance in distances(count) {
                let hops = |dest| ((nodes.part_of(dest) + count - node) % count) & distance != 0;
                self.send(
                    nodes.leader((node + distance) % count),
                    kinds::BARRIER,
                    held.take_if(hops),
                );
                let source = nodes.leader((node + count - distance) % count);
                held.bytes.extend_from_slice(&self.receive(source, kinds::BARRIER).await);
            }
        }
        for child in tree::children(index, members.len()) {
            let below = tree::subtree(child, members.len());
            let parcels = held.take_if(|dest| below.contains(&nodes.index_in_part(dest)));
            self.send(members.get(child), kinds::BARRIER, parcels);
        }
        for (address, data) in parcels::each(&held.bytes) {
            let (source, kind) = (address.source as usize, address.kind);
            self.deliver(Message { source, kind, data: Buffer::copy_of(data) });
        }
    }

    /// Ends an exchange in which nobody knows who sends to them (Hoefler's NBX).
    ///
    /// When it returns, all that any rank sent synchronously or as a parcel before its own `nbx_finish`
    /// is in the inboxes. A peer may be one exchange ahead by then, so alternate the kinds.
    pub async fn nbx_finish(&self) {
        self.flush().await;
        self.barrier().await;
        // The messages have all been matched, but large ones may not be whole yet.
        let endpoint = self.endpoint();
        let started = endpoint.intake.lock().arrivals_started;
        until(|| {
            endpoint.state.want_messages();
            let is_delivered = !endpoint.intake.lock().has_arrival_before(started);
            (is_delivered && self.is_flushed()).then_some(())
        })
        .await;
    }

    /// Sends a message of such an exchange, as a parcel or else synchronously.
    pub fn send_unannounced(&self, dest: usize, kind: Kind, data: Buffer) {
        match self.suits_parcel(dest, data.len()) {
            true => self.send_as_parcel(dest, kind, &data),
            false => self.send_synchronous(dest, kind, data),
        }
    }

    /// Counts a message of such an exchange, and says whether [`Channel::send_as_parcel`] suits it.
    pub(crate) fn suits_parcel(&self, dest: usize, len: usize) -> bool {
        let group = self.group();
        self.allows_parcels().get()
            && group.nodes.largest() > 1
            && group.is_off_node(dest)
            && self.parcels().wants(len)
    }

    /// Has the next barrier carry the message. That counts it as traffic, on each of its hops.
    pub(crate) fn send_as_parcel(&self, dest: usize, kind: Kind, data: &[u8]) {
        self.parcels().add((self.group().rank, dest), kind, data);
        self.endpoint().state.note_progress();
    }
}
