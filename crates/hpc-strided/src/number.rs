//! The element types that can be accumulated, and the ways to do it.

use std::any::TypeId;

use bytemuck::Pod;
use hpc_comm::internal::native::{Element, NativeType};
use num_complex::Complex;

/// How an accumulate combines a new value with the target's.
///
/// Integers wrap. For complex numbers, `Min` and `Max` treat the two parts separately. Which of two
/// values they keep is unspecified if one is NaN, or if both are zeros.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// Adds it.
    Sum,
    /// Keeps the smaller.
    Min,
    /// Keeps the larger.
    Max,
    /// Keeps the new one.
    Replace,
}

/// An element that can be accumulated: an integer of up to 64 bits, `f32`, `f64`, or a
/// [`Complex`] of those two.
pub trait Number: Pod + PartialEq + sealed::Number {}

/// An element that can be compared and swapped.
pub trait Integer: Number {}

mod sealed {
    pub trait Number {
        #[doc(hidden)]
        const KIND: super::NativeType;
        #[doc(hidden)]
        const UNSCALED: Self;
    }
}

macro_rules! numbers {
    ($one:expr; $($type:ty),*) => {$(
        impl Number for $type {}
        impl sealed::Number for $type {
            const KIND: NativeType = <$type as Element>::NATIVE.unwrap();
            const UNSCALED: Self = $one;
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {
        numbers!(1; $($type),*);
        $(impl Integer for $type {})*

        /// What MPI calls `T`, if that is an integer.
        pub(crate) fn native_integer<T: 'static>() -> Option<NativeType> {
            let integers = [$((TypeId::of::<$type>(), <$type as sealed::Number>::KIND)),*];
            integers.iter().find(|(id, _)| *id == TypeId::of::<T>()).map(|&(_, kind)| kind)
        }
    };
}

integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
numbers!(1.0; f32, f64);
numbers!(Complex::new(1.0, 0.0); Complex<f32>, Complex<f64>);

/// An atomic change of each element to `op(old, scale * new)`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Update {
    pub kind: NativeType,
    pub op: Op,
    /// The bytes of a factor other than one.
    pub scale: Option<[u8; 16]>,
}

impl Update {
    #[inline]
    pub fn new<T: Number>(op: Op) -> Self {
        Self { kind: T::KIND, op, scale: None }
    }

    #[inline]
    pub fn scaled_sum<T: Number>(scale: T) -> Self {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&scale));
        Self { kind: T::KIND, op: Op::Sum, scale: (scale != T::UNSCALED).then_some(bytes) }
    }

    /// The multiplication by the scale alone, which the origin does while it packs the operand.
    pub fn scaling(&self) -> Option<Self> {
        self.scale.map(|_| Self { op: Op::Replace, ..*self })
    }
}
