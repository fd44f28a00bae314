//! The element types that NumPy and Rust share.

use num_complex::Complex;

use crate::Scalar;
use crate::scalar::{Class, StoredType};

/// An integer of 8 to 64 bits, `f32`, `f64`, or a [`Complex`] of either. Unlike a [`Scalar`], it
/// can be cast from bytes.
pub trait Element: Scalar + bytemuck::Pod {}

macro_rules! elements {
    ($($type:ty),*) => {$(impl Element for $type {})*};
}
elements!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, Complex<f32>, Complex<f64>);

/// NumPy's letter for each class of numbers.
const LETTERS: [(&str, Class); 5] = [
    ("b", Class::Bool),
    ("i", Class::Signed),
    ("u", Class::Unsigned),
    ("f", Class::Float),
    ("c", Class::Complex),
];
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// NumPy's name of the type, such as `<f8`.
pub(super) fn dtype<T: Scalar>() -> String {
    let StoredType { class, size, .. } = T::STORED_TYPE;
    let (letter, _) = LETTERS.iter().find(|(_, of)| *of == class).expect("each has a letter");
    format!("{}{letter}{size}", if size == 1 { '|' } else { NATIVE })
}

/// The type that NumPy calls `dtype`, or else what its elements are.
pub(super) fn stored_type(dtype: &str) -> Result<StoredType, &'static str> {
    let code = dtype.trim_start_matches(['<', '>', '|', '=']);
    let (letter, size) = code.split_at_checked(1).unwrap_or_default();
    let order = dtype.chars().next().filter(|&order| "<>".contains(order)).unwrap_or(NATIVE);
    let class = LETTERS.iter().find(|(of, _)| *of == letter).map(|&(_, class)| class);
    let known = class.zip(size.parse().ok());
    match known.and_then(|(class, size)| StoredType::new(class, size, order == '>')) {
        // The header does not say which machine's `long double` this is. NumPy assumes its own.
        Some(stored) if stored.part_size() < 16 || cfg!(target_arch = "x86_64") => Ok(stored),
        _ => Err(match letter {
            "[" | "{" => "structured records, which have named fields",
            "O" => "pickled Python objects",
            "S" | "U" | "T" => "text",
            "M" => "dates",
            "m" => "time spans",
            "V" => "raw bytes",
            _ => "elements of an unknown type",
        }),
    }
}

/// Copies an array of `shape` whose first axis is the fastest to one whose last is.
pub(super) fn from_fortran_order<T: Copy>(shape: &[usize], from: &[T], to: &mut [T]) {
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
