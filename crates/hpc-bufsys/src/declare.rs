//! The collective that checks the declared peers against each other, and links them.

use hpc_comm::Comm;
use hpc_comm::internal::channel::Channel;
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::errors::{agreed, failure_detail};
use hpc_comm::internal::link::{LinkRx, LinkTx, connect};
use hpc_comm::internal::ranks::shm_groups;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::peers::{Mode, Plan};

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
    pub sending: Vec<LinkTx>,
    pub receiving: Vec<LinkRx>,
}

/// Collective. A `plan` that is an error on one rank fails the call on all. `old` is the channel of
/// the system whose peers change.
pub(crate) fn declare(
    comm: &Comm,
    old: Option<&Channel>,
    (mode, is_by_node): (Mode, bool),
    plan: Result<Plan>,
) -> Result<Links> {
    const NAME: &str = "a declaration of peers";
    collective(comm, NAME, async |ctx| {
        let channel = ctx.open_channel();
        channel.allows_parcels().set(is_by_node);
        let system = old.map_or("a new one".to_owned(), |old| format!("number {:x}", old.id()));
        let call =
            Signature::new(NAME).same("buffer system", system).same("kind of peers", mode.name());
        ctx.agree(&call.failing(plan.as_ref().err())).await?;
        if mode != Mode::Declared {
            return Ok(Links { channel, sending: Vec::new(), receiving: Vec::new() });
        }
        let plan = plan?;
        let (sending, receiving) =
            connect(shm_groups(comm), &channel, &plan.sources, &plan.destinations).await;
        let unmatched = first_unmatched(comm.rank(), &plan, &sending);
        let checked = ctx.agree(&Signature::new(NAME).failing_with(unmatched.as_ref())).await;
        checked.map_err(|error| match failure_detail::<Unmatched>(&error) {
            Some(unmatched) => agreed(comm, Error::from(&unmatched), None),
            None => error.into(),
        })?;
        Ok(Links { channel, sending, receiving })
    })
}

/// Compares this rank's declared destinations with the ranks that expect to hear from it.
fn first_unmatched(rank: usize, plan: &Plan, sending: &[LinkTx]) -> Option<Unmatched> {
    let expecting = Vec::from_iter(sending.iter().map(|link| link.dest));
    let deaf = plan.destinations.iter().find(|dest| expecting.binary_search(dest).is_err());
    let hopeful = || expecting.iter().find(|dest| plan.destinations.binary_search(dest).is_err());
    let pair = deaf.map(|&dest| (dest, rank)).or_else(|| hopeful().map(|&dest| (dest, dest)));
    pair.map(|(receiver, declared_by)| Unmatched { sender: rank, receiver, declared_by })
}
