//! A seeded simulator: every rank is a coroutine, and one runs at a time.

pub(crate) mod builder;
pub(crate) mod cost_model;
mod rank;
mod rma;
mod scheduler;
mod stack;
mod timing;
mod window;
mod wire;
mod world;
