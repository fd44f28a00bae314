//! Layer 4: the one loop in which a rank waits, the tasks that it advances, and its watchdog.

// It comes first, since its macro is used below.
#[macro_use]
pub(crate) mod waitable;

mod audit;
mod bulk;
pub(crate) mod engine;
mod polls;
pub(crate) mod queue;
pub(crate) mod request;
mod schedule;
pub(crate) mod scheduler;
mod stopwatch;
mod stuck;
mod survey;
pub(crate) mod task;
pub(crate) mod thread;
pub(crate) mod wait;
mod watchdog;
