//! A limit on waiting, toward which a suspension of the job does not count.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A wait looks at its deadline at least this often.
pub const STEP: Duration = Duration::from_millis(50);

/// The time that is left, and when that was worked out.
pub struct Deadline(Cell<(Duration, Instant)>);

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self(Cell::new((time, Instant::now())))
    }

    pub fn has_passed(&self) -> bool {
        let ((left, last), now) = (self.0.get(), Instant::now());
        // A longer gap means that this process did not run.
        let left = left.saturating_sub((now - last).min(2 * STEP));
        self.0.set((left, now));
        left.is_zero()
    }
}
