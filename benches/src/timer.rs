//! Times the iterations of one sample on one rank.

use std::time::{Duration, Instant};

use hpc_comm::{BoxError, Comm};

/// Every rank must call one of its methods, once. A rank with nothing to do passes an empty step.
pub struct Timer<'a> {
    pub(crate) comm: &'a Comm,
    pub(crate) iterations: u64,
    pub(crate) elapsed: Duration,
}

impl Timer<'_> {
    /// Times `step`, repeated back to back after a barrier.
    pub fn repeat(
        &mut self,
        mut step: impl FnMut() -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        self.comm.barrier()?;
        let start = Instant::now();
        (0..self.iterations).try_for_each(|_| step())?;
        self.elapsed += start.elapsed();
        Ok(())
    }

    /// For a `step` that returns its own time.
    pub fn add_up(
        &mut self,
        mut step: impl FnMut() -> Result<Duration, BoxError>,
    ) -> Result<(), BoxError> {
        (0..self.iterations).try_for_each(|_| step().map(|time| self.elapsed += time))
    }

    /// Times `step` alone, each time after `reset` and a barrier. For steps of 10 µs and more.
    pub fn repeat_after<S: ?Sized>(
        &mut self,
        state: &mut S,
        mut reset: impl FnMut(&mut S) -> Result<(), BoxError>,
        mut step: impl FnMut(&mut S) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        for _ in 0..self.iterations {
            reset(state)?;
            self.comm.barrier()?;
            let start = Instant::now();
            step(state)?;
            self.elapsed += start.elapsed();
        }
        Ok(())
    }
}
