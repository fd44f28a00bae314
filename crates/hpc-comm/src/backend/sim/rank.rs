//! One simulated rank's side of the scheduler: where it gives up its turn.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use corosensei::{Coroutine, Yielder};

use super::builder::Sim;
use super::stack::{Guard, Stack};
use super::timing::{SHORTEST_CALL, Timing};
use super::world::{Event, World};
use crate::backend::life::Refusals;
use crate::base::error::{Error, Result};
use crate::base::traffic::Traffic;
use crate::net::intake::SharedIntake;
use crate::record::recorder::Recorder;
use crate::record::samples::Activity;
use crate::shm::segment::Sharing;
use crate::state::host::{Cue, Host, Simulator};
use crate::state::rank::RankState;
use crate::state::report::Wait;

/// A rank's stack, which may borrow for `'a`. Dropping it unwinds whatever is left on it.
pub(super) struct Fibre<'a, T>(
    Coroutine<(), (), T, Stack>,
    Guard,
    std::marker::PhantomData<&'a ()>,
);

impl<'a, T: 'a> Fibre<'a, T> {
    /// # Safety
    /// The fibre must not be leaked.
    pub unsafe fn new(
        stack_size: usize,
        rank: Rc<Rank>,
        body: impl FnOnce() -> T + 'a,
    ) -> std::io::Result<Self> {
        let stack = Stack::new(stack_size, rank.rank)?;
        let guard = stack.guard();
        let run = move |yielder: &Yielder<(), ()>, ()| {
            rank.yielder.set(yielder);
            let value = body();
            rank.yielder.set(std::ptr::null());
            value
        };
        // SAFETY: `Self` is dropped, and with it the coroutine, before `'a` ends.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(stack, run) };
        Ok(Self(coroutine, guard, std::marker::PhantomData))
    }

    /// Runs one turn. Returns the body's value if that was its last.
    pub fn resume(&mut self) -> Option<T> {
        // SAFETY: the coroutine keeps its stack.
        unsafe { self.1.around(|| self.0.resume(()).as_return()) }
    }
}

impl<T> Drop for Fibre<'_, T> {
    fn drop(&mut self) {
        if !self.0.done() {
            // SAFETY: as in `resume`.
            unsafe { self.1.around(|| self.0.force_unwind()) };
        }
    }
}

pub(super) struct Rank {
    pub world: Rc<RefCell<World>>,
    pub rank: usize,
    pub has_windows: bool,
    /// Whether a cost model is in force.
    pub is_timed: bool,
    pub state: OnceCell<Weak<RankState>>,
    /// Under a cost model: the traffic that the rank's clock includes, and when its turn began.
    charged: Cell<Traffic>,
    turn_start: Cell<Option<Instant>>,
    /// What the stand-in for the progress thread pumps, while there is one.
    pub intake: RefCell<Option<SharedIntake>>,
    yielder: Cell<*const Yielder<(), ()>>,
    /// Whether the scheduler has resumed this rank, and it has not given up its turn yet.
    pub has_turn: Cell<bool>,
    /// How many more calls the program may make, if it is to fail.
    pub calls_left: Cell<Option<u64>>,
    /// Set if the rank must poll once more before it may sleep, since its last poll is out of date.
    pub must_poll_again: Cell<bool>,
    is_counting: Cell<bool>,
    refusals: Refusals,
    /// The rank's own clock, if its watchdog runs.
    time: Cell<Option<Instant>>,
    job_start: Instant,
}

impl Rank {
    pub fn new(world: &Rc<RefCell<World>>, rank: usize, sim: &Sim, job_start: Instant) -> Rc<Self> {
        Rc::new(Self {
            world: Rc::clone(world),
            rank,
            has_windows: sim.mpi_windows,
            is_timed: world.borrow().timing.is_some(),
            state: OnceCell::new(),
            charged: Cell::default(),
            turn_start: Cell::new(None),
            intake: RefCell::default(),
            yielder: Cell::new(std::ptr::null()),
            has_turn: Cell::new(false),
            calls_left: Cell::new(None),
            must_poll_again: Cell::new(false),
            is_counting: Cell::new(true),
            refusals: Refusals::default(),
            time: Cell::new(sim.has_watchdogs.then(Instant::now)),
            job_start,
        })
    }

    /// One turn of the stand-in for this rank's progress thread.
    pub fn run_progress_thread(&self) {
        let intake = self.intake.borrow();
        let has_moved =
            intake.as_ref().is_some_and(|intake| intake.pump_for_absent_rank().has_moved);
        // The pump has collected the packets that would have kept the rank awake.
        self.must_poll_again.set(true);
        self.world.borrow_mut().end_thread_turn(self.rank, has_moved);
    }

    /// Under a cost model: brings this rank's clock up to date, and lends out the clocks.
    fn with_timing<R>(&self, body: impl FnOnce(&mut Timing<Event>) -> R) -> Option<R> {
        let state = self.state.get().filter(|_| self.is_timed)?.upgrade()?;
        let (mut world, traffic) = (self.world.borrow_mut(), *state.traffic.borrow());
        let timing = world.timing.as_mut()?;
        timing.spend_on(self.rank, traffic - self.charged.replace(traffic));
        Some(body(timing))
    }

    /// Under a cost model: moves this rank's clock on.
    fn work(&self, time: Duration) {
        if !time.is_zero() && self.with_timing(|_| ()).is_some() {
            // Its node must see what it has written so far, and not only after this work.
            self.world.borrow_mut().stir(self.rank);
            self.with_timing(|timing| timing.spend(self.rank, time));
        }
    }

    /// Charges the real time of this turn so far, if that is long enough to count.
    fn charge_real_work(&self) {
        let Some(start) = self.turn_start.get() else { return };
        if let Some(time) = self.with_timing(|timing| timing.real_work(start.elapsed())).flatten() {
            self.work(time);
            self.turn_start.set(Some(Instant::now()));
        }
    }

    /// The program has come to a call, or to its end.
    pub fn end_real_work(&self) {
        self.charge_real_work();
        self.turn_start.set(None);
        self.with_timing(|timing| timing.spend(self.rank, SHORTEST_CALL));
    }

    /// In a profile, the other ranks' turns count as waiting.
    fn end_lap(&self, activity: fn(&Recorder) -> Activity) {
        if let Some(state) = self.state.get().and_then(Weak::upgrade) {
            state.record(|recorder| recorder.end_lap(self.clock(false), activity(recorder)));
        }
    }

    fn check_job(&self) -> Result<()> {
        let ended = self.world.borrow().ended.clone();
        ended.map_or(Ok(()), |reason| Err(self.refusals.refuse(reason)))
    }

    /// Lets other ranks run in the middle of a call that cannot fail, and that may be part of a
    /// poll. This is not a change of the world, so a wait that polls a window can still be found
    /// in a deadlock.
    pub fn let_others_run(&self) {
        let changes = self.world.borrow().changes;
        if !std::thread::panicking() && self.world.borrow().ended.is_none() {
            // The rank's next checkpoint reports any error.
            let _ = self.give_up_turn(World::requeue);
        }
        if self.world.borrow().changes != changes {
            self.must_poll_again.set(true);
        }
    }

    fn give_up_turn(&self, requeue: fn(&mut World, usize)) -> Result<()> {
        // The other ranks share this thread's panic count, so a rank that unwinds must not switch.
        if std::thread::panicking() {
            self.world
                .borrow_mut()
                .ended
                .get_or_insert(Error::failed(self.rank, "it communicated while panicking"));
        }
        self.check_job()?;
        // A `Comm` can escape its rank through a captured `Cell`, or as the program's result.
        if !self.has_turn.replace(false) {
            return Err(Error::InvalidArgument(
                "a simulated Comm was used outside its rank".to_owned(),
            ));
        }
        self.with_timing(|_| ());
        requeue(&mut self.world.borrow_mut(), self.rank);
        self.end_lap(|recorder| recorder.work);
        let spans = leave_spans();
        // SAFETY: this rank has the turn, so the body that set this is running, here or further up
        // in a nested simulation.
        unsafe { &*self.yielder.get() }.suspend(());
        self.turn_start.set(self.is_timed.then(Instant::now));
        self.end_lap(|recorder| recorder.obstacle);
        if !spans.is_empty() {
            tracing::dispatcher::get_default(|dispatch| {
                spans.iter().rev().for_each(|span| dispatch.enter(span))
            });
        }
        self.check_job()
    }
}

/// Subscribers keep one stack of entered spans for each thread, which the ranks must not share.
fn leave_spans() -> Vec<tracing::Id> {
    let mut spans = Vec::new();
    tracing::dispatcher::get_default(|dispatch| {
        while let Some(span) = dispatch.current_span().id().filter(|span| !spans.contains(*span)) {
            dispatch.exit(span);
            spans.push(span.clone());
        }
    });
    spans
}

impl Host for Rc<Rank> {
    fn checkpoint(&self) -> Result<()> {
        if let Some(left) = self.calls_left.get().filter(|_| self.is_counting.get()) {
            self.calls_left.set(left.checked_sub(1));
            if left == 0 {
                self.end_job(Error::failed(self.rank, "the simulator made it fail"));
            }
        }
        self.end_real_work();
        self.give_up_turn(World::pause)
    }

    fn end_job(&self, reason: Error) {
        self.world.borrow_mut().ended.get_or_insert(reason);
    }

    fn sharing(&self) -> Sharing {
        Sharing::Heap
    }

    fn simulator(&self) -> Option<&dyn Simulator> {
        Some(&**self)
    }
}

impl Simulator for Rank {
    fn idle(&self, worked: bool, cue: Option<Cue>) -> Result<bool> {
        self.world.borrow_mut().cues[self.rank] = cue;
        self.give_up_turn(
            match (worked || self.time.get().is_some(), self.must_poll_again.take()) {
                (true, _) => World::pause,
                (false, true) => World::requeue,
                (false, false) => World::sleep,
            },
        )?;
        Ok(self.world.borrow().waits.is_some())
    }

    fn report(&self, wait: Wait) {
        if let Some(waits) = &mut self.world.borrow_mut().waits {
            waits[self.rank] = Some(wait);
        }
    }

    /// Each reading is a second later, so the watchdogs are at work while messages are under way.
    fn time(&self) -> Option<Instant> {
        self.time.replace(self.time.get().map(|time| time + Duration::from_secs(1)))
    }

    fn count_calls(&self, is_counting: bool) -> bool {
        self.is_counting.replace(is_counting)
    }

    fn coin(&self) -> bool {
        !self.is_timed && self.world.borrow_mut().random.bool()
    }

    fn spend(&self, work: Duration) -> Option<Duration> {
        self.work(work);
        self.with_timing(|timing| Duration::from_nanos(timing.clock(self.rank)))
    }

    fn clock(&self, has_worked: bool) -> u64 {
        if has_worked {
            self.charge_real_work();
        }
        let simulated = self.with_timing(|timing| timing.clock(self.rank));
        simulated.unwrap_or_else(|| self.job_start.elapsed().as_nanos() as u64)
    }

    fn shuffle(&self, ranks: &mut [usize]) {
        self.world.borrow_mut().random.shuffle(ranks);
    }
}
