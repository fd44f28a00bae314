//! The element types that the built-in operations take.

use bytemuck::Pod;
use hpc_comm::internal::native::NativeType;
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
    type Factor: Factor;
}

pub trait Factor: Pod {
    /// Only types of 32 and 64 bits go to MPI: Open MPI's vector code saturates narrower sums.
    const NATIVE: Option<NativeType>;

    fn times(self, other: Self) -> Self;
}

pub trait Scalar: Factor + PartialEq {
    fn plus(self, other: Self) -> Self;
    /// Whether `self` wins a minimum against `other`. A NaN wins against any number.
    fn is_below(self, other: Self) -> bool;
    /// The same for a maximum.
    fn is_above(self, other: Self) -> bool;
    fn has_bits(self) -> bool;
}

pub trait Bits:
    Scalar
    + std::ops::BitAnd<Output = Self>
    + std::ops::BitOr<Output = Self>
    + std::ops::BitXor<Output = Self>
    + From<bool>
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
    ($($type:ty: $native:expr),*) => {$(
        scalar!($type);
        impl Integer for $type {}
        impl Bits for $type {}

        impl Factor for $type {
            const NATIVE: Option<NativeType> = $native;

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }

        impl Scalar for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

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

integers!(
    u8: None, u16: None, u32: Some(NativeType::U32), u64: Some(NativeType::U64), u128: None,
    i8: None, i16: None, i32: Some(NativeType::I32), i64: Some(NativeType::I64), i128: None,
    usize: if usize::BITS == 64 { Some(NativeType::U64) } else { None },
    isize: if isize::BITS == 64 { Some(NativeType::I64) } else { None }
);

macro_rules! floats {
    ($($type:ty: $native:ident),*) => {$(
        scalar!($type);

        impl Factor for $type {
            const NATIVE: Option<NativeType> = Some(NativeType::$native);

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
        }

        impl Scalar for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }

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

        impl Factor for Complex<$type> {
            const NATIVE: Option<NativeType> = None;

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
        }
    )*};
}

floats!(f32: F32, f64: F64);

impl<T: Number, const N: usize> Number for [T; N] {}
impl<T: Real, const N: usize> Real for [T; N] {}
impl<T: Integer, const N: usize> Integer for [T; N] {}
impl<T: Number, const N: usize> Composed for [T; N] {
    type Scalar = T::Scalar;
    type Factor = T::Factor;
}
