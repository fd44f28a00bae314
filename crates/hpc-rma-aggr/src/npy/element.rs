//! The element types that NumPy and Rust share.

use num_complex::Complex;

/// An integer of 8 to 64 bits, `f32`, `f64`, or a [`Complex`] of either.
pub trait Element: sealed::Sealed {}

mod sealed {
    pub trait Sealed: bytemuck::Pod {
        /// NumPy's letter for the kind of number.
        #[doc(hidden)]
        const KIND: char;
    }
}

macro_rules! elements {
    ($($kind:literal: $($type:ty),*;)*) => {$($(
        impl Element for $type {}
        impl sealed::Sealed for $type {
            const KIND: char = $kind;
        }
    )*)*};
}
elements! {
    'i': i8, i16, i32, i64;
    'u': u8, u16, u32, u64;
    'f': f32, f64;
    'c': Complex<f32>, Complex<f64>;
}

/// NumPy's name without the byte order, such as `f8`.
pub(super) fn code<T: Element>() -> String {
    format!("{}{}", T::KIND, size_of::<T>())
}

pub(super) fn swap_bytes<T: Element>(data: &mut [T]) {
    let number = if T::KIND == 'c' { size_of::<T>() / 2 } else { size_of::<T>() };
    bytemuck::cast_slice_mut::<T, u8>(data).chunks_exact_mut(number).for_each(<[u8]>::reverse);
}

/// Copies an array of `shape` whose first axis is the fastest to one whose last is.
pub(super) fn from_fortran_order<T: Element>(shape: &[usize], from: &[T], to: &mut [T]) {
    fn copy<T: Copy>(shape: &[usize], from: &[T], stride: usize, to: &mut [T]) {
        match shape {
            [len, rest @ ..] if !rest.is_empty() => {
                for (index, to) in to.chunks_exact_mut(to.len() / len).enumerate() {
                    copy(rest, &from[index * stride..], stride * len, to);
                }
            }
            _ => to.iter_mut().zip(from.iter().step_by(stride)).for_each(|(to, from)| *to = *from),
        }
    }
    if !to.is_empty() {
        copy(shape, from, 1, to);
    }
}
