//! The collective that checks the declared peers against each other, and links them.

use std::collections::BTreeMap;

use hpc_comm::Comm;
use hpc_comm::internal::{
    Buffer, Call, Channel, Counter, Lane, LaneAddress, LaneSender, collective, decode,
    failure_detail,
};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::mailbox::{Inlet, Label, Outlet, Reach, kinds};
use crate::peers::{Mode, Plan};

/// What a receiver tells each rank that it expects to hear from.
#[derive(Serialize, Deserialize)]
struct Expectation {
    size: Option<usize>,
    lane: Option<LaneAddress>,
}

#[derive(Serialize, Deserialize)]
struct Unmatched {
    sender: usize,
    receiver: usize,
    declared_by: usize,
}

impl From<&Unmatched> for Error {
    fn from(&Unmatched { sender, receiver, declared_by }: &Unmatched) -> Self {
        Self::UnmatchedPeers { sender, receiver, declared_by }
    }
}

impl std::fmt::Display for Unmatched {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Error::from(self).fmt(f)
    }
}

/// A fresh channel, and this rank's ends of the declared links, in rank order.
pub(crate) struct Links {
    pub channel: Channel,
    pub outlets: Vec<Outlet>,
    pub inlets: Vec<Inlet>,
    pub one_way: OneWay,
}

/// On a one-way link, a round can finish on the sender though the receiver never starts it.
#[derive(Default)]
pub(crate) struct OneWay {
    /// Each counts the rounds that have finished.
    pub sent: Vec<Counter>,
    /// Each counts the rounds that have started.
    pub accepted: Vec<Counter>,
}

impl OneWay {
    fn new(channel: &Channel, plan: &Plan) -> Self {
        let silent = plan.destinations.iter().filter(|dest| !plan.sources.contains_key(dest));
        let deaf =
            plan.sources.keys().filter(|rank| plan.destinations.binary_search(rank).is_err());
        Self {
            sent: silent.map(|&dest| channel.counts_with(dest).rounds_sent).collect(),
            accepted: deaf.map(|&source| channel.counts_with(source).rounds_accepted).collect(),
        }
    }
}

/// Collective. A `plan` that is an error on one rank fails the call on all. `old` is the channel of
/// the system whose peers change.
pub(crate) fn declare(
    comm: &Comm,
    old: Option<&Channel>,
    mode: Mode,
    plan: Result<Plan>,
) -> Result<Links> {
    const NAME: &str = "a declaration of peers";
    collective(comm, NAME, async |session| {
        let channel = session.open_channel();
        let system = old.map_or("a new one".to_owned(), |old| format!("number {:x}", old.id()));
        let call = Call::new(NAME).same("buffer system", system).same("kind of peers", mode.name());
        session.agree(&call.failing(plan.as_ref().err())).await?;
        if mode != Mode::Declared {
            let (outlets, inlets, one_way) = Default::default();
            return Ok(Links { channel, outlets, inlets, one_way });
        }
        let plan = plan?;
        let inlets = announce(comm, &channel, &plan);
        channel.seal().await;
        let outlets = hear(comm, &channel, &plan);
        let unmatched = first_unmatched(comm.rank(), &plan, &outlets);
        let checked = session.agree(&Call::new(NAME).failing_with(unmatched.as_ref())).await;
        checked.map_err(|error| match failure_detail::<Unmatched>(&error) {
            Some(unmatched) => hpc_comm::internal::agreed(comm, Error::from(&unmatched), None),
            None => error.into(),
        })?;
        let one_way = OneWay::new(&channel, &plan);
        Ok(Links { channel, outlets: outlets.into_values().collect(), inlets, one_way })
    })
}

fn announce(comm: &Comm, channel: &Channel, plan: &Plan) -> Vec<Inlet> {
    let link = |(&source, &size): (&usize, &Option<usize>)| {
        let lane = size
            .filter(|_| Reach::of(comm, source) == Reach::Messages)
            .and_then(|size| Lane::open(channel, source, size + size_of::<Label>()));
        let expectation = Expectation { size, lane: lane.as_ref().map(Lane::address) };
        channel.send_synchronous(source, kinds::EXPECTATION, Buffer::encoded(&expectation));
        let is_one_way = plan.destinations.binary_search(&source).is_err();
        Inlet::new(comm, source).declared(size, lane, is_one_way)
    };
    plan.sources.iter().map(link).collect()
}

/// An outlet for each rank that expects this one, declared here or not: each lane needs its sender.
fn hear(comm: &Comm, channel: &Channel, plan: &Plan) -> BTreeMap<usize, Outlet> {
    let link = |message: hpc_comm::internal::Message| {
        let dest = message.source;
        let Expectation { size, lane } = decode(&message.data);
        let lane = lane.map(|address| LaneSender::new(channel, dest, address));
        (dest, Outlet::new(comm, dest).declared(size, lane, !plan.sources.contains_key(&dest)))
    };
    std::iter::from_fn(|| channel.take_any()).map(link).collect()
}

fn first_unmatched(rank: usize, plan: &Plan, heard: &BTreeMap<usize, Outlet>) -> Option<Unmatched> {
    let deaf = plan.destinations.iter().find(|dest| !heard.contains_key(dest));
    let hopeful = || heard.keys().find(|dest| plan.destinations.binary_search(dest).is_err());
    let pair = deaf.map(|&dest| (dest, rank)).or_else(|| hopeful().map(|&dest| (dest, dest)));
    pair.map(|(receiver, declared_by)| Unmatched { sender: rank, receiver, declared_by })
}
