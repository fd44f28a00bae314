//! Tasks that go on in the order in which they started, so that only the first needs polls.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::scheduler::{Tasks, Wakeup};

#[derive(Default)]
pub(crate) struct TaskQueue {
    places: RefCell<BTreeMap<u64, Option<Wakeup>>>,
    joined: Cell<u64>,
    /// The number of the task that [`TaskQueue::wake_another`] has woken last.
    last_woken: Cell<u64>,
}

impl TaskQueue {
    pub fn join(self: &Rc<Self>) -> Place {
        let number = self.joined.get() + 1;
        self.joined.set(number);
        self.places.borrow_mut().insert(number, None);
        Place { queue: Rc::clone(self), number }
    }

    pub fn wake_first(&self) {
        let first = self.places.borrow_mut().values_mut().next().and_then(Option::take);
        first.into_iter().for_each(Wakeup::wake);
    }

    /// Wakes one task, a different one each time, for queues whose tasks may end in any order.
    pub fn wake_another(&self) {
        let after = self.last_woken.get() + 1..;
        let next = self.places.borrow().range(after).next().map_or(0, |(&number, _)| number);
        self.last_woken.set(next);
        self.wake(next);
    }

    /// Wakes the task whose [`Place::number`] this is.
    pub fn wake(&self, number: u64) {
        let wakeup = self.places.borrow_mut().get_mut(&number).and_then(Option::take);
        wakeup.into_iter().for_each(Wakeup::wake);
    }
}

/// One task's place in a [`TaskQueue`]. Dropping it wakes the task that is first afterwards.
pub(crate) struct Place {
    queue: Rc<TaskQueue>,
    /// Counts from 1.
    pub number: u64,
}

impl Place {
    pub fn is_first(&self) -> bool {
        self.queue.places.borrow().keys().next() == Some(&self.number)
    }

    /// Parks the running task, which must be this place's, until [`TaskQueue::wake_first`] picks it.
    pub fn park(&self, tasks: &Tasks) {
        self.queue.places.borrow_mut().insert(self.number, tasks.park());
    }

    pub fn park_unless_first(&self, tasks: &Tasks) {
        if !self.is_first() {
            self.park(tasks);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.queue.places.borrow_mut().remove(&self.number);
        self.queue.wake_first();
    }
}
