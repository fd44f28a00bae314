//! Moves the data of a long message, once it has been announced.
//!
//! The transfers with one peer mostly end in order. So of the tasks in one queue only the first is
//! polled, and the others park.

use std::rc::Rc;

use super::label::Topic;
use super::matcher::{MOST_IN_A_POLL, Matcher};
use super::peer::Peer;
use crate::base::future::until;
use crate::net::counts::Class;
use crate::progress::queue::Place;
use crate::transport::tags::Tag;

impl Matcher {
    fn note_tag(&self, topic: Topic) {
        topic.tag.inspect(|tag| self.state().note_detail(|| format!("tag {tag}")));
    }

    /// Sends `bytes` in pieces, once the receiver asks for the number of `place`.
    pub(super) async fn send_pieces(
        &self,
        peer: &Peer,
        topic: Topic,
        place: &Place,
        mut bytes: &[u8],
    ) {
        until(|| {
            let (mut tx, before) = (peer.tx.borrow_mut(), bytes.len());
            if tx.asked() == place.number {
                tx.send_pieces(&mut bytes);
            } else {
                // The first task looks out for those that have parked.
                peer.sends_in_pieces.wake(tx.asked());
                place.park_unless_first(&self.waiter.engine.tasks);
            }
            if bytes.len() < before {
                self.state().note_progress();
            }
            if tx.unsent.get() > 0 {
                self.channel.expect_messages();
            }
            if !bytes.is_empty() {
                self.channel.note_awaited([peer.address]);
                self.note_tag(topic);
            }
            bytes.is_empty().then_some(())
        })
        .await;
    }

    /// Fills `into` with the pieces that the sender knows by `number`.
    pub(super) async fn receive_pieces(
        self: &Rc<Self>,
        peer: &Rc<Peer>,
        number: u64,
        mut into: &mut [u8],
    ) {
        let (place, _under_way) = (peer.receives_in_pieces.join(), self.long_messages.mark());
        until(|| {
            self.channel.note_awaited([peer.address]);
            place.park_unless_first(&self.waiter.engine.tasks);
            place.is_first().then_some(())
        })
        .await;
        peer.rx.borrow().ask(number);
        self.state().note_progress();
        until(|| {
            // Later messages may stand before the next piece.
            self.take_in(peer, MOST_IN_A_POLL);
            let before = into.len();
            peer.rx.borrow_mut().take_pieces(&mut into);
            if into.len() < before {
                self.state().note_progress();
            }
            self.channel.note_awaited((!into.is_empty()).then_some(peer.address));
            into.is_empty().then_some(())
        })
        .await;
    }

    async fn complete<R>(
        &self,
        peer: &Peer,
        place: &Place,
        mut test: impl FnMut() -> Option<R>,
    ) -> R {
        until(|| {
            let result = test();
            if result.is_none() {
                self.waiter.endpoint.note_transfer(peer.address);
                place.park_unless_first(&self.waiter.engine.tasks);
            }
            result
        })
        .await
    }

    /// Polls `test` until a synchronous send under `tag` has ended.
    pub(super) async fn complete_send<R>(
        &self,
        peer: &Peer,
        (topic, tag): (Topic, Tag),
        place: &Place,
        mut test: impl FnMut() -> Option<R>,
    ) -> R {
        let test = || {
            test().or_else(|| {
                self.note_tag(topic);
                if place.is_first() {
                    // The receiver may take the messages of other tags first.
                    peer.sends.wake_another();
                }
                None
            })
        };
        let result = self.complete(peer, place, test).await;
        self.transport_tags.borrow_mut().give_back(tag);
        self.waiter.endpoint.counts.add(Class::Acknowledgement, -1);
        self.state().note_progress();
        result
    }

    /// Whether the progress thread has posted the receive for such a send.
    pub(super) fn is_prefetched(&self, peer: &Peer, serial: u64) -> bool {
        self.waiter.endpoint.is_prefetched(peer.address, serial)
    }

    /// Fills `into` with what that thread receives.
    pub(super) async fn receive_prefetched(&self, peer: &Peer, serial: u64, into: &mut [u8]) {
        let take = || self.waiter.endpoint.take_prefetched(peer.address, serial);
        let _under_way = self.long_messages.mark();
        into.copy_from_slice(&self.complete(peer, &peer.receives.join(), take).await);
    }

    /// Polls `test` until the receive that has just been posted for such a send has ended.
    pub(super) async fn complete_receive<R>(
        &self,
        peer: &Peer,
        test: impl FnMut() -> Option<R>,
    ) -> R {
        self.waiter.endpoint.counts.add(Class::Acknowledgement, 1);
        let _marks = (self.state().moving_transfers.mark(), self.long_messages.mark());
        self.complete(peer, &peer.receives.join(), test).await
    }
}
