//! The type of the numbers in a file.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
}

/// A float of 16 bytes is the 80-bit `long double` of x86-64, with its padding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredType {
    pub class: Class,
    /// In bytes. For a complex number, that of both parts.
    pub size: usize,
    /// Whether the byte order is not this machine's.
    pub is_swapped: bool,
}

impl StoredType {
    pub const fn native(class: Class, size: usize) -> Self {
        Self { class, size, is_swapped: false }
    }

    /// `None` if no such number can be read.
    pub fn new(class: Class, size: usize, is_big_endian: bool) -> Option<Self> {
        let sizes: &[usize] = match class {
            Class::Bool => &[1],
            Class::Signed | Class::Unsigned => &[1, 2, 4, 8],
            Class::Float => &[2, 4, 8, 16],
            Class::Complex => &[8, 16, 32],
        };
        let is_swapped = size > 1 && is_big_endian != cfg!(target_endian = "big");
        sizes.contains(&size).then_some(Self { class, size, is_swapped })
    }

    /// The size of a real number, or of one part of a complex one.
    pub fn part_size(self) -> usize {
        if self.class == Class::Complex { self.size / 2 } else { self.size }
    }

    /// The bytes in an array of `shape`, up to `u64::MAX`.
    pub fn bytes_in(self, shape: &[usize]) -> u64 {
        shape.iter().fold(self.size as u64, |bytes, &len| bytes.saturating_mul(len as u64))
    }
}

/// The bits in the exponent of IEEE 754's binary float of `size` bytes, if Rust has that float.
pub(crate) fn exponent_bits(size: usize) -> Option<u8> {
    match size {
        2 => Some(5),
        4 => Some(8),
        8 => Some(11),
        _ => None,
    }
}

/// Rust's name for it.
impl fmt::Display for StoredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = if self.part_size() == 16 { 80 } else { 8 * self.part_size() };
        match self.class {
            Class::Bool => write!(f, "bool"),
            Class::Signed => write!(f, "i{bits}"),
            Class::Unsigned => write!(f, "u{bits}"),
            Class::Float => write!(f, "f{bits}"),
            Class::Complex => write!(f, "Complex<f{bits}>"),
        }
    }
}
