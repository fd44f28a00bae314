//! A program's own calls of `test`, which the watchdog sees as one wait.

use std::time::{Duration, Instant};

use super::audit::Audit;
use super::watchdog::{PATIENCE_WITH_POLLS, Timer};
use crate::base::clock::jiffy;
use crate::net::endpoint::{Endpoint, Endpoints};

/// A program's own polls yield the core once in this many.
const POLLS_PER_YIELD: u32 = 64;
/// Polls that have failed for this long are watched for work between them.
const TIME_TO_AUDIT: Duration = Duration::from_millis(100);

/// A program's own polls, which count as one wait while nothing moves and it does no work.
#[derive(Default)]
pub(super) struct Polls {
    count: u32,
    last_jiffy: u64,
    pub timer: Option<Timer>,
    audit: Option<Audit>,
}

impl Polls {
    /// Starts a poll. Lends out the timer if the watchdog is to look at this one.
    pub fn start(&mut self, endpoints: &Endpoints, endpoint: &Endpoint) -> Option<Timer> {
        let state = &*endpoint.state;
        let has_worked = self.audit.as_mut().is_some_and(Audit::close_gap);
        if has_worked || self.timer.as_ref().is_some_and(|timer| timer.has_moved(state)) {
            (self.timer, self.audit) = (None, None);
        }
        self.count = self.count.wrapping_add(1);
        let is_later = std::mem::replace(&mut self.last_jiffy, jiffy()) != self.last_jiffy;
        let now = match state.host.simulator() {
            Some(simulator) => simulator.time(),
            None => (is_later || self.count.is_multiple_of(POLLS_PER_YIELD)).then(Instant::now),
        }?;
        let timer = self.timer.get_or_insert_with(|| Timer::new(state, PATIENCE_WITH_POLLS));
        if self.audit.as_mut().is_some_and(|audit| audit.may_be_busy(now)) {
            // The rank is not idle, but `HPC_TIMEOUT` goes on counting.
            state.new_stamp();
        }
        if timer.update(state, now) >= TIME_TO_AUDIT && state.host.simulator().is_none() {
            self.audit.get_or_insert_with(Audit::start);
        }
        self.timer.take_if(|timer| timer.is_due(endpoints, endpoint))
    }

    pub fn end(&mut self, should_yield: bool) {
        if should_yield && self.count.is_multiple_of(POLLS_PER_YIELD) {
            std::thread::yield_now();
        }
        self.audit.iter_mut().for_each(Audit::open_gap);
    }
}
