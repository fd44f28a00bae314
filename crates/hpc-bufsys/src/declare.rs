//! The collective that checks the declared peers against each other, and links them.

use std::collections::BTreeMap;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::{Buffer, decode};
use hpc_comm::internal::channel::{
    Channel, Counter, Message, PrepostedAddress, PrepostedRecv, PrepostedSend,
};
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::errors::{agreed, failure_detail};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::mailbox::{Inlet, Label, Outlet, Reach, kinds};
use crate::peers::{Mode, Plan};

/// What a receiver tells each rank that it expects to hear from.
#[derive(Serialize, Deserialize)]
struct Expectation {
    size: Option<usize>,
    preposted: Option<PrepostedAddress>,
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
    collective(comm, NAME, async |ctx| {
        let channel = ctx.open_channel();
        let system = old.map_or("a new one".to_owned(), |old| format!("number {:x}", old.id()));
        let call =
            Signature::new(NAME).same("buffer system", system).same("kind of peers", mode.name());
        ctx.agree(&call.failing(plan.as_ref().err())).await?;
        if mode != Mode::Declared {
            let (outlets, inlets, one_way) = Default::default();
            return Ok(Links { channel, outlets, inlets, one_way });
        }
        let plan = plan?;
        let inlets = announce(comm, &channel, &plan);
        channel.nbx_finish().await;
        let outlets = hear(comm, &channel, &plan);
        let unmatched = first_unmatched(comm.rank(), &plan, &outlets);
        let checked = ctx.agree(&Signature::new(NAME).failing_with(unmatched.as_ref())).await;
        checked.map_err(|error| match failure_detail::<Unmatched>(&error) {
            Some(unmatched) => agreed(comm, Error::from(&unmatched), None),
            None => error.into(),
        })?;
        let one_way = OneWay::new(&channel, &plan);
        Ok(Links { channel, outlets: outlets.into_values().collect(), inlets, one_way })
    })
}

fn announce(comm: &Comm, channel: &Channel, plan: &Plan) -> Vec<Inlet> {
    let link = |(&source, &size): (&usize, &Option<usize>)| {
        let preposted = size
            .filter(|_| Reach::of(comm, source) == Reach::Messages)
            .and_then(|size| PrepostedRecv::open(channel, source, size + size_of::<Label>()));
        let expectation =
            Expectation { size, preposted: preposted.as_ref().map(PrepostedRecv::address) };
        channel.send_synchronous(source, kinds::EXPECTATION, Buffer::encoded(&expectation));
        let is_one_way = plan.destinations.binary_search(&source).is_err();
        Inlet::new(comm, source).declared(size, preposted, is_one_way)
    };
    plan.sources.iter().map(link).collect()
}

/// An outlet for each rank that expects this one, declared here or not: each preposted receive
/// needs its sender.
fn hear(comm: &Comm, channel: &Channel, plan: &Plan) -> BTreeMap<usize, Outlet> {
    let link = |message: Message| {
        let dest = message.source;
        let Expectation { size, preposted } = decode(&message.data);
        let preposted = preposted.map(|address| PrepostedSend::new(channel, dest, address));
        (dest, Outlet::new(comm, dest).declared(size, preposted, !plan.sources.contains_key(&dest)))
    };
    std::iter::from_fn(|| channel.take_any()).map(link).collect()
}

fn first_unmatched(rank: usize, plan: &Plan, heard: &BTreeMap<usize, Outlet>) -> Option<Unmatched> {
    let deaf = plan.destinations.iter().find(|dest| !heard.contains_key(dest));
    let hopeful = || heard.keys().find(|dest| plan.destinations.binary_search(dest).is_err());
    let pair = deaf.map(|&dest| (dest, rank)).or_else(|| hopeful().map(|&dest| (dest, dest)));
    pair.map(|(receiver, declared_by)| Unmatched { sender: rank, receiver, declared_by })
}
