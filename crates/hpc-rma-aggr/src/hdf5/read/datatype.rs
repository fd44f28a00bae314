//! Which of HDF5's datatypes are numbers that can be read, and what the others are.

use std::fmt;

use hdf5_pure::{Datatype, DatatypeByteOrder, VariableLengthType};
use serde::{Deserialize, Serialize};

use crate::scalar::{Class, StoredType, exponent_bits};

/// What a dataset holds. An enumeration counts as its integer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dtype {
    /// h5py's enumeration of `FALSE` and `TRUE`.
    Bool,
    /// A signed integer of this many bytes.
    Signed(usize),
    /// An unsigned integer of this many bytes.
    Unsigned(usize),
    /// A float of this many bytes.
    Float(usize),
    /// A complex number of this many bytes, for both parts.
    Complex(usize),
    /// Text of fixed or variable length.
    Text,
    /// Something that cannot be read, in words.
    Other(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Numbers(StoredType),
    Text,
    Other(String),
}

impl Content {
    /// With the axes of the fixed arrays that `datatype` makes of it.
    pub fn of(mut datatype: &Datatype) -> (Self, Vec<usize>) {
        let mut axes = Vec::new();
        while let Datatype::Array { base_type, dimensions, .. } = datatype {
            axes.extend(dimensions.iter().map(|&len| len as usize));
            datatype = base_type;
        }
        let other = |what: &str| Self::Other(what.to_owned());
        let content = match (number(datatype), datatype) {
            (Some(stored), _) => Self::Numbers(stored),
            (
                _,
                Datatype::String { .. } | Datatype::VariableLength(VariableLengthType::String(..)),
            ) => {
                if axes.is_empty() {
                    Self::Text
                } else {
                    other("fixed arrays of text")
                }
            }
            (_, Datatype::FixedPoint(_)) => other("integers of an unusual size or precision"),
            (_, Datatype::FloatingPoint(_)) => other("floats of an unusual format"),
            (_, Datatype::Compound { members, .. }) => {
                let names = Vec::from_iter(members.iter().take(16).map(|member| &member.name));
                Self::Other(format!("a compound type with the members {names:?}"))
            }
            (_, Datatype::VariableLength(_)) => other("sequences of variable length"),
            (_, Datatype::Reference { .. }) => other("references"),
            (_, Datatype::Opaque { .. }) => other("opaque bytes"),
            (_, Datatype::BitField { .. }) => other("bit fields"),
            _ => other("an unusual datatype"),
        };
        (content, axes)
    }
}

fn number(datatype: &Datatype) -> Option<StoredType> {
    let size = datatype.type_size() as usize;
    let stored = |class, order| match order {
        DatatypeByteOrder::LittleEndian => StoredType::new(class, size, false),
        DatatypeByteOrder::BigEndian => StoredType::new(class, size, true),
        _ => None,
    };
    let complex = |part: StoredType| {
        let is_pair = part.class == Class::Float && part.size > 2 && 2 * part.size == size;
        is_pair.then_some(StoredType { class: Class::Complex, size, ..part })
    };
    match datatype {
        Datatype::FixedPoint(integer) => {
            let bits = integer.layout();
            let class = if bits.signed() { Class::Signed } else { Class::Unsigned };
            let is_plain = bits.bit_offset() == 0 && usize::from(bits.bit_precision()) == 8 * size;
            stored(class, integer.byte_order()).filter(|_| is_plain)
        }
        Datatype::FloatingPoint(float) => {
            // A float of 16 bytes is x86's, of 80 bits.
            let exponent = if size == 16 { 15 } else { u32::from(exponent_bits(size)?) };
            let precision = if size == 16 { 80 } else { 8 * size as u32 };
            let (bits, mantissa) = (float.layout(), precision - 1 - exponent);
            let fields: [(u32, u32); 8] = [
                (bits.bit_offset().into(), 0),
                (bits.bit_precision().into(), precision),
                (bits.sign_location().into(), precision - 1),
                (bits.exponent_location().into(), mantissa),
                (bits.exponent_size().into(), exponent),
                (bits.exponent_bias(), (1 << (exponent - 1)) - 1),
                (bits.mantissa_location().into(), 0),
                (bits.mantissa_size().into(), mantissa),
            ];
            let is_ieee = fields.iter().all(|(found, wanted)| found == wanted);
            stored(Class::Float, float.byte_order()).filter(|_| is_ieee)
        }
        Datatype::Enumeration { base_type, members, .. } => {
            let pairs = members.iter().map(|member| (member.name.as_str(), &member.value[..]));
            match pairs.eq([("FALSE", &[0][..]), ("TRUE", &[1])]) {
                true => StoredType::new(Class::Bool, size, false),
                false => number(base_type).filter(|base| base.size == size),
            }
        }
        Datatype::Complex(pair) => complex(number(&Datatype::FloatingPoint(pair.component()))?),
        Datatype::Compound { members, .. } => {
            let [re, im] = &members[..] else { return None };
            let names = [re, im].map(|member| member.name.to_lowercase());
            let is_complex =
                [["r", "i"], ["re", "im"], ["real", "imag"]].iter().any(|it| names == *it)
                    && (re.byte_offset, im.byte_offset) == (0, size as u64 / 2)
                    && re.datatype == im.datatype;
            complex(number(&re.datatype).filter(|_| is_complex)?)
        }
        _ => None,
    }
}

impl From<Content> for Dtype {
    fn from(content: Content) -> Self {
        match content {
            Content::Numbers(StoredType { class, size, .. }) => match class {
                Class::Bool => Self::Bool,
                Class::Signed => Self::Signed(size),
                Class::Unsigned => Self::Unsigned(size),
                Class::Float => Self::Float(size),
                Class::Complex => Self::Complex(size),
            },
            Content::Text => Self::Text,
            Content::Other(what) => Self::Other(what),
        }
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numbers(stored) => stored.fmt(f),
            Self::Text => f.write_str("text"),
            Self::Other(what) => f.write_str(what),
        }
    }
}
