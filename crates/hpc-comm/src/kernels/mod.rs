//! Layer 1: copies and arithmetic, with the instructions that suit this processor.

pub(crate) mod arithmetic;
pub(crate) mod copy;
pub(crate) mod simd;
