//! Operations that go on while their rank waits for something else.
//!
//! A *task* is a future that the rank's waits poll in turn. One that knows what must happen before it
//! can go on *parks*, and costs nothing until that event wakes it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};

use slab::Slab;

use super::{Effort, EndJobOnPanic, Interruptible};
use crate::error::Result;
use crate::net::endpoint::Endpoint;

#[inline]
pub(crate) fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// A future that is ready once `poll` returns a value.
pub fn until<R>(mut poll: impl FnMut() -> Option<R>) -> impl Future<Output = R> {
    std::future::poll_fn(move |_| poll().map_or(Poll::Pending, Poll::Ready))
}

/// A task, whatever its output.
trait AnyTask {
    /// Polls the task. Returns whether it is still unfinished.
    fn advance(&self) -> bool;
    fn wake(&self);
    fn abandon(&self);
}

struct Shared<T> {
    future: RefCell<Option<Pin<Box<dyn Future<Output = T>>>>>,
    output: RefCell<Option<T>>,
    endpoint: Rc<Endpoint>,
    what: &'static str,
    /// The task's key in [`Tasks::unfinished`].
    key: usize,
}

impl<T> AnyTask for Shared<T> {
    fn advance(&self) -> bool {
        // A future that panicked is not put back, so it is never polled again.
        let Some(mut future) = self.future.take() else { return false };
        let (runtime, tasks) = (&self.endpoint.runtime, &self.endpoint.runtime.tasks);
        tasks.polls.update(|polls| polls + 1);
        let outer = tasks.running.replace(Some(Running { key: self.key, has_parked: false }));
        let output = EndJobOnPanic::guard(&self.endpoint, self.what, || poll_once(future.as_mut()));
        let has_parked = tasks.running.replace(outer).is_some_and(|running| running.has_parked);
        if output.is_none() {
            self.future.replace(Some(future));
            if !has_parked {
                tasks.enqueue(self.key, VecDeque::push_back);
            }
            return true;
        }
        tasks.remove(self.key);
        runtime.note_progress();
        self.output.replace(output);
        false
    }

    fn wake(&self) {
        self.endpoint.runtime.tasks.enqueue(self.key, VecDeque::push_front);
    }

    fn abandon(&self) {
        if let Some(_future) = self.future.take() {
            self.endpoint.runtime.tasks.remove(self.key);
        }
    }
}

/// Has a parked task polled again.
pub(crate) struct Wakeup(Weak<dyn AnyTask>);

impl Wakeup {
    pub fn wake(self) {
        self.0.upgrade().inspect(|task| task.wake());
    }
}

struct Entry {
    /// `None` if the task has ended while its key was in the queue.
    task: Option<Rc<dyn AnyTask>>,
    is_queued: bool,
}

#[derive(Clone, Copy)]
struct Running {
    key: usize,
    has_parked: bool,
}

/// The tasks of one rank.
#[derive(Default)]
pub(crate) struct Tasks {
    unfinished: RefCell<Slab<Entry>>,
    /// The keys of those that are not parked, in the order of their next polls.
    queue: RefCell<VecDeque<usize>>,
    running: Cell<Option<Running>>,
    /// How many polls all tasks have had.
    pub polls: Cell<u64>,
}

impl Tasks {
    pub fn is_running(&self) -> bool {
        self.running.get().is_some()
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.unfinished.borrow().len()
    }

    /// Parks the task that is being polled. `None` in a blocking call, which is no task.
    pub fn park(&self) -> Option<Wakeup> {
        let key = self.running.get()?.key;
        self.running.set(Some(Running { key, has_parked: true }));
        self.unfinished.borrow()[key].task.as_ref().map(|task| Wakeup(Rc::downgrade(task)))
    }

    fn enqueue(&self, key: usize, push: fn(&mut VecDeque<usize>, usize)) {
        if let Some(entry) = self.unfinished.borrow_mut().get_mut(key)
            && !std::mem::replace(&mut entry.is_queued, true)
        {
            push(&mut self.queue.borrow_mut(), key);
        }
    }

    /// The caller holds the task too, so this runs no destructor.
    fn remove(&self, key: usize) {
        let mut unfinished = self.unfinished.borrow_mut();
        match unfinished[key].is_queued {
            true => unfinished[key].task = None,
            false => drop(unfinished.remove(key)),
        }
    }

    /// Polls the tasks whose turn it is. Those that finish do not count against `effort`.
    #[inline]
    pub(super) fn advance(&self, effort: Effort) {
        let mut polls_left = effort.of(self.queue.borrow().len());
        while polls_left > 0 && !self.is_running() {
            let Some(key) = self.queue.borrow_mut().pop_front() else { return };
            let mut unfinished = self.unfinished.borrow_mut();
            unfinished[key].is_queued = false;
            let Some(task) = unfinished[key].task.clone() else {
                unfinished.remove(key);
                continue;
            };
            drop(unfinished);
            polls_left -= usize::from(task.advance());
        }
    }

    pub(super) fn clear(&self) {
        let tasks = Vec::from_iter(self.unfinished.borrow().iter().flat_map(|e| e.1.task.clone()));
        tasks.iter().for_each(|task| task.abandon());
        // What is left has panicked.
        drop((self.queue.take(), self.unfinished.take()));
    }
}

/// A handle to an operation in flight. Dropping it lets the operation finish unobserved.
pub struct Task<T>(Rc<Shared<T>>);

impl<T: 'static> Task<T> {
    pub(crate) fn spawn(
        endpoint: &Rc<Endpoint>,
        what: &'static str,
        future: impl Future<Output = T> + 'static,
    ) -> Self {
        let unfinished = &endpoint.runtime.tasks.unfinished;
        let shared = Rc::new(Shared {
            future: RefCell::new(Some(Box::pin(future))),
            output: RefCell::new(None),
            endpoint: Rc::clone(endpoint),
            what,
            key: unfinished.borrow().vacant_key(),
        });
        let task = Some(Rc::clone(&shared) as Rc<dyn AnyTask>);
        unfinished.borrow_mut().insert(Entry { task, is_queued: false });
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

    /// Advances everything in flight once, and says whether this operation has finished.
    pub fn test(&self) -> Result<bool> {
        let finished = || (!self.0.advance()).then_some(());
        Ok(self.0.endpoint.poll(self.0.what, finished)?.is_some())
    }

    /// Waits for the operation's output, which must not have been taken.
    pub fn wait(&self) -> Result<T> {
        self.0.endpoint.wait(self.0.what, Interruptible::Yes, || self.try_take())
    }

    /// Stops the operation where it stands. It must have nothing in the transport's hands.
    pub(crate) fn cancel(&self) {
        self.0.abandon();
    }
}

impl<T> std::fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Task").field(&self.0.what).finish()
    }
}
