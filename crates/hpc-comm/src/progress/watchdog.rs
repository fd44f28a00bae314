//! Ends a job that is stuck, or in which a wait outlasts `HPC_TIMEOUT`, with a report.
//!
//! Ranks talk about their waits in control messages, and only from inside a wait. A rank that is
//! computing, or blocked outside this library, does not answer.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::stuck::{self, Status};
use super::survey::{self, Surveys, tree_neighbours};
use crate::base::clock::{Stopwatch, timed_out};
use crate::base::error::{Error, Result};
use crate::net::effort::Effort;
use crate::net::endpoint::{Endpoint, Endpoints};
use crate::state::notices::Topic;
use crate::state::rank::RankState;
use crate::state::report::{self, Gone, Wait};

/// How long nothing may move before a blocking wait counts as idle.
pub(super) const PATIENCE: Duration = Duration::from_millis(1500);
/// The same for a loop of polls, which is longer since the program may be about to give up.
pub(super) const PATIENCE_WITH_POLLS: Duration = Duration::from_secs(5);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// How often a waiting rank asks whether the ranks that it waits for have finished their programs.
const TIME_TO_WARN: Duration = Duration::from_secs(7);
const MOST_PEERS_ASKED: usize = 8;
/// How long a rank that timed out collects answers.
const CENSUS: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
enum Control {
    /// `is_census` is set when the asker is about to report on the whole job and end it.
    Query {
        is_census: bool,
    },
    Answer(Status),
    Survey(survey::Message),
}

/// The times of one blocking wait, or of one unbroken run of polls.
#[derive(Default)]
pub(super) struct Timer {
    /// How long nothing may move before the rank counts as idle.
    patience: Duration,
    stopwatch: Stopwatch,
    waited: Duration,
    /// The rank's stamp, and the value of `waited` when it last changed.
    last_change: (u64, Duration),
    last_look: Duration,
    /// When it last asked whether its peers have finished.
    last_query: Duration,
    another_rank_reports: bool,
}

impl Timer {
    pub fn new(state: &RankState, patience: Duration) -> Self {
        Self { patience, last_change: (state.new_stamp(), Duration::ZERO), ..Self::default() }
    }

    /// Whether the rank has done anything since the last [`Timer::update`].
    #[inline]
    pub fn has_moved(&self, state: &RankState) -> bool {
        self.last_change.0 != state.stamp()
    }

    /// Returns how long nothing has moved.
    pub fn update(&mut self, state: &RankState, now: Instant) -> Duration {
        self.waited = self.stopwatch.read(now);
        if self.has_moved(state) {
            self.last_change = (state.stamp(), self.waited);
        }
        self.waited - self.last_change.1
    }

    pub fn is_quiet(&self, state: &RankState) -> bool {
        !self.has_moved(state) && self.waited - self.last_change.1 >= self.patience
    }

    /// Whether the watchdog has something to do.
    pub fn is_due(&self, endpoints: &Endpoints, endpoint: &Endpoint) -> bool {
        let mut has_mail = false;
        endpoints.for_each(|_, each| has_mail |= each.has_control_message());
        has_mail || self.waited - self.last_look >= TIME_BETWEEN_LOOKS || self.has_expired(endpoint)
    }

    fn has_expired(&self, endpoint: &Endpoint) -> bool {
        // Higher ranks hold back a little, so that usually one rank reports and not all.
        let stagger = Duration::from_millis(50) * (endpoint.address + 1).ilog2();
        let grace = if self.another_rank_reports { 10 * CENSUS } else { stagger };
        let limit = endpoint.state.settings.timeout;
        limit.is_some_and(|limit| self.waited > limit.saturating_add(grace))
    }
}

/// What one rank's watchdog keeps from wait to wait.
#[derive(Default)]
pub(super) struct Watchdog {
    surveys: Surveys,
}

impl Watchdog {
    /// Follows a poll that has failed in `wait`. The rank `is_idle` as [`Status`] defines it.
    pub fn look(
        &mut self,
        endpoints: &Endpoints,
        endpoint: &Endpoint,
        timer: &mut Timer,
        wait: Wait,
        is_idle: bool,
    ) -> Result<()> {
        let state = &*endpoint.state;
        timer.last_look = timer.waited;
        let own = status(endpoints, endpoint, &wait);
        let answers = self.serve(endpoints, timer, &own);
        let stuck = is_idle.then(|| self.survey(endpoints, &own)).flatten();
        let late = || {
            timer.has_expired(endpoint).then(|| self.take_census(endpoints, endpoint, timer, &own))
        };
        if let Some(report) = stuck.as_deref().map(stuck::describe).or_else(late) {
            state.host.end_job(Error::Stuck { report });
            return state.host.checkpoint();
        }
        // The job goes on while any rank computes, but that rank may be blocked in its own MPI call.
        if timer.waited >= TIME_TO_WARN && own.gone.is_none() && state.host.simulator().is_none() {
            if timer.waited - timer.last_query >= TIME_TO_WARN {
                timer.last_query = timer.waited;
                for &peer in wait.peers.iter().take(MOST_PEERS_ASKED) {
                    endpoint.send_control(peer, &Control::Query { is_census: false });
                }
            }
            let mut finished = answers.iter().filter(|peer| peer.gone == Some(Gone::FromProgram));
            if let Some(sentence) = finished.find_map(|peer| own.waits_for_gone(peer)) {
                let warning = format!("{sentence}; the job goes on while any rank may be at work");
                endpoint.warn(Topic::FinishedPeer, &warning);
            }
        }
        Ok(())
    }

    /// Answers the queries that have come, and returns the answers that have.
    fn serve(&mut self, endpoints: &Endpoints, timer: &mut Timer, own: &Status) -> Vec<Status> {
        let mut answers = Vec::new();
        endpoints.for_each(|number, endpoint| {
            while let Some((peer, message)) = endpoint.take_control_message() {
                match message {
                    // The asker is about to end too, and might never take the answer.
                    Control::Query { is_census: false } if endpoint.is_ending() => {}
                    Control::Query { is_census } => {
                        timer.another_rank_reports |= is_census && peer != endpoint.address;
                        endpoint.send_control(peer, &Control::Answer(own.clone()));
                    }
                    Control::Answer(state) => answers.push(state),
                    Control::Survey(message) => self.surveys.held.push(((number, peer), message)),
                }
            }
        });
        answers
    }

    /// Surveys run over all endpoints, since a rank of one may wait on another.
    fn survey(&mut self, endpoints: &Endpoints, own: &Status) -> Option<Vec<Status>> {
        let mut neighbours = Vec::new();
        endpoints.for_each(|number, endpoint| {
            if endpoint.address == 0 {
                self.surveys.own_name.get_or_insert((own.rank, RandomState::new().hash_one(0)));
            }
            if !endpoint.is_ending() {
                let addresses = tree_neighbours(endpoint.address, endpoint.size);
                neighbours.extend(addresses.map(|address| (number, address)));
            }
        });
        self.surveys.step(own, &neighbours, |(number, address), message| {
            let message = Control::Survey(message);
            endpoints.for_each(|each, endpoint| {
                if each == number {
                    endpoint.send_control(address, &message);
                }
            });
        })
    }

    fn take_census(
        &mut self,
        endpoints: &Endpoints,
        endpoint: &Endpoint,
        timer: &mut Timer,
        own: &Status,
    ) -> String {
        let mut waits = BTreeMap::new();
        for peer in 0..endpoint.size {
            endpoint.send_control(peer, &Control::Query { is_census: true });
            waits.insert(endpoint.job_rank(peer), None);
        }
        let mut stopwatch = Stopwatch::default();
        while stopwatch.read(Instant::now()) < CENSUS && waits.values().any(Option::is_none) {
            std::thread::sleep(Duration::from_millis(1));
            endpoint.pump(Effort::Full);
            let answers = self.serve(endpoints, timer, own);
            waits.extend(answers.into_iter().map(|state| (state.rank, Some(state.wait))));
        }
        let limit = endpoint.state.settings.timeout.unwrap_or_default();
        let absent = "no answer: computing, or blocked outside this library";
        let lines = report::summarize(&waits, absent);
        format!("{}:{lines}", timed_out(own.rank, limit))
    }
}

/// This rank's state. `wait` names addresses of `endpoint`, and the state ranks of the whole job.
fn status(endpoints: &Endpoints, endpoint: &Endpoint, wait: &Wait) -> Status {
    let (state, mut surplus) = (&endpoint.state, 0);
    endpoints.for_each(|_, each| {
        surplus += if each.is_ending() { 0 } else { each.counts.surplus_for_waits() };
    });
    let peers = wait.peers.iter().map(|&peer| endpoint.job_rank(peer)).collect();
    Status {
        rank: endpoint.job_rank(endpoint.address),
        stamp: state.stamp(),
        surplus,
        wait: Wait::new(&wait.what, peers),
        gone: state.gone.borrow().clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Threads;

    /// `Threads::run` checks for what is left. Jobs side by side vary when the answers go out.
    #[test]
    fn a_survey_at_the_end_of_a_job_leaves_no_message_behind() {
        let job = |delay: u32| {
            let ranks = Threads::new(3).run(|comm| {
                if comm.rank() == 2 {
                    std::thread::sleep(PATIENCE + TIME_BETWEEN_LOOKS * delay / 32);
                }
                Ok(comm.rank())
            });
            assert_eq!(ranks, Ok(vec![0, 1, 2]));
        };
        std::thread::scope(|scope| (0..64).for_each(|delay| drop(scope.spawn(move || job(delay)))));
    }
}
