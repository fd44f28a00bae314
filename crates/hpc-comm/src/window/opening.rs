//! The start and the end of an epoch, on which all ranks agree.

use std::rc::Rc;

use super::byte_window::{ByteWindow, POISONED};
use super::epoch::Epoch;
use super::server;
use crate::base::error::{BoxError, Error, Result, describe};
use crate::base::hash::mix;
use crate::collective::context::{agree, collective};
use crate::collective::signature::Signature;
use crate::net::endpoint::EndJobOnPanic;
use crate::progress::task::Task;
use crate::progress::wait::Interruptible;
use crate::state::blame::Failure;
use crate::state::rank::OpenEpoch;
use crate::state::report::Gone;

const ENTRY: &str = "the start of an epoch";
const EXIT: &str = "the end of an epoch";

impl ByteWindow {
    /// Runs `body` while the window is open, and returns its value. Collective at entry and at
    /// exit.
    ///
    /// All operations have taken effect when it returns. If `body` fails on any rank, every rank
    /// gets the same [`Error::Failed`]. A panic in it ends the job.
    pub fn epoch<R>(&mut self, body: impl FnOnce(&Epoch<'_>) -> Result<R, BoxError>) -> Result<R> {
        let window = &self.shared;
        let (comm, state) = (&window.comm, window.comm.state());
        state.host.checkpoint()?;
        if self.is_poisoned() {
            return Err(Error::InvalidArgument(POISONED.to_owned()));
        }
        let route = match (&window.exposure, window.shm_groups.count()) {
            (Some(_), _) => "mpi",
            (None, 1) => "shared memory",
            (None, _) => "messages",
        };
        let bytes = window.lens[comm.rank()];
        let _span = tracing::debug_span!("epoch", rank = comm.rank(), bytes, route).entered();

        window.is_open.set(true);
        window.memory.remove_own_counters();
        window.native().inspect(|native| native.sync());
        if let Err(error) = agree(comm, &Signature::new(ENTRY).same("window", window.channel.id()))
        {
            // After an agreed error nobody has entered. After the job's end somebody may have.
            window.is_open.set(matches!(error, Error::Ended(_)));
            return Err(error);
        }
        self.epochs += 1;
        let id = mix(window.channel.id(), self.epochs);
        state.epochs.borrow_mut().push(OpenEpoch { id, failure: None });
        let server =
            Task::spawn(comm.waiter(), "an epoch", server::serve(Rc::clone(&self.shared), id));
        let epoch = Epoch { window };
        // The error's `Display` is the program's code too.
        let (outcome, left) = EndJobOnPanic::guard(comm.endpoint(), "an epoch", || {
            let outcome = body(&epoch);
            if let Err(error) = &outcome {
                let failure = Failure::new(
                    comm,
                    crate::ErrorKind::PeerFailed,
                    &describe(&**error),
                    Vec::new(),
                );
                server::spread_failure(window, id, failure);
            }
            (outcome, epoch.leave())
        });
        server.cancel();
        state.epochs.borrow_mut().pop();
        if let Some(error) = left? {
            state.failed_epochs.update(|count| count + 1);
            return Err(error);
        }
        Ok(outcome.unwrap_or_else(|_| unreachable!("this rank's failure is part of the agreement")))
    }
}

impl Epoch<'_> {
    /// Waits for all ranks to leave, and closes the window. Returns the failure that they agree on.
    fn leave(&self) -> Result<Option<Error>> {
        let (window, comm) = (self.window, self.comm());
        let state = comm.state();
        comm.waiter().wait(EXIT, Interruptible::No, || self.poll_flush(None))?;
        window.native().inspect(|native| native.flush(None));
        window.native().inspect(|native| native.discard_results());
        window.requests().discard_answers();

        let call = Signature::new(EXIT).same("window", window.channel.id());
        let (mut failure, error) =
            state.epochs.borrow().last().and_then(|open| open.failure.clone()).unzip();
        let outer = state.gone.replace(Some(Gone::FromEpoch(error.as_ref().map(Error::to_string))));
        // A rank that is still inside may meet us in a collective of its own. That call fails, and
        // we stay until it comes here too.
        let verdict = loop {
            match collective(comm, EXIT, async |ctx| {
                Ok::<_, Error>(ctx.attempt(&call, failure.as_ref()).await)
            }) {
                Ok(Some(verdict)) if verdict.calls_differ() => {
                    failure.iter_mut().for_each(|f| f.age += 1)
                }
                verdict => break verdict,
            }
        };
        state.gone.replace(outer);
        let verdict = verdict?;
        comm.waiter()
            .wait(EXIT, Interruptible::No, || window.channel.is_flushed().then_some(()))?;
        window.native().inspect(|native| native.sync());
        window.is_open.set(false);
        Ok(verdict.map(|verdict| verdict.into_error(comm)))
    }
}
