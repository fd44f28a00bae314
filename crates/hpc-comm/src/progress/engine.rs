//! Moves on all that a rank has in flight.

use std::cell::RefCell;
use std::rc::Rc;

use super::polls::Polls;
use super::schedule::Schedule;
use super::scheduler::Tasks;
use super::thread::ProgressThread;
use super::watchdog::Watchdog;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::net::effort::Effort;
use crate::net::endpoint::Endpoints;
use crate::state::host::Host;
use crate::state::rank::RankState;

/// After a long absence, a rank pumps until this many pumps in a row have brought nothing: one may
/// only make MPI read the network, and each takes in few messages.
const QUIET_PUMPS: u32 = 3;
const MOST_PUMPS: u32 = 1024;

/// Everything of one rank that is in flight, on any of its `Comm`s.
pub(crate) struct Engine {
    pub state: Rc<RankState>,
    pub endpoints: Rc<Endpoints>,
    pub tasks: Tasks,
    pub thread: ProgressThread,
    pub(super) watchdog: RefCell<Watchdog>,
    pub(super) polls: RefCell<Polls>,
    pub(super) schedule: Schedule,
    pub is_simulated: bool,
}

impl Engine {
    pub fn new(host: Box<dyn Host>, settings: Settings) -> Rc<Self> {
        crate::base::clock::mark_rank_thread();
        let is_simulated = host.simulator().is_some();
        Rc::new(Self {
            state: RankState::new(host, settings),
            endpoints: Rc::default(),
            tasks: Tasks::default(),
            thread: ProgressThread::default(),
            watchdog: RefCell::default(),
            polls: RefCell::default(),
            schedule: Schedule::new(is_simulated),
            is_simulated,
        })
    }

    /// Stops the progress thread, and drops the unfinished tasks, which would otherwise keep their
    /// `Comm` and this alive.
    pub fn shut_down(&self) {
        self.thread.stop();
        self.tasks.clear();
    }

    /// Advances what is in flight, in a time that does not depend on how much that is.
    #[inline]
    pub fn advance(&self, with_messages: bool) {
        // The simulator lets a rank sleep after a fruitless turn, so there a turn must see everything.
        let effort = if self.is_simulated { Effort::Full } else { Effort::Bounded };
        self.advance_with(effort, with_messages);
    }

    #[inline]
    fn advance_with(&self, effort: Effort, with_messages: bool) {
        if with_messages {
            self.schedule.has_pumped.set(true);
            self.endpoints.for_each(|_, endpoint| {
                endpoint.pump(effort);
                endpoint.after_pump.get().inspect(|run| run(effort));
            });
        }
        self.tasks.advance(effort);
    }

    /// Advances all that is in flight. Returns whether only a peer could make this rank go on now.
    pub(super) fn settle(&self) -> bool {
        let mut is_settled = !self.state.has_work_on_threads();
        self.endpoints.for_each(|_, endpoint| is_settled &= endpoint.settle());
        self.advance_with(Effort::Full, true);
        is_settled && self.state.moving_transfers.count() == 0
    }

    /// Starts a call that does not wait, and that a peer's failure in an epoch ends.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        self.start_call()?;
        self.state.check_interruption()
    }

    /// Every call starts here, so that a rank that never has to wait still serves its peers.
    #[inline]
    pub fn start_call(&self) -> Result<()> {
        self.state.host.checkpoint().map(|()| self.serve_if_due())
    }

    #[inline]
    fn has_duties(&self) -> bool {
        self.state.has_remote_peers.get()
            || self.state.posted_receives.count() > 0
            || self.tasks.count() > 0
    }

    #[inline]
    pub(super) fn serve_if_due(&self) {
        if self.schedule.is_due(|| self.has_duties()) {
            self.serve();
        }
    }

    #[inline(never)]
    fn serve(&self) {
        if !self.has_duties() && self.schedule.try_put_off() {
            return;
        }
        self.schedule
            .serve(|was_absent| if was_absent { self.catch_up() } else { self.advance(true) });
    }

    /// Does all that can be done without waiting.
    pub fn catch_up(&self) {
        let mut quiet_pumps = 0;
        for _ in 0..MOST_PUMPS {
            let before = self.state.activity.get();
            self.advance(true);
            quiet_pumps = if self.state.activity.get() == before { quiet_pumps + 1 } else { 0 };
            if quiet_pumps == QUIET_PUMPS {
                break;
            }
        }
    }
}
