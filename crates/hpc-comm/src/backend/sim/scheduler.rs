//! Gives ranks their turns, and tells when a job can go no further.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use super::builder::{Sim, SimError};
use super::cost_model::{CostModel, Prediction};
use super::rank::{Fibre, Rank};
use super::world::{Turn, World};
use crate::backend::life::live;
use crate::backend::local::{self, Local};
use crate::base::error::{BoxError, Error, Result};
use crate::base::ranks::Ranks;
use crate::base::settings::Settings;
use crate::comm::handle::Comm;
use crate::lifecycle::connect;
use crate::profile;
use crate::progress::engine::Engine;
use crate::progress::wait::Waiter;
use crate::state::report::summarize;

/// A job that is over its budget runs on for this many turns for each rank, so that the ranks can
/// report what they wait for.
const TURNS_TO_REPORT: u64 = 200;

impl Sim {
    /// Runs `program` on every rank, and returns the results in rank order.
    ///
    /// Fails on the first error or panic, on a deadlock, when the step budget is spent, and if
    /// messages were never received.
    pub fn run<T>(
        &self,
        program: impl Fn(&Comm) -> Result<T, BoxError>,
    ) -> Result<Vec<T>, SimError> {
        self.run_under(None, &program).map(|prediction| prediction.results)
    }

    /// Runs `program` as [`Sim::run`] does, and says how long it would take on the machine that `model`
    /// describes.
    ///
    /// Things then happen in the order of simulated time, so the seed and a slow rank play no part.
    /// Windows take the route of messages, and files take no time.
    pub fn predict<T>(
        &self,
        model: &CostModel,
        program: impl Fn(&Comm) -> Result<T, BoxError>,
    ) -> Result<Prediction<T>, SimError> {
        self.clone().mpi_windows(false).run_under(Some(model), &program)
    }

    fn run_under<T>(
        &self,
        model: Option<&CostModel>,
        program: &dyn Fn(&Comm) -> Result<T, BoxError>,
    ) -> Result<Prediction<T>, SimError> {
        let settings = model.map_or(Ok(()), CostModel::check).and_then(|()| self.settings());
        let run = |settings| schedule(self, &settings, model, program);
        settings.and_then(run).map_err(|cause| SimError { seed: self.seed, cause })
    }
}

fn schedule<T>(
    sim: &Sim,
    settings: &Settings,
    model: Option<&CostModel>,
    program: &dyn Fn(&Comm) -> Result<T, BoxError>,
) -> Result<Prediction<T>> {
    let nodes = &Rc::new(sim.layout.nodes(sim.ranks));
    let (has_threads, [last_start, last_end]) =
        (sim.has_threads(nodes), &[const { Cell::new(None) }; 2]);
    let world = Rc::new(RefCell::new(World::new(nodes, sim, model)));
    let start = Instant::now();
    let ranks: Vec<_> = (0..sim.ranks).map(|rank| Rank::new(&world, rank, sim, start)).collect();
    let mut fibres = Vec::new();
    for (address, rank) in ranks.iter().enumerate() {
        let life = move || {
            let engine = Engine::new(Box::new(Rc::clone(rank)), settings.clone());
            let transport = Local::new(Rc::clone(rank), address);
            let waiter =
                Waiter::new(&engine, Box::new(transport.clone()), address, Ranks::all(sim.ranks));
            rank.state.set(Rc::downgrade(&engine.state)).expect("a rank starts once");
            rank.intake.replace(has_threads.then(|| waiter.endpoint.share_intake()));
            let counted_program = |comm: &Comm| {
                let failure = sim.failure.filter(|&(failing, _)| failing == address);
                rank.calls_left.set(failure.map(|(_, call)| call - 1));
                last_start.set(last_start.get().max(comm.simulated_time()));
                let result = program(comm);
                rank.end_real_work();
                last_end.set(last_end.get().max(comm.simulated_time()));
                rank.calls_left.set(None);
                result
            };
            let connect = || {
                let whole = connect::whole(&waiter, Rc::clone(nodes))?;
                profile::job::start(&whole, &settings.profile, true).map(|()| whole)
            };
            let value = live(&engine.state, address, connect, counted_program)
                .map(|value| (value, transport.surplus()));
            rank.intake.take();
            engine.shut_down();
            value
        };
        // SAFETY: the fibre is dropped with `fibres`, before what it borrows.
        let fibre = unsafe { Fibre::new(sim.stack_size, Rc::clone(rank), life) };
        let no_stack = |error| Error::failed(address, format_args!("it has no stack: {error}"));
        fibres.push(Some(fibre.map_err(no_stack)?));
    }

    let mut values: Vec<_> = ranks.iter().map(|_| None).collect();
    let mut referee = Referee { sim, steps: 0, changes_at_sweep: None };
    let mut running = sim.ranks;
    while running > 0 {
        let turn = referee.next_turn(&mut world.borrow_mut());
        let rank = match turn {
            Turn::Rank(rank) => rank,
            Turn::ProgressThread(rank) => {
                ranks[rank].run_progress_thread();
                continue;
            }
        };
        ranks[rank].has_turn.set(true);
        let outcome = fibres[rank].as_mut().and_then(Fibre::resume);
        ranks[rank].has_turn.set(false);
        if let Some(value) = outcome {
            (values[rank], fibres[rank]) = (value, None);
            world.borrow_mut().stir(rank);
            running -= 1;
        }
    }
    let ended = world.borrow().ended.clone();
    let time =
        last_end.get().unwrap_or_default().saturating_sub(last_start.get().unwrap_or_default());
    let prediction = || Prediction { results: local::results(values.into_iter().flatten()), time };
    ended.map_or_else(|| Ok(prediction()), Err)
}

/// Chooses each turn, and ends a job that is in a deadlock or over its budget.
///
/// When all ranks sleep, a *sweep* wakes them to poll once more and report their waits. If that
/// changes nothing, the job is in a deadlock.
struct Referee<'a> {
    sim: &'a Sim,
    steps: u64,
    /// The world's count of changes at the start of the last sweep.
    changes_at_sweep: Option<u64>,
}

impl Referee<'_> {
    fn next_turn(&mut self, world: &mut World) -> Turn {
        self.steps += 1;
        let (budget, ranks) = (self.sim.step_budget, self.sim.ranks);
        match self.steps.checked_sub(budget) {
            Some(1) => self.sweep(world),
            Some(over) if over == TURNS_TO_REPORT * ranks as u64 => {
                let headline = format!("the job has not ended after {budget} steps");
                Self::stop(world, &headline, "polling, or working through a long program");
            }
            None if self.changes_at_sweep.is_some_and(|changes| changes != world.changes) => {
                (self.changes_at_sweep, world.waits) = (None, None);
            }
            _ => {}
        }
        loop {
            if let Some(turn) = world.next_turn() {
                return turn;
            }
            if self.changes_at_sweep == Some(world.changes) {
                Self::stop(world, "deadlock", "finished");
            }
            self.sweep(world);
        }
    }

    fn sweep(&mut self, world: &mut World) {
        self.changes_at_sweep = Some(world.changes);
        world.waits = Some(vec![None; self.sim.ranks]);
        world.wake_all();
    }

    fn stop(world: &mut World, headline: &str, absent: &str) {
        let lines =
            summarize(&world.waits.take().into_iter().flatten().enumerate().collect(), absent);
        world.ended.get_or_insert(Error::Stuck { report: format!("{headline}:{lines}") });
    }
}
