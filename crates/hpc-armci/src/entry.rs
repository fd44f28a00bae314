//! The way from C into the runtime, on which every error and panic ends the job.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;

use hpc_comm::Comm;

use crate::error::{Result, ensure};
use crate::job::{IS_RUNNING, abort};
use crate::runtime::Runtime;

const WRONG_THREAD: &str = "only the thread that called ARMCI_Init may call it";

thread_local! {
    /// It has no destructor, since a program may finalize from `atexit`, which comes after those.
    static RUNTIME: ManuallyDrop<RefCell<Option<Runtime>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Runs the `body` of a call that needs no runtime.
#[inline]
pub fn guarded<R>(call: &str, body: impl FnOnce() -> Result<R>) -> R {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => abort(call, error, 1),
        // The panic has printed its own message.
        Err(_) => abort(call, "it panicked", 1),
    }
}

/// Runs the `body` of a call, and returns its value.
#[inline]
pub fn enter<R>(call: &str, body: impl FnOnce(&mut Runtime) -> Result<R>) -> R {
    guarded(call, || {
        RUNTIME.with(|runtime| match &mut *runtime.borrow_mut() {
            Some(runtime) => body(runtime),
            None if IS_RUNNING.load(Ordering::Relaxed) => Err(WRONG_THREAD.into()),
            None => Err("it was called before ARMCI_Init, or after ARMCI_Finalize".into()),
        })
    })
}

/// Runs the `body` of a call that returns 0 for success.
#[inline]
pub fn status(call: &str, body: impl FnOnce(&mut Runtime) -> Result) -> c_int {
    enter(call, body);
    0
}

/// Starts the runtime on the ranks that `join` returns, or counts one more user of it.
pub fn start(call: &str, join: impl FnOnce() -> Result<Comm>) -> c_int {
    if IS_RUNNING.swap(true, Ordering::Relaxed) {
        return status(call, |runtime| {
            runtime.users += 1;
            Ok(())
        });
    }
    let started = guarded(call, || Runtime::new(join()?));
    RUNTIME.with(|runtime| runtime.replace(Some(started)));
    0
}

/// Counts one user less, and ends the runtime after the last.
pub fn stop() -> Result {
    RUNTIME.with(|runtime| {
        let mut runtime = runtime.borrow_mut();
        ensure!(runtime.is_some() || !IS_RUNNING.load(Ordering::Relaxed), "{WRONG_THREAD}");
        let is_last = |runtime: &mut Runtime| {
            runtime.users -= 1;
            runtime.users == 0
        };
        runtime.take_if(is_last).map_or(Ok(()), Runtime::finish)?;
        IS_RUNNING.store(runtime.is_some(), Ordering::Relaxed);
        Ok(())
    })
}
