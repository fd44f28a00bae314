//! The start and the end of an epoch, on which all ranks agree.

use std::rc::Rc;

use super::epoch::Epoch;
use super::{ByteWindow, POISONED, remote};
use crate::collective::call::{Call, Failure, mix};
use crate::collective::session::{agree, collective};
use crate::error::{BoxError, Error, Result, describe};
use crate::runtime::task::Task;
use crate::runtime::{EndJobOnPanic, Gone, Interruptible, OpenEpoch};

const ENTRY: &str = "the start of an epoch";
const EXIT: &str = "the end of an epoch";

impl ByteWindow {
    /// Runs `body` while the window is open. Collective at entry and at exit.
    ///
    /// All operations have taken effect when it returns. If `body` fails on any rank, every rank
    /// gets the same [`Error::Failed`]. A panic in it ends the job.
    pub fn epoch<R>(&mut self, body: impl FnOnce(&Epoch<'_>) -> Result<R, BoxError>) -> Result<R> {
        let window = &self.shared;
        let (comm, runtime) = (&window.comm, window.comm.runtime());
        runtime.host.checkpoint()?;
        if self.is_poisoned() {
            return Err(Error::InvalidArgument(POISONED.to_owned()));
        }
        let route = match (&window.exposure, window.cells.count()) {
            (Some(_), _) => "mpi",
            (None, 1) => "shared memory",
            (None, _) => "messages",
        };
        let bytes = window.lens[comm.rank()];
        let _span = tracing::debug_span!("epoch", rank = comm.rank(), bytes, route).entered();

        window.is_open.set(true);
        window.native().inspect(|native| native.sync());
        if let Err(error) = agree(comm, &Call::new(ENTRY).same("window", window.channel.id())) {
            // After an agreed error nobody has entered. After the job's end somebody may have.
            window.is_open.set(matches!(error, Error::Ended(_)));
            return Err(error);
        }
        self.epochs += 1;
        let id = mix(window.channel.id(), self.epochs);
        runtime.epochs.borrow_mut().push(OpenEpoch { id, failure: None });
        let server =
            Task::spawn(comm.endpoint(), "an epoch", remote::serve(Rc::clone(&self.shared), id));
        let epoch = Epoch { window };
        // The error's `Display` is the program's code too.
        let (outcome, left) = EndJobOnPanic::guard(comm.endpoint(), "an epoch", || {
            let outcome = body(&epoch);
            if let Err(error) = &outcome {
                let failure = Failure::new(comm, &describe(&**error), Vec::new());
                remote::spread_failure(window, id, failure);
            }
            (outcome, epoch.leave())
        });
        server.cancel();
        runtime.epochs.borrow_mut().pop();
        left?.map_or(Ok(()), Err)?;
        Ok(outcome.unwrap_or_else(|_| unreachable!("this rank's failure is part of the agreement")))
    }
}

impl Epoch<'_> {
    /// Waits for all ranks to leave, and closes the window. Returns the failure that they agree on.
    fn leave(&self) -> Result<Option<Error>> {
        let (window, comm) = (self.window, self.comm());
        let runtime = comm.runtime();
        comm.endpoint().wait(EXIT, Interruptible::No, || self.poll_flush(None))?;
        window.native().inspect(|native| native.flush(None));
        window.native().inspect(|native| native.discard_results());
        window.requests.borrow_mut().discard_answers();

        let call = Call::new(EXIT).same("window", window.channel.id());
        let (mut failure, error) =
            runtime.epochs.borrow().last().and_then(|open| open.failure.clone()).unzip();
        let outer =
            runtime.gone.replace(Some(Gone::FromEpoch(error.as_ref().map(Error::to_string))));
        // A rank that is still inside may meet us in a collective of its own. That call fails, and
        // we stay until it comes here too.
        let verdict = loop {
            match collective(comm, EXIT, async |session| {
                Ok::<_, Error>(session.attempt(&call, failure.as_ref()).await)
            }) {
                Ok(Some(verdict)) if verdict.calls_differ() => {
                    failure.iter_mut().for_each(|f| f.age += 1)
                }
                verdict => break verdict,
            }
        };
        runtime.gone.replace(outer);
        let verdict = verdict?;
        comm.endpoint()
            .wait(EXIT, Interruptible::No, || window.channel.is_flushed().then_some(()))?;
        window.native().inspect(|native| native.sync());
        window.is_open.set(false);
        Ok(verdict.map(|verdict| verdict.into_error(comm)))
    }
}
