//! The life of a rank, which is the same on every back end.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use crate::base::error::{BoxError, Error, ErrorKind, Result, describe};
use crate::comm::handle::Comm;
use crate::lifecycle::finish::finish;
use crate::state::rank::RankState;

/// As much as a main thread gets on Linux, which is what a rank has on MPI.
pub(super) const STACK_SIZE: usize = 8 << 20;

/// Runs one rank's program. `None` means that the job has ended in failure.
///
/// The caller shuts the engine down: on MPI, other `Comm`s may still need its tasks.
pub(super) fn live<T>(
    state: &Rc<RankState>,
    rank: usize,
    connect: impl FnOnce() -> Result<Comm>,
    program: impl FnOnce(&Comm) -> Result<T, BoxError>,
) -> Option<T> {
    let life = AssertUnwindSafe(|| {
        let ended = connect().and_then(|comm| match program(&comm) {
            Ok(value) => finish(&comm).map(|()| Some(value)),
            Err(error) => {
                let text = describe(&*error);
                state.fail(rank, &text, || Error::failed(rank, &text));
                Ok(None)
            }
        });
        ended.map_err(|error| state.fail(rank, &error.to_string(), || error)).ok().flatten()
    });
    catch_unwind(life).unwrap_or_else(|panic| {
        let cause = format!("it panicked: {}", panic_message(&*panic));
        state.host.end_job(Error::failed(rank, cause));
        // The program has chosen the payload, whose destructor may panic too.
        catch_unwind(AssertUnwindSafe(|| drop(panic))).unwrap_or_else(std::mem::forget);
        None
    })
}

pub(super) fn no_thread(rank: usize, error: &std::io::Error) -> Error {
    let cause = format!("its progress thread cannot start: {error}");
    Error::failed_as(ErrorKind::Unavailable, rank, cause)
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("with a value that is not text")
}

/// Counts the calls that a rank makes after the job's end, and unwinds one that ignores the errors.
#[derive(Default)]
pub(super) struct Refusals(std::cell::Cell<u32>);

impl Refusals {
    /// The error for one more call.
    #[cold]
    pub fn refuse(&self, reason: Error) -> Error {
        if self.0.replace(self.0.get().saturating_add(1)) > 1000 && !std::thread::panicking() {
            std::panic::resume_unwind(Box::new("the job has ended"));
        }
        Error::Ended(Box::new(reason))
    }
}
