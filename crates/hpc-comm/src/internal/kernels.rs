//! Computing on arrays of numbers.

pub use crate::kernels::arithmetic::Arithmetic;
pub use crate::kernels::simd::vectorized;
