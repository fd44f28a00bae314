//! Users' code that runs on one rank before or between the steps of a collective call.
//!
//! If its panic left the call at once and were caught, this rank's next call would be paired with
//! the one that its peers are still in. So a `Shield` catches the panic, the call fails on all ranks,
//! and only then does the panic resume.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub(crate) struct Shield {
    panic: Option<Box<dyn Any + Send>>,
}

impl Shield {
    /// Runs `code`. A panic becomes a cause, with which the caller must fail the call.
    #[inline]
    pub fn run<T>(&mut self, code: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
        catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|panic| {
            self.panic.get_or_insert(panic);
            Err("the program's own code panicked inside the call".to_owned())
        })
    }
}

/// Makes the whole `call`, and then resumes any panic that its shield has held back.
#[inline]
pub(crate) fn shielded<R>(call: impl FnOnce(&mut Shield) -> R) -> R {
    let mut shield = Shield { panic: None };
    let outcome = call(&mut shield);
    match shield.panic {
        Some(panic) => {
            drop(outcome);
            resume_unwind(panic)
        }
        None => outcome,
    }
}
