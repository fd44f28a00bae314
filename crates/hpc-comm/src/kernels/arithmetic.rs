//! Sums and products of single numbers, as reductions and accumulates compute them.

use bytemuck::Pod;
use num_complex::Complex;

/// A primitive integer, `f32`, `f64`, or a complex number of those two. Integers wrap around.
///
/// Never make it a supertrait of a public trait: its methods would clash with those of users' traits.
pub trait Arithmetic: Pod {
    /// The sum.
    fn plus(self, other: Self) -> Self;
    /// The product.
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($plus:path, $times:path: $($type:ty),*) => {$(
        impl Arithmetic for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}
arithmetic!(Self::wrapping_add, Self::wrapping_mul: u8, u16, u32, u64, u128, usize);
arithmetic!(Self::wrapping_add, Self::wrapping_mul: i8, i16, i32, i64, i128, isize);
arithmetic!(std::ops::Add::add, std::ops::Mul::mul: f32, f64, Complex<f32>, Complex<f64>);
