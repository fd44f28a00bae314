//! A seeded simulator: every rank is a coroutine, and one runs at a time.

pub(crate) mod builder;
mod rank;
mod rma;
mod scheduler;
mod window;
mod wire;
mod world;
