//! Turns a wait that cannot end, or outlasts `HPC_TIMEOUT`, into a report.
//!
//! Ranks ask each other what they are doing over the control channel, and answer from inside their
//! own waits. A rank that is computing, or blocked outside this library, does not answer.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Runtime;
use super::report::{self, Wait};
use crate::error::{Error, Result};
use crate::net::endpoint::Endpoint;

/// How long nothing may move before a rank asks whether its peers are still there.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_PEERS_ASKED: usize = 8;
/// How long a rank that timed out collects answers.
const CENSUS: Duration = Duration::from_secs(1);
/// A wait that keeps making progress looks at the clock this often.
const BUSY_POLLS: u32 = 4096;
/// A program that polls by itself is looked after once in this many polls.
const OWN_POLLS: u32 = 64;

/// A rank that waits at the end of its program or of an epoch, and starts nothing before that ends.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Gone {
    pub why: String,
    /// The epoch that it has left, if its program goes on.
    pub epoch: Option<u64>,
    /// The channel of the `Comm` on which it waits.
    pub channel: u64,
}

impl Gone {
    /// Whether the rank that is gone waits for the rank of `runtime`, which is busy elsewhere.
    fn waits_for(&self, runtime: &Runtime) -> bool {
        let is_elsewhere = match self.epoch {
            Some(left) => {
                runtime.blocking_collective.get() != Some(self.channel)
                    && runtime.epochs.borrow().iter().any(|open| open.id == left)
            }
            // Channels prove nothing here: each `from_mpi` on other ranks numbers its own afresh.
            None => runtime.gone.borrow().as_ref().is_none_or(|own| own.epoch.is_some()),
        };
        is_elsewhere && runtime.matched_receives.count() == 0
    }
}

#[derive(Serialize, Deserialize)]
enum Control {
    /// `census` is set when the asker is about to report on the whole job and end it.
    Query {
        census: bool,
    },
    Answer {
        wait: Wait,
        gone: Option<Gone>,
    },
}

#[derive(Default)]
pub(super) struct Watchdog {
    started: Option<Instant>,
    quiet_since: Option<Instant>,
    next_query: Option<Instant>,
    /// Peers that owe an answer, and so are not asked again.
    asked: Vec<usize>,
    /// Peers that have said once that they are gone. Their last message may still be under way.
    suspects: Vec<usize>,
    another_rank_reports: bool,
    polls: u32,
}

impl Watchdog {
    #[inline]
    pub fn note_progress(&mut self) {
        (self.quiet_since, self.next_query) = (None, None);
        self.suspects.clear();
    }

    pub fn quiet_time(&mut self, now: Instant) -> Duration {
        now - *self.quiet_since.get_or_insert(now)
    }

    #[inline]
    pub fn is_due_anyway(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        self.polls.is_multiple_of(BUSY_POLLS)
    }

    pub fn is_due(&mut self, endpoint: &Endpoint, now: Instant) -> bool {
        let mut has_mail = false;
        endpoint.runtime.for_each_endpoint(|each| has_mail |= each.has_control_message());
        has_mail
            || now >= *self.next_query.get_or_insert(now + PATIENCE)
            || self.expired(endpoint, now)
    }

    fn expired(&mut self, endpoint: &Endpoint, now: Instant) -> bool {
        let waited = now - *self.started.get_or_insert(now);
        // Higher ranks hold back a little, so that usually one rank reports and not all.
        let stagger = Duration::from_millis(50) * (endpoint.address + 1).ilog2();
        let grace = if self.another_rank_reports { 10 * CENSUS } else { stagger };
        endpoint.runtime.settings.timeout.is_some_and(|limit| waited > limit.saturating_add(grace))
    }

    /// Answers queries, asks its own, and ends the job if this wait is hopeless.
    pub fn look(&mut self, endpoint: &Endpoint, wait: Wait) -> Result<()> {
        let runtime = &endpoint.runtime;
        runtime.host.checkpoint()?;
        let now = Instant::now();
        let mut verdict = None;
        for (peer, _, gone) in self.serve(endpoint, &wait) {
            // A busy peer answers the queries of earlier waits all at once, which counts only once.
            let Some(index) = self.asked.iter().position(|&asked| asked == peer) else { continue };
            self.asked.swap_remove(index);
            match gone.filter(|gone| wait.peers.contains(&peer) && gone.waits_for(runtime)) {
                Some(Gone { why, .. }) if self.suspects.contains(&peer) => {
                    let (rank, what) = (endpoint.address, &wait.what);
                    verdict =
                        Some(format!("rank {rank} waits in {what} for rank {peer}, which {why}"));
                }
                Some(_) => self.suspects.push(peer),
                None => {}
            }
        }
        if verdict.is_none() && self.expired(endpoint, now) {
            verdict = Some(self.take_census(endpoint, &wait));
        }
        if let Some(report) = verdict {
            runtime.host.end_job(Error::Stuck { report });
            return runtime.host.checkpoint();
        }
        if self.next_query.take_if(|due| now >= *due).is_some() && !endpoint.is_ending() {
            for &peer in wait.peers.iter().take(MOST_PEERS_ASKED) {
                if !self.asked.contains(&peer) && peer < endpoint.size {
                    self.asked.push(peer);
                    endpoint.send_control(peer, &Control::Query { census: false });
                }
            }
        }
        Ok(())
    }

    /// Answers the queries that have come, and returns the answers that have.
    fn serve(&mut self, home: &Endpoint, wait: &Wait) -> Vec<(usize, Wait, Option<Gone>)> {
        let mut answers = Vec::new();
        home.runtime.for_each_endpoint(|endpoint| {
            while let Some((peer, message)) = endpoint.take_control_message() {
                match message {
                    // The asker is about to end too, and might never take the answer.
                    Control::Query { census: false } if endpoint.is_ending() => {}
                    Control::Query { census } => {
                        self.another_rank_reports |= census && peer != endpoint.address;
                        // Each epoch has a job that serves it; other active ones may yet send.
                        let runtime = &home.runtime;
                        let harmless = runtime.epochs.borrow().len() + runtime.passive_jobs.count();
                        let is_idle = runtime.jobs.count() <= harmless
                            && runtime.matched_receives.count() == 0
                            && !endpoint.has_transfer_with(peer);
                        let gone = runtime.gone.borrow().clone().filter(|_| is_idle);
                        endpoint.send_control(peer, &Control::Answer { wait: wait.clone(), gone });
                    }
                    Control::Answer { wait, gone } if std::ptr::eq(endpoint, home) => {
                        answers.push((peer, wait, gone));
                    }
                    Control::Answer { .. } => {}
                }
            }
        });
        answers
    }

    fn take_census(&mut self, endpoint: &Endpoint, wait: &Wait) -> String {
        for peer in 0..endpoint.size {
            endpoint.send_control(peer, &Control::Query { census: true });
        }
        let mut waits = vec![None; endpoint.size];
        let deadline = Instant::now() + CENSUS;
        while Instant::now() < deadline && waits.contains(&None) {
            std::thread::sleep(Duration::from_millis(1));
            endpoint.pump();
            for (peer, wait, _) in self.serve(endpoint, wait) {
                waits[peer] = Some(wait);
            }
        }
        let limit = endpoint.runtime.settings.timeout.unwrap_or_default();
        let absent = "no answer: computing, or blocked outside this library";
        let lines = report::summarize(&waits, absent);
        format!("rank {} has waited longer than HPC_TIMEOUT ({limit:?}):{lines}", endpoint.address)
    }
}

/// Watches a program's own polls, which count as one wait for as long as nothing moves.
///
/// It never asks whether the peers are gone, since the program may well go on without them.
#[derive(Default)]
pub(super) struct Vigil {
    polls: Cell<u32>,
    activity: Cell<u64>,
    watchdog: RefCell<Watchdog>,
}

impl Vigil {
    #[inline]
    pub fn is_due(&self) -> bool {
        self.polls.set(self.polls.get().wrapping_add(1));
        self.polls.get().is_multiple_of(OWN_POLLS)
    }

    pub fn look(&self, endpoint: &Endpoint, wait: Wait) -> Result<()> {
        let activity = endpoint.runtime.activity.get();
        if self.activity.replace(activity) != activity {
            self.watchdog.take();
        }
        self.watchdog.borrow_mut().look(endpoint, wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Threads;

    /// `Threads::run` checks for what is left. Jobs side by side vary when the answers go out.
    #[test]
    fn queries_to_the_last_rank_leave_no_message_behind() {
        let job = || {
            let ranks = Threads::new(3).run(|comm| {
                if comm.rank() == 0 {
                    std::thread::sleep(PATIENCE.mul_f64(1.3));
                }
                Ok(comm.rank())
            });
            assert_eq!(ranks, Ok(vec![0, 1, 2]));
        };
        std::thread::scope(|scope| (0..128).for_each(|_| drop(scope.spawn(job))));
    }
}
