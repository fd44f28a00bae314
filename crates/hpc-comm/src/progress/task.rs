//! The owner's handle to a task.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;

use super::scheduler::AnyTask;
use super::wait::{Interruptible, Waiter};
use crate::base::error::Result;
use crate::base::future::poll_once;
use crate::net::endpoint::EndJobOnPanic;

struct Shared<T> {
    future: RefCell<Option<Pin<Box<dyn Future<Output = T>>>>>,
    output: RefCell<Option<T>>,
    waiter: Waiter,
    what: &'static str,
    /// The task's key in the rank's table.
    key: usize,
}

impl<T> AnyTask for Shared<T> {
    fn advance(&self) -> bool {
        // A future that panicked is not put back, so it is never polled again.
        let Some(mut future) = self.future.take() else { return false };
        let Waiter { engine, endpoint } = &self.waiter;
        let poll = || EndJobOnPanic::guard(endpoint, self.what, || poll_once(future.as_mut()));
        let Some(output) = engine.tasks.run(self.key, poll) else {
            self.future.replace(Some(future));
            return true;
        };
        engine.state.note_progress();
        self.output.replace(Some(output));
        false
    }

    fn wake(&self) {
        self.waiter.engine.tasks.enqueue(self.key, VecDeque::push_front);
    }

    fn abandon(&self) {
        if let Some(_future) = self.future.take() {
            self.waiter.engine.tasks.remove(self.key);
        }
    }
}

/// A handle to an operation in flight. Dropping it lets the operation finish unobserved.
pub struct Task<T>(Rc<Shared<T>>);

impl<T: 'static> Task<T> {
    pub(crate) fn spawn(
        waiter: &Waiter,
        what: &'static str,
        future: impl Future<Output = T> + 'static,
    ) -> Self {
        let shared = waiter.engine.tasks.add(|key| Shared {
            future: RefCell::new(Some(Box::pin(future))),
            output: RefCell::new(None),
            waiter: waiter.clone(),
            what,
            key,
        });
        shared.advance();
        Self(shared)
    }
}

impl<T> Task<T> {
    /// For use inside a poll: advances this operation alone, and takes its output once.
    pub fn try_take(&self) -> Option<T> {
        self.0.advance();
        self.0.output.take()
    }

    /// For use inside a poll: advances this operation alone, and says whether it has finished.
    pub(crate) fn is_finished(&self) -> bool {
        !self.0.advance()
    }

    /// Advances everything in flight once, and says whether this operation has finished.
    pub fn test(&self) -> Result<bool> {
        Ok(self.0.waiter.poll(self.0.what, || self.is_finished().then_some(()))?.is_some())
    }

    /// The loop in which to wait for it, and its name in reports.
    pub(super) fn home(&self) -> (&Waiter, &'static str) {
        (&self.0.waiter, self.0.what)
    }

    /// Waits for the operation's output, which must not have been taken.
    pub fn wait(&self) -> Result<T> {
        self.0.waiter.wait(self.0.what, Interruptible::Yes, || self.try_take())
    }
}

impl<T> std::fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Task").field(&self.0.what).finish()
    }
}
