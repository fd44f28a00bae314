//! Computing on arrays of numbers.

pub use crate::kernels::simd::vectorized;
