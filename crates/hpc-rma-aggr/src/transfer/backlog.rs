//! The writes that a background call has queued, kept within its budget.

use std::collections::VecDeque;

use hpc_comm::internal::progress;
use hpc_comm::{Comm, Error};

use super::worker::{Pending, Worker};

const WAIT: &str = "a background write";

pub(crate) struct Backlog {
    comm: Comm,
    worker: Worker,
    budget: usize,
    /// Oldest first, each with the bytes that it holds.
    queue: VecDeque<(Pending, usize)>,
    held: usize,
}

impl Backlog {
    /// What a queued write costs beside its bytes. It keeps tiny ones within the budget too.
    const OVERHEAD: usize = 1024;

    pub fn new(comm: &Comm, budget: u64) -> std::io::Result<Self> {
        let (worker, budget) = (Worker::new(comm, "hpc-background")?, budget.try_into());
        let budget = budget.unwrap_or(usize::MAX);
        Ok(Self { comm: comm.clone(), worker, budget, queue: VecDeque::new(), held: 0 })
    }

    /// Has the thread `write` a copy of `bytes`, once the budget has room for it. What can never
    /// fit, or finds no memory, is written at once.
    pub fn write(
        &mut self,
        bytes: &[u8],
        write: impl FnOnce(&[u8]) + Send + 'static,
    ) -> Result<(), Error> {
        let (cost, mut copy) = (bytes.len() + Self::OVERHEAD, Vec::new());
        if let Some(room) = self.budget.checked_sub(cost) {
            let comm = self.comm.clone();
            progress::wait(&comm, WAIT, || (self.retire() <= room).then_some(()))?;
            if copy.try_reserve_exact(bytes.len()).is_ok() {
                copy.extend_from_slice(bytes);
                self.held += cost;
                self.queue.push_back((self.worker.submit(&comm, move || write(&copy)), cost));
                return Ok(());
            }
        }
        write(bytes);
        Ok(())
    }

    /// Queues work that holds no data.
    pub fn then(&mut self, work: impl FnOnce() + Send + 'static) {
        self.queue.push_back((self.worker.submit(&self.comm, work), 0));
    }

    /// Forgets the finished writes, and returns the bytes of the others.
    fn retire(&mut self) -> usize {
        while let Some((pending, cost)) = self.queue.front()
            && pending.poll(&self.comm)
        {
            self.held -= cost;
            self.queue.pop_front();
        }
        self.held
    }

    /// A poll: whether all queued work has ended.
    pub fn is_done(&mut self) -> bool {
        self.retire();
        self.queue.is_empty()
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        progress::wait(&self.comm.clone(), WAIT, || self.is_done().then_some(()))
    }
}
