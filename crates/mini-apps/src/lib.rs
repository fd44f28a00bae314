//! Three small programs, each in two halves.
//!
//! The *physics* works on one rank's data and knows nothing of the others. The `parallel` half makes
//! the calls between ranks. Each program has a twin in the benchmarks, which shares its physics and
//! has a parallel half on plain MPI.

pub mod cg;
pub mod fft;
pub mod md;
mod observer;

pub use observer::Observer;
