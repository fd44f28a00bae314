//! Divides the time of one wait, for a profile: a turn in which nothing moves is waiting, and any other
//! is work.

use crate::base::hash::mix;
use crate::net::endpoint::Endpoint;
use crate::record::samples::Activity;
use crate::record::timeline::Subject;

/// It costs time to ask a poll whom it waits for, so a spinning rank asks only this shortly before a
/// sample, in nanoseconds.
const TIME_TO_ASK: u64 = 50_000;

pub(super) struct WaitStopwatch<'a> {
    endpoint: &'a Endpoint,
    start: u64,
    /// The rank's activity at the end of the last lap.
    seen: u64,
    is_sample_near: bool,
}

impl<'a> WaitStopwatch<'a> {
    /// `None` without a profile.
    #[inline]
    pub fn start(endpoint: &'a Endpoint) -> Option<Self> {
        let state = &*endpoint.state;
        state.record(|recorder| {
            recorder.end_lap(state.time(), recorder.work);
            let (start, seen) = (recorder.last_reading(), state.activity.get());
            let is_sample_near = recorder.samples.next_instant < start + TIME_TO_ASK;
            Self { endpoint, start, seen, is_sample_near }
        })
    }

    /// Follows a time in which the rank has given up its core.
    #[cold]
    pub fn end_rest(&self) {
        let state = &*self.endpoint.state;
        state.record(|recorder| recorder.end_lap(state.time(), recorder.obstacle));
    }

    /// Ends a turn with `poll`, after which the rank `may_rest`.
    #[cold]
    pub fn end_turn(&mut self, may_rest: bool, poll: &mut dyn FnMut() -> bool) -> bool {
        let (endpoint, state) = (self.endpoint, &*self.endpoint.state);
        state.awaits_files.set(false);
        let (is_done, mut peers) = match may_rest || self.is_sample_near {
            true => state.with_awaited_addresses(poll),
            false => (poll(), Vec::new()),
        };
        // The requests of one `wait_any` may belong to several endpoints.
        peers.retain(|&peer| peer < endpoint.size && peer != endpoint.address);
        let has_moved = std::mem::replace(&mut self.seen, state.activity.get()) != self.seen;
        state.record(|recorder| {
            let now = state.time();
            recorder.obstacle = match peers.len() as u64 {
                _ if is_done => recorder.obstacle,
                _ if state.awaits_files.get() => Activity::Files,
                0 if has_moved => Activity::Waiting,
                0 => recorder.obstacle,
                // Over many samples, each of several late ranks gets an equal share.
                len => Activity::WaitingFor(
                    endpoint.job_rank(peers[(mix(0, now) % len) as usize]) as u32
                ),
            };
            recorder.end_lap(now, if has_moved { recorder.work } else { recorder.obstacle });
            self.is_sample_near = recorder.samples.next_instant < now + TIME_TO_ASK;
        });
        is_done
    }
}

impl Drop for WaitStopwatch<'_> {
    #[cold]
    fn drop(&mut self) {
        self.endpoint.state.record(|recorder| {
            let obstacle = std::mem::replace(&mut recorder.obstacle, Activity::Waiting);
            let end = recorder.last_reading();
            if let Some(timeline) = &mut recorder.timeline {
                timeline.add(Subject::Wait(obstacle), self.start, end);
            }
        });
    }
}
