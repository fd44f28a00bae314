//! How the news that one rank has failed in an epoch reaches the others.

use std::rc::Rc;

use super::shared::Shared;
use crate::base::buffer::{Buffer, decode};
use crate::net::inbox::kinds;
use crate::state::blame::Failure;

impl Shared {
    /// Has each wait of this rank take in the news, for as long as the window lives.
    pub fn listen_for_failures(self: &Rc<Self>) {
        let window = Rc::downgrade(self);
        self.channel.on_alarm(move |mut news: Buffer| {
            let Some(window) = window.upgrade() else { return };
            // News of a failure may outlive its epoch.
            if window.epoch.get() == Some(news.pop()) {
                window.spread_failure(decode(&news));
            }
        });
    }

    /// Records the first failure that this rank hears of, and passes it on along a hypercube's edges.
    pub fn spread_failure(&self, failure: Failure) {
        let Some(epoch) = self.epoch.get().filter(|_| self.failure.borrow().is_none()) else {
            return;
        };
        let mut news = Buffer::encoded(&failure);
        news.push(epoch);
        let error = failure.clone().into_error(&self.comm);
        self.comm.state().interruptions.borrow_mut().push((self.name(), error.clone()));
        self.failure.replace(Some((failure, error)));
        let neighbours = (0..usize::BITS).map(|bit| self.comm.rank() ^ (1 << bit));
        for neighbour in neighbours.filter(|&neighbour| neighbour < self.comm.size()) {
            self.channel.send(neighbour, kinds::ALARM, news.clone());
        }
    }

    /// Takes this rank out of the epoch: a failure in it no longer ends the rank's waits.
    pub fn stop_listening(&self) {
        self.epoch.set(None);
        self.serving.take();
        if self.failure.take().is_some() {
            let state = self.comm.state();
            state.interruptions.borrow_mut().retain(|(name, _)| *name != self.name());
            state.failed_epochs.update(|count| count + 1);
        }
    }

    /// Tells the window from all others of this rank.
    fn name(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
