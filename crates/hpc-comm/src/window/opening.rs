//! The start and the end of an epoch, on which all ranks agree.

use super::byte_window::{ByteWindow, POISONED};
use super::epoch::Epoch;
use crate::base::error::{BoxError, Error, ErrorKind, Result, describe};
use crate::collective::context::{agree, collective};
use crate::collective::signature::{Signature, Verdict};
use crate::net::endpoint::EndJobOnPanic;
use crate::progress::wait::Interruptible;
use crate::state::blame::Failure;
use crate::state::report::Gone;

const ENTRY: &str = "the start of an epoch";
const EXIT: &str = "the end of an epoch";

impl ByteWindow {
    /// Runs `body` while the window is open, and returns its value. Collective at entry and at
    /// exit.
    ///
    /// All operations have taken effect when it returns. If `body` fails on any rank, every rank
    /// gets the same [`Error::Failed`]. A panic in it ends the job.
    pub fn epoch<R>(&mut self, body: impl FnOnce(&Epoch) -> Result<R, BoxError>) -> Result<R> {
        let window = &self.epoch.window;
        let route = match (&window.native, window.shm_groups.count()) {
            (Some(_), _) => "mpi",
            (None, 1) => "shared memory",
            (None, _) => "messages",
        };
        let rank = window.comm.rank();
        let _span =
            tracing::debug_span!("epoch", rank, bytes = window.lens.of(rank), route).entered();

        self.begin_epoch()?;
        let (epoch, comm) = (&self.epoch, self.comm());
        let _inside = comm.state().epoch_closures.mark();
        // The error's `Display` is the program's code too.
        let outcome = EndJobOnPanic::guard(comm.endpoint(), "an epoch", || {
            let outcome = body(epoch).inspect_err(|error| epoch.fail(&describe(&**error)));
            epoch.leave(true).map(|()| outcome)
        })?;
        Ok(outcome.unwrap_or_else(|_| unreachable!("this rank's failure is part of the agreement")))
    }

    /// Opens the window until [`ByteWindow::end_epoch`]. Collective.
    ///
    /// If the window is dropped before that, the peers can go on using this rank's bytes.
    pub fn begin_epoch(&mut self) -> Result<()> {
        let window = &self.epoch.window;
        let (comm, state) = (&window.comm, window.comm.state());
        state.host.checkpoint()?;
        if self.is_poisoned() {
            return Err(Error::InvalidArgument(POISONED.to_owned()));
        }
        // A peer may start its operations, or fail, before this rank has left the agreement.
        window.is_open.set(true);
        window.epoch.set(Some(self.epochs));
        window.memory.remove_own_counters();
        window.native().inspect(|native| native.sync());
        if let Err(error) = agree(comm, &Signature::new(ENTRY).same("window", window.channel.id()))
        {
            // After an agreed error nobody has entered. After the job's end somebody may have.
            window.is_open.set(matches!(error, Error::Ended(_)));
            window.stop_listening();
            return Err(error);
        }
        window.serving.set((window.shm_groups.count() > 1).then(|| state.served_epochs.mark()));
        self.epochs += 1;
        Ok(())
    }

    /// The epoch that [`ByteWindow::begin_epoch`] has begun. Panics if there is none.
    #[inline]
    pub fn current_epoch(&self) -> &Epoch {
        assert!(self.epoch.window.epoch.get().is_some(), "the window is not open");
        &self.epoch
    }

    /// Ends the [current epoch](ByteWindow::current_epoch) as [`ByteWindow::epoch`] does. Collective.
    ///
    /// If the other ranks make another call, the window stays poisoned.
    pub fn end_epoch(&mut self) -> Result<()> {
        self.current_epoch().leave(false)
    }
}

impl Epoch {
    /// Has all ranks' calls and waits fail with `cause`, until they have ended the epoch. It never
    /// waits.
    pub fn fail(&self, cause: &str) {
        let failure = Failure::new(self.comm(), ErrorKind::PeerFailed, cause, Vec::new());
        self.window.spread_failure(failure);
    }

    /// Waits for all ranks to leave, and closes the window. `is_closure` says that they are sure to
    /// come, since each runs a closure.
    fn leave(&self, is_closure: bool) -> Result<()> {
        let (window, comm) = (&self.window, self.comm());
        let _call = comm.waiter().time_call(EXIT);
        let verdict = self.agree_on_exit(is_closure);
        let has_heard = window.failure.borrow().is_some();
        window.stop_listening();
        let verdict = verdict?;
        if !verdict.as_ref().is_some_and(Verdict::calls_differ) {
            let is_sent = || window.channel.is_flushed().then_some(());
            comm.waiter().wait(EXIT, Interruptible::No, is_sent)?;
            window.channel.forget_requests();
            window.native().inspect(|native| native.sync());
            window.is_open.set(false);
        }
        let Some(verdict) = verdict else { return Ok(()) };
        comm.state().failed_epochs.update(|count| count + u64::from(!has_heard));
        Err(verdict.into_error(comm))
    }

    /// Completes this rank's operations, and returns what the ranks have found wrong, if anything.
    fn agree_on_exit(&self, is_closure: bool) -> Result<Option<Verdict>> {
        let (window, comm) = (&self.window, self.comm());
        comm.waiter().wait(EXIT, Interruptible::No, || self.poll_flush(None))?;
        window.native().inspect(|native| native.flush(None));
        window.native().inspect(|native| native.discard_results());
        window.requests().discard_answers();

        let call = Signature::new(EXIT).same("window", window.channel.id());
        let (mut failure, error) = window.failure.borrow().clone().unzip();
        let gone = Gone::FromEpoch(error.as_ref().map(Error::to_string));
        let outer = comm.state().gone.replace(Some(gone));
        // A rank that is still inside may meet us in a collective of its own. That call fails, and
        // we stay until it comes here too. A window without a closure and without a failure is
        // more likely to have been dropped, or to be closed out of order.
        let stays = is_closure || failure.is_some();
        let mut last_rivals = None;
        let verdict = loop {
            match collective(comm, EXIT, async |ctx| {
                Ok::<_, Error>(ctx.attempt(&call, failure.as_ref()).await)
            }) {
                Ok(Some(verdict)) if verdict.calls_differ() && stays => {
                    // Ranks that stay at the end of another window's epoch will never come here.
                    let rivals = verdict.rival_arguments(EXIT);
                    if !is_closure && rivals.is_some() && rivals == last_rivals {
                        break Ok(Some(verdict));
                    }
                    last_rivals = rivals;
                    failure.iter_mut().for_each(|f| f.age += 1)
                }
                verdict => break verdict,
            }
        };
        comm.state().gone.replace(outer);
        verdict
    }
}
