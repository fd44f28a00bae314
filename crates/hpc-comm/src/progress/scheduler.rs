//! Operations that go on while their rank waits for something else.
//!
//! A *task* is a future that the rank's waits poll in turn. One that knows what must happen before it
//! can go on *parks*, and costs nothing until that event wakes it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use slab::Slab;

use crate::net::effort::Effort;

/// A task, whatever its output.
pub(super) trait AnyTask {
    /// Polls the task. Returns whether it is still unfinished.
    fn advance(&self) -> bool;
    fn wake(&self);
    fn abandon(&self);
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

    /// Adds the task that `make` builds around its key. It is not polled yet.
    pub(super) fn add<T: AnyTask + 'static>(&self, make: impl FnOnce(usize) -> T) -> Rc<T> {
        let mut unfinished = self.unfinished.borrow_mut();
        let task = Rc::new(make(unfinished.vacant_key()));
        unfinished.insert(Entry { task: Some(Rc::clone(&task) as _), is_queued: false });
        task
    }

    /// Runs one `poll` of a task. If that gives no output, the task is queued unless it has parked.
    pub(super) fn run<T>(&self, key: usize, poll: impl FnOnce() -> Option<T>) -> Option<T> {
        self.polls.update(|polls| polls + 1);
        let outer = self.running.replace(Some(Running { key, has_parked: false }));
        let output = poll();
        match self.running.replace(outer) {
            _ if output.is_some() => self.remove(key),
            Some(Running { has_parked: true, .. }) => {}
            _ => self.enqueue(key, VecDeque::push_back),
        }
        output
    }

    pub(super) fn enqueue(&self, key: usize, push: fn(&mut VecDeque<usize>, usize)) {
        if let Some(entry) = self.unfinished.borrow_mut().get_mut(key)
            && !std::mem::replace(&mut entry.is_queued, true)
        {
            push(&mut self.queue.borrow_mut(), key);
        }
    }

    /// The caller holds the task too, so this runs no destructor.
    pub(super) fn remove(&self, key: usize) {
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
