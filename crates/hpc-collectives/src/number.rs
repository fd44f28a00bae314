//! The element types that the built-in operations take.

use std::ops::{BitAnd, BitOr, BitXor};

use bytemuck::Pod;
use hpc_comm::internal::native::Element;
use num_complex::Complex;

/// An integer of up to 128 bits, `f32`, `f64`, a [`Complex`] of those two, or a fixed-size array of
/// numbers. Operations apply to each element of an array.
pub trait Number: Pod + Composed {}

/// A [`Number`] that is not complex, and so has a minimum and a maximum.
pub trait Real: Number {}

/// An integer of up to 128 bits, or a fixed-size array of integers.
pub trait Integer: Real + Composed<Scalar: Bits> {}

pub trait Composed {
    /// The parts that add up independently.
    #[doc(hidden)]
    type Scalar: Scalar;
    /// The parts that multiply independently.
    #[doc(hidden)]
    type Factor: Element;
}

pub trait Scalar: Element + PartialEq {
    /// Whether `self` wins a minimum against `other`. A NaN wins against any number.
    fn is_below(self, other: Self) -> bool;
    /// The same for a maximum.
    fn is_above(self, other: Self) -> bool;
    fn has_bits(self) -> bool;
}

pub trait Bits:
    Scalar + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + From<bool>
{
}

macro_rules! scalar {
    ($type:ty) => {
        impl Number for $type {}
        impl Real for $type {}
        impl Composed for $type {
            type Scalar = Self;
            type Factor = Self;
        }
    };
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        scalar!($type);
        impl Integer for $type {}
        impl Bits for $type {}

        impl Scalar for $type {
            #[inline(always)]
            fn is_below(self, other: Self) -> bool {
                self < other
            }

            #[inline(always)]
            fn is_above(self, other: Self) -> bool {
                self > other
            }

            #[inline(always)]
            fn has_bits(self) -> bool {
                self != 0
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

macro_rules! floats {
    ($($type:ty),*) => {$(
        scalar!($type);

        impl Scalar for $type {
            #[inline(always)]
            fn is_below(self, other: Self) -> bool {
                !other.is_nan() & (self.is_nan() | self.total_cmp(&other).is_lt())
            }

            #[inline(always)]
            fn is_above(self, other: Self) -> bool {
                (-self).is_below(-other)
            }

            #[inline(always)]
            fn has_bits(self) -> bool {
                self.to_bits() != 0
            }
        }

        impl Number for Complex<$type> {}
        impl Composed for Complex<$type> {
            type Scalar = $type;
            type Factor = Self;
        }
    )*};
}

floats!(f32, f64);

impl<T: Number, const N: usize> Number for [T; N] {}
impl<T: Real, const N: usize> Real for [T; N] {}
impl<T: Integer, const N: usize> Integer for [T; N] {}
impl<T: Number, const N: usize> Composed for [T; N] {
    type Scalar = T::Scalar;
    type Factor = T::Factor;
}
