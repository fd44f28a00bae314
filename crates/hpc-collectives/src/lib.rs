#![doc = include_str!("../README.md")]

mod allgather;
mod broadcast;
mod bytes;
mod collectives;
mod equal;
mod error;
mod exact;
mod exchange;
mod factoring;
#[doc(hidden)]
pub mod internal;
mod irregular;
mod lanes;
mod number;
mod op;
mod ordering;
mod parts;
mod placed;
mod reduce;
mod request_reply;
mod scan;
mod sendrecv;
mod shield;
mod shm_group;
mod short;
mod sparse;
mod team;
mod transposed;
mod value;
mod widening;

pub use collectives::Collectives;
pub use error::Error;
pub use exact::{ExactSum, Float};
pub use hpc_comm;
pub use hpc_comm::bytemuck;
pub use num_complex;
pub use number::{Integer, Number, Real};
pub use op::{
    And, BitAnd, BitOr, BitXor, Located, Max, MaxLoc, Min, MinLoc, Op, Or, Product, Sum, Xor,
};
pub use ordering::balance::Cuts;
pub use ordering::curves::{hilbert_key, morton_key};
pub use parts::{Outgoing, Parts, SparseParts};
pub use serde;
pub use widening::Widen;

/// The labels of this crate's messages on the channel that all collectives share.
mod kinds {
    use hpc_comm::internal::channel::Kind;

    pub const PARTIAL_RESULT: Kind = 1;
    pub const BUNDLE: Kind = 2;
    pub const IRREGULAR: Kind = 3;
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
