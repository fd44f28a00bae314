//! The wait loop: poll, advance everything in flight, give up the core.

use std::rc::Rc;
use std::time::Instant;

use super::engine::Engine;
use super::stopwatch::WaitStopwatch;
use super::watchdog::{PATIENCE, Timer};
use crate::base::error::Result;
use crate::base::ranks::Ranks;
use crate::net::endpoint::Endpoint;
use crate::state::timing::TimedCall;
use crate::transport::messages::Transport;

/// Whether a peer's failure in an open epoch ends a wait. Not so in mid-protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruptible {
    Yes,
    No,
}

/// A wait on shared memory still takes in messages once in this many turns.
const TURNS_PER_PUMP: u32 = 64;
/// A wait on shared memory rests this often before it calls MPI each time. On a crowded node MPI
/// yields too, which would cost the rank a second turn.
const QUIET_RESTS: u32 = 4;
/// A wait that keeps making progress reads the time once in this many turns.
const TURNS_PER_READING: u32 = 4096;

/// The wait loop, for calls on one endpoint. Reports name peers by their addresses there.
#[derive(Clone)]
pub(crate) struct Waiter {
    pub engine: Rc<Engine>,
    pub endpoint: Rc<Endpoint>,
}

impl Waiter {
    /// Adds an endpoint to `engine`. `job_ranks` has each address's rank in the whole job.
    pub fn new(
        engine: &Rc<Engine>,
        transport: Box<dyn Transport>,
        address: usize,
        job_ranks: Ranks,
    ) -> Self {
        let Engine { state, endpoints, .. } = &**engine;
        let endpoint = Endpoint::new(state, endpoints, transport, address, job_ranks);
        Self { engine: Rc::clone(engine), endpoint }
    }

    /// Times a call for the profile.
    #[inline(always)]
    pub fn time_call(&self, name: &'static str) -> TimedCall {
        TimedCall::start(&self.engine.state, name)
    }

    /// Calls `poll` until it returns a value. `what` names the wait in reports, and in the profile
    /// unless it is part of a call that is being timed.
    #[inline]
    pub fn wait<R>(
        &self,
        what: &'static str,
        interruptible: Interruptible,
        mut poll: impl FnMut() -> Option<R>,
    ) -> Result<R> {
        let _call = self.time_call(what);
        self.engine.start_call()?;
        if let Some(value) = poll() {
            return Ok(value);
        }
        let mut value = None;
        self.wait_slowly(what, interruptible, &mut || {
            value = poll();
            value.is_some()
        })?;
        Ok(value.expect("the poll succeeded"))
    }

    /// One turn of the wait loop, for a caller that polls by itself.
    pub fn poll<R>(
        &self,
        what: &'static str,
        poll: impl FnOnce() -> Option<R>,
    ) -> Result<Option<R>> {
        let (engine, state) = (&*self.engine, &*self.engine.state);
        let _call = self.time_call(what);
        let mut stopwatch = WaitStopwatch::start(&self.endpoint);
        state.host.checkpoint()?;
        let timer = engine.polls.borrow_mut().start(&engine.endpoints, &self.endpoint);
        engine.serve_if_due();
        engine.advance(true);
        // One pump is too few for a program that polls seldom.
        engine.schedule.has_pumped.set(false);
        let value = match timer {
            Some(mut timer) => {
                let value = self.poll_watched(what, &mut timer, poll);
                engine.polls.borrow_mut().timer = Some(timer);
                value?
            }
            None => match &mut stopwatch {
                Some(stopwatch) => {
                    let (mut poll, mut value) = (Some(poll), None);
                    stopwatch.end_turn(false, &mut || {
                        value = poll.take().and_then(|poll| poll());
                        value.is_some()
                    });
                    value
                }
                None => poll(),
            },
        };
        let may_yield = state.backoff.may_yield() && state.host.simulator().is_none();
        engine.polls.borrow_mut().end(value.is_none() && may_yield);
        if value.is_none() {
            state.check_interruption()?;
        }
        Ok(value)
    }

    fn wait_slowly(
        &self,
        what: &'static str,
        interruptible: Interruptible,
        poll: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let (engine, state) = (&*self.engine, &*self.engine.state);
        assert!(!engine.tasks.is_running(), "a reduction's closure must not communicate");
        let simulator = state.host.simulator();
        let mut timer = Timer::new(state, PATIENCE);
        let mut stopwatch = WaitStopwatch::start(&self.endpoint);
        let (mut seen, mut misses, mut turns) = (None, 0_u32, 0_u32);
        loop {
            let worked = seen.replace(state.activity.get()) != seen;
            misses = if worked { 0 } else { misses.saturating_add(1) };
            turns = turns.wrapping_add(1);
            let wants_messages = state.wants_messages.take()
                || state.served_epochs.count() > 0
                || turns.is_multiple_of(TURNS_PER_PUMP);
            let has_read_time = if let Some(simulator) = simulator {
                let others = [&state.posted_receives, &state.moving_transfers];
                let is_busy =
                    engine.tasks.count() > 0 || others.iter().any(|some| some.count() > 0);
                let is_asked = simulator.idle(worked, state.cue.take().filter(|_| !is_busy))?;
                engine.advance(true);
                if is_asked {
                    match state.with_awaited(what, &mut *poll) {
                        (true, _) => return Ok(()),
                        (false, wait) => simulator.report(wait),
                    }
                }
                simulator.time().map(|now| timer.update(state, now)).is_some()
            } else if misses < state.backoff.spins() {
                std::hint::spin_loop();
                engine.advance(wants_messages);
                let now = turns.is_multiple_of(TURNS_PER_READING).then(Instant::now);
                now.map(|now| timer.update(state, now)).is_some()
            } else {
                let now = Instant::now();
                state.backoff.rest(now, timer.update(state, now), self.endpoint.is_transferring());
                stopwatch.iter().for_each(WaitStopwatch::end_rest);
                state.host.checkpoint()?;
                engine.advance(wants_messages || misses >= state.backoff.spins() + QUIET_RESTS);
                true
            };
            let is_done = match has_read_time && timer.is_due(&engine.endpoints, &self.endpoint) {
                true => self.poll_watched(what, &mut timer, || poll().then_some(()))?.is_some(),
                false => match &mut stopwatch {
                    Some(stopwatch) => {
                        let may_rest = simulator.is_some() || misses >= state.backoff.spins() - 1;
                        stopwatch.end_turn(may_rest, poll)
                    }
                    None => poll(),
                },
            };
            if is_done {
                return Ok(());
            }
            if interruptible == Interruptible::Yes {
                state.check_interruption()?;
            }
        }
    }

    /// Calls `poll`, and then the watchdog if it has failed.
    #[cold]
    fn poll_watched<R>(
        &self,
        what: &str,
        timer: &mut Timer,
        poll: impl FnOnce() -> Option<R>,
    ) -> Result<Option<R>> {
        let (engine, state) = (&*self.engine, &*self.engine.state);
        // The end of the job goes on by itself, once all ranks have reached it.
        let is_settled = timer.is_quiet(state) && !self.endpoint.is_ending() && engine.settle();
        let (value, mut wait) = state.with_awaited(what, poll);
        // The requests of one `wait_any` may belong to several endpoints.
        wait.peers.retain(|&peer| peer < self.endpoint.size);
        if value.is_none() {
            let is_idle = is_settled && timer.is_quiet(state);
            engine.watchdog.borrow_mut().look(
                &engine.endpoints,
                &self.endpoint,
                timer,
                wait,
                is_idle,
            )?;
        }
        Ok(value)
    }
}
