//! Requests that are carried out as they arrive, by whichever thread takes them in.

use std::collections::{BTreeMap, BTreeSet};

use super::counts::Tally;
use super::inbox::{Kind, Trailer, kinds};
use super::outbox::Outbox;
use super::transfer::Carrier;
use crate::base::buffer::Buffer;
use crate::transport::tags;

/// The rank that has made a request.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    address: usize,
    is_off_node: bool,
}

pub(crate) struct Request {
    pub origin: Origin,
    pub kind: Kind,
    pub data: Buffer,
}

/// Serves all messages of one channel whose kinds are not reserved. It never runs the program's code.
pub(crate) trait Service {
    /// Goes on with the requests that had to wait, and then with the `new` one. Returns whether any
    /// must still wait.
    fn serve(&mut self, new: Option<Request>, replies: &mut Replies<'_>) -> bool;

    /// Forgets the requests that wait, since their origins no longer want the answers.
    fn forget_requests(&mut self);
}

/// What a service tells the origins, and its own rank.
pub(crate) struct Replies<'a> {
    carrier: &'a Carrier,
    outbox: &'a mut Outbox,
    tally: &'a mut Tally,
    trailer: Trailer,
}

impl Replies<'_> {
    /// Sends a message of the kind [`kinds::ANSWER`] on the service's channel.
    pub fn answer(&mut self, origin: Origin, data: Buffer) {
        self.tally.traffic.add_sent(data.len(), origin.is_off_node);
        self.tally.data_surplus += 1;
        self.note_progress();
        self.outbox.send(self.carrier, (origin.address, self.trailer), data, false, None);
    }

    /// Says that something has changed which a rank may be waiting for.
    pub fn note_progress(&mut self) {
        self.tally.has_moved = true;
    }
}

/// A service, and what it needs to know of its channel.
pub(super) struct Served {
    pub service: Box<dyn Service>,
    /// This rank's number in the channel's `Comm`.
    pub rank: u32,
    /// The ranks that send requests though they are on this node, ascending.
    pub neighbours: Box<[u32]>,
}

/// The services of one endpoint, by their channels.
pub(super) struct Services {
    all: BTreeMap<u64, Served>,
    /// Those with requests that wait. The others cost nothing, however many there are.
    waiting: BTreeSet<u64>,
    pub answers: Outbox,
}

impl Services {
    pub fn new() -> Self {
        let answers = Outbox::new(tags::ANSWER_PIECES);
        Self { all: BTreeMap::new(), waiting: BTreeSet::new(), answers }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn add(&mut self, channel: u64, served: Served) {
        self.all.insert(channel, served);
    }

    pub fn remove(&mut self, channel: u64) {
        self.all.remove(&channel);
        self.waiting.remove(&channel);
    }

    pub fn forget_requests(&mut self, channel: u64) {
        if self.waiting.contains(&channel) {
            self.all.get_mut(&channel).into_iter().for_each(|each| each.service.forget_requests());
        }
    }

    /// Serves a message from `address`, or gives it back if it is for no service.
    #[inline]
    pub fn offer(
        &mut self,
        (carrier, tally): (&Carrier, &mut Tally),
        (address, Trailer { channel, source, kind }): (usize, Trailer),
        data: Buffer,
    ) -> Option<Buffer> {
        let Some(served) = self.all.get_mut(&channel).filter(|_| kind < kinds::FIRST_RESERVED)
        else {
            return Some(data);
        };
        let is_off_node = served.neighbours.binary_search(&source).is_err();
        tally.traffic.add_received(data.len(), is_off_node);
        (tally.data_surplus, tally.has_moved) = (tally.data_surplus - 1, true);
        let request = Request { origin: Origin { address, is_off_node }, kind, data };
        if served.serve(channel, Some(request), (carrier, &mut self.answers, tally)) {
            self.waiting.insert(channel);
        }
        None
    }

    /// Goes on with the requests that had to wait.
    #[inline]
    pub fn resume(&mut self, carrier: &Carrier, tally: &mut Tally) {
        if self.waiting.is_empty() {
            return;
        }
        self.waiting.retain(|&channel| {
            let served = self.all.get_mut(&channel).expect("only a service can wait");
            served.serve(channel, None, (carrier, &mut self.answers, tally))
        });
    }
}

impl Served {
    fn serve(
        &mut self,
        channel: u64,
        new: Option<Request>,
        (carrier, outbox, tally): (&Carrier, &mut Outbox, &mut Tally),
    ) -> bool {
        let trailer = Trailer { channel, source: self.rank, kind: kinds::ANSWER };
        self.service.serve(new, &mut Replies { carrier, outbox, tally, trailer })
    }
}
