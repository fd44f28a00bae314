//! The numbers that files hold, and how one kind becomes another.

mod conversion;
mod stored;
mod value;

use half::f16;
use num_complex::Complex;

pub(crate) use self::conversion::Destination;
pub(crate) use self::stored::{Class, StoredType, exponent_bits};
use self::value::Value;

/// A type of number in a file: `bool`, an integer of 8 to 64 bits, [`f16`](struct@f16), `f32`,
/// `f64`, or a [`Complex`] of the last two.
///
/// A file's numbers can be read as any of these types that holds each of their values exactly. So
/// `f32` always reads as `f64`, and `i64` reads as `u32` if all its values fit. Otherwise the error
/// names the first value that would change.
pub trait Scalar: sealed::Scalar {}

pub(crate) mod sealed {
    pub trait Scalar: bytemuck::NoUninit + bytemuck::Zeroable {
        #[doc(hidden)]
        const STORED_TYPE: super::StoredType;

        /// `None` unless this type holds `value` exactly.
        #[doc(hidden)]
        fn from_stored_value(value: super::Value) -> Option<Self>;

        /// `None` if not all bytes make a value of this type.
        #[doc(hidden)]
        fn as_stored_bytes(numbers: &mut [Self]) -> Option<&mut [u8]>;
    }
}

macro_rules! scalars {
    ($($class:ident: $($type:ty),* => $from_value:expr;)*) => {$($(
        impl Scalar for $type {}
        impl sealed::Scalar for $type {
            const STORED_TYPE: StoredType = StoredType::native(Class::$class, size_of::<Self>());

            #[inline]
            fn from_stored_value(value: Value) -> Option<Self> {
                $from_value(value)
            }

            fn as_stored_bytes(numbers: &mut [Self]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(numbers))
            }
        }
    )*)*};
}
scalars! {
    Signed: i8, i16, i32, i64, isize => Value::to_integer;
    Unsigned: u8, u16, u32, u64, usize => Value::to_integer;
    Float: f16 => |value: Value| value.to_real(f16::from_f64);
    Float: f32 => |value: Value| value.to_real(|wide| wide as f32);
    Float: f64 => |value: Value| value.to_real(|wide| wide);
    Complex: Complex<f32> => |value: Value| value.to_complex(|wide| wide as f32);
    Complex: Complex<f64> => |value: Value| value.to_complex(|wide| wide);
}

impl Scalar for bool {}
impl sealed::Scalar for bool {
    const STORED_TYPE: StoredType = StoredType::native(Class::Bool, 1);

    #[inline]
    fn from_stored_value(value: Value) -> Option<Self> {
        value.to_integer::<u8>().filter(|&bit| bit <= 1).map(|bit| bit == 1)
    }

    fn as_stored_bytes(_: &mut [Self]) -> Option<&mut [u8]> {
        None
    }
}
