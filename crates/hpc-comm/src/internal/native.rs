//! What MPI does itself between nodes: its reductions and its one-sided calls.

use num_complex::Complex;

use crate::kernels::arithmetic::Arithmetic;
pub use crate::transport::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};
pub use crate::transport::window::NativeWindow;

/// A number, with the name that MPI has for its type.
pub trait Element: Arithmetic {
    /// `None` for the integers of 128 bits, which MPI lacks.
    const NATIVE: Option<NativeType>;
}

macro_rules! elements {
    ($($type:ty => $native:expr),*) => {$(
        impl Element for $type {
            const NATIVE: Option<NativeType> = $native;
        }
    )*};
}

const _: () = {
    use NativeType::*;
    elements!(u8 => Some(U8), u16 => Some(U16), u32 => Some(U32), u64 => Some(U64), u128 => None);
    elements!(i8 => Some(I8), i16 => Some(I16), i32 => Some(I32), i64 => Some(I64), i128 => None);
    elements!(usize => Some(if usize::BITS == 64 { U64 } else { U32 }), f32 => Some(F32));
    elements!(isize => Some(if isize::BITS == 64 { I64 } else { I32 }), f64 => Some(F64));
    elements!(Complex<f32> => Some(C32), Complex<f64> => Some(C64));
};
