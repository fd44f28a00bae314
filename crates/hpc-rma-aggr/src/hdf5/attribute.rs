//! The values of attributes, and the Rust types that they come from and go to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::element::{Element, bytes_of};
use crate::scalar::{Destination, Scalar, StoredType, sealed::Scalar as _};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attribute {
    Numbers {
        stored: StoredType,
        shape: Vec<usize>,
        bytes: Vec<u8>,
    },
    /// UTF-8 of variable length, which h5py gives as `str`. The shape has no axis or one.
    Texts {
        shape: Vec<usize>,
        texts: Vec<String>,
    },
    /// ASCII of fixed length, which is what VTK asks for.
    Ascii(String),
}

impl Attribute {
    pub(super) fn of<T: Element>(shape: &[usize], elements: &[T]) -> Self {
        Self::Numbers {
            stored: T::Number::STORED_TYPE,
            shape: [shape, &T::element_axes()].concat(),
            bytes: bytes_of(elements).to_vec(),
        }
    }

    /// An error is the rest of a sentence that starts with the attribute.
    fn elements<T: Element>(&self) -> Result<Vec<T>, String> {
        let Self::Numbers { stored, bytes, .. } = self else {
            return Err("holds text, but numbers were asked for".to_owned());
        };
        let (count, axes) = (bytes.len() / stored.size, T::element_axes());
        let per_element: usize = axes.iter().product();
        if !count.is_multiple_of(per_element) {
            return Err(format!("holds {count} numbers, which make no arrays of shape {axes:?}"));
        }
        let mut elements = vec![T::zeroed(); count.checked_div(per_element).unwrap_or(0)];
        let numbers = T::as_numbers_mut(&mut elements);
        let mut destination = Destination::new(*stored, numbers).ok_or("does not fit in memory")?;
        destination.bytes().copy_from_slice(bytes);
        destination.finish().map(|()| elements)
    }

    fn texts(self) -> Result<Vec<String>, String> {
        match self {
            Self::Numbers { stored, .. } => Err(format!("holds {stored}, but text was asked for")),
            Self::Texts { texts, .. } => Ok(texts),
            Self::Ascii(text) => Ok(vec![text]),
        }
    }
}

/// Its first values.
impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn first<T: fmt::Debug>(values: &[T]) -> String {
            let shown = Vec::from_iter(values.iter().take(8).map(|value| format!("{value:?}")));
            shown.join(", ") + if values.len() > shown.len() { ", ..." } else { "" }
        }
        fn first_as<T: Scalar + fmt::Debug>(attribute: &Attribute) -> Option<String> {
            attribute.elements::<T>().ok().map(|values| first(&values))
        }
        match self {
            Self::Numbers { stored, shape, .. } => {
                let values = first_as::<i64>(self).or_else(|| first_as::<f64>(self));
                write!(f, "{} ({stored}, shape {shape:?})", values.as_deref().unwrap_or("numbers"))
            }
            Self::Texts { texts, .. } => write!(f, "{}", first(texts)),
            Self::Ascii(text) => write!(f, "{text:?}"),
        }
    }
}

/// What can be written as an attribute: an [`Element`], a text, or a slice or `Vec` of either.
pub trait IntoAttribute: sealed::IntoAttribute {}

/// What an attribute can be read as: an [`Element`], a `String`, or a `Vec` of either.
///
/// Numbers convert as [`Scalar`] says. They come in row-major order whatever the attribute's shape,
/// so an array of one number also reads as that number.
pub trait FromAttribute: sealed::FromAttribute {}

mod sealed {
    pub trait IntoAttribute {
        #[doc(hidden)]
        fn into_attribute(self) -> super::Attribute;
    }

    pub trait FromAttribute: Sized {
        #[doc(hidden)]
        fn from_attribute(attribute: super::Attribute) -> Result<Self, String>;
    }
}

macro_rules! into_attribute {
    ($([$($generics:tt)*] $type:ty, $value:ident => $attribute:expr;)*) => {$(
        impl<$($generics)*> IntoAttribute for $type {}
        impl<$($generics)*> sealed::IntoAttribute for $type {
            fn into_attribute(self) -> Attribute {
                let $value = self;
                $attribute
            }
        }
    )*};
}
into_attribute! {
    [T: Element] T, element => Attribute::of(&[], &[element]);
    [T: Element] &[T], all => Attribute::of(&[all.len()], all);
    [T: Element, const N: usize] &[T; N], all => Attribute::of(&[N], all);
    [T: Element] Vec<T>, all => Attribute::of(&[all.len()], &all);
    [T: Element] &Vec<T>, all => Attribute::of(&[all.len()], all);
    [] String, text => Attribute::Texts { shape: Vec::new(), texts: vec![text] };
    [] &String, text => text.clone().into_attribute();
    [] &str, text => text.to_owned().into_attribute();
    [] Vec<String>, texts => Attribute::Texts { shape: vec![texts.len()], texts };
    [] &[String], texts => texts.to_vec().into_attribute();
    [] &[&str], texts => Vec::from_iter(texts.iter().map(|&text| text.to_owned())).into_attribute();
    [const N: usize] [&str; N], texts => texts.as_slice().into_attribute();
}

macro_rules! from_attribute {
    ($([$($generics:tt)*] $type:ty, $attribute:ident => $value:expr;)*) => {$(
        impl<$($generics)*> FromAttribute for $type {}
        impl<$($generics)*> sealed::FromAttribute for $type {
            fn from_attribute($attribute: Attribute) -> Result<Self, String> {
                $value
            }
        }
    )*};
}
from_attribute! {
    [T: Element] T, attribute => attribute.elements().and_then(only);
    [T: Element] Vec<T>, attribute => attribute.elements();
    [] String, attribute => attribute.texts().and_then(only);
    [] Vec<String>, attribute => attribute.texts();
}

fn only<T>(values: Vec<T>) -> Result<T, String> {
    let several = |all: Vec<T>| format!("holds {} values, but one was asked for", all.len());
    <[T; 1]>::try_from(values).map(|[value]| value).map_err(several)
}
