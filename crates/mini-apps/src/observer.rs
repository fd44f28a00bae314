//! Tells a profile, or a benchmark's clock, when the physics runs.

use hpc_comm::{Comm, Region};

/// What the physics knows of the world outside. A `Comm` is one: it makes a region of each phase.
pub trait Observer {
    /// A phase of the physics starts.
    fn start_physics(&self, name: &str) -> Option<Region>;

    /// That phase has ended.
    fn end_physics(&self) {}

    /// A step has ended. One that `is_warm_up` is not typical.
    fn end_step(&self, _is_warm_up: bool) {}
}

impl Observer for Comm {
    fn start_physics(&self, name: &str) -> Option<Region> {
        Some(self.region(name))
    }
}

/// A phase of the physics, until it is dropped.
pub(crate) struct Physics<'a> {
    observer: &'a dyn Observer,
    _region: Option<Region>,
}

impl dyn Observer + '_ {
    pub(crate) fn physics(&self, name: &str) -> Physics<'_> {
        Physics { observer: self, _region: self.start_physics(name) }
    }
}

impl Drop for Physics<'_> {
    fn drop(&mut self) {
        self.observer.end_physics();
    }
}
