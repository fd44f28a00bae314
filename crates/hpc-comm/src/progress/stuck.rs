//! The one rule for stuck jobs, as a function of the ranks' states.

use serde::{Deserialize, Serialize};

use crate::state::report::{self, Gone, Wait};

/// What a rank says of itself when it is *idle*: it waits, it has just polled in vain, and no thread
/// or transfer is at work for it. A rank that computes says nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Status {
    pub rank: usize,
    /// Changes whenever the rank does anything, or starts another wait.
    pub stamp: u64,
    /// The messages that it has sent, less those that it has taken in.
    pub surplus: i64,
    pub wait: Wait,
    pub gone: Option<Gone>,
}

/// Whether no rank can ever go on, given the states of all ranks from two surveys, in rank order.
/// The `later` survey must have started after the `earlier` one ended.
///
/// Equal stamps show that all ranks were idle at one instant between the surveys, and have each
/// polled in vain since. Only a message in flight could change that, and the surpluses show none.
pub(super) fn is_stuck(earlier: &[Status], later: &[Status]) -> bool {
    let counts = |state: &Status| (state.rank, state.stamp, state.surplus);
    earlier.iter().map(counts).eq(later.iter().map(counts))
        && later.iter().map(|state| state.surplus).sum::<i64>() == 0
}

impl Status {
    /// A sentence that says so, if this rank waits for `peer` and that one is gone.
    pub fn waits_for_gone(&self, peer: &Self) -> Option<String> {
        let how = match peer.gone.as_ref()? {
            Gone::FromProgram => "has finished its program".to_owned(),
            Gone::FromEpoch(None) => "has left the epoch".to_owned(),
            Gone::FromEpoch(Some(failure)) => format!("has left the epoch ({failure})"),
        };
        let (rank, what) = (self.rank, &self.wait.what);
        (self.wait.peers.contains(&peer.rank))
            .then(|| format!("rank {rank} waits in {what} for rank {}, which {how}", peer.rank))
    }
}

/// The report on a stuck job. `states` are in rank order.
pub(super) fn describe(states: &[Status]) -> String {
    let state_of = |rank: &usize| states.binary_search_by_key(rank, |state| state.rank).ok();
    let cause = states.iter().filter(|state| state.gone.is_none()).find_map(|state| {
        let mut peers = state.wait.peers.iter().filter_map(state_of);
        peers.find_map(|peer| state.waits_for_gone(&states[peer]))
    });
    let waits = states.iter().map(|state| (state.rank, Some(state.wait.clone()))).collect();
    let cause = cause.unwrap_or("no rank can go on".to_owned());
    format!("deadlock: {cause}:{}", report::summarize(&waits, ""))
}
