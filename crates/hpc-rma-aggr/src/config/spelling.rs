//! Lets a value in a text format be spelled as in an environment variable.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

use super::{COUNTS, SWITCHES};

const SIZE: &str = "a size, such as 16M, 16 MiB or 16777216";

pub(super) fn number<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    Spelling { expected: "a whole number", parse: |text: &str| text.parse().ok() }.read(from)
}

pub(super) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    Spelling { expected: SIZE, parse: hpc_comm::internal::settings::size }.read(from)
}

pub(super) fn switch<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Spelling { expected: SWITCHES, parse: hpc_comm::internal::settings::switch }.read(from)
}

pub(super) fn optional_size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    Spelling { expected: SIZE, parse: or_unset(hpc_comm::internal::settings::size) }.read(from)
}

pub(super) fn optional_count<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<usize>, D::Error> {
    Spelling { expected: COUNTS, parse: or_unset(|text| text.parse().ok()) }.read(from)
}

fn or_unset<T>(parse: fn(&str) -> Option<T>) -> impl Fn(&str) -> Option<Option<T>> {
    move |text| if text.is_empty() { Some(None) } else { parse(text).map(Some) }
}

/// Gives `parse` any scalar as trimmed text in lower case. A null is empty.
struct Spelling<F> {
    expected: &'static str,
    parse: F,
}

impl<'de, T: Deserialize<'de>, F: Fn(&str) -> Option<T>> Spelling<F> {
    fn read<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        // A binary format may be unable to say what it holds.
        if from.is_human_readable() { from.deserialize_any(self) } else { T::deserialize(from) }
    }

    fn of<E: Error>(self, text: impl ToString, found: Unexpected<'_>) -> Result<T, E> {
        let text = text.to_string().trim().to_lowercase();
        (self.parse)(&text).ok_or_else(|| E::invalid_value(found, &self.expected))
    }
}

impl<'de, T: Deserialize<'de>, F: Fn(&str) -> Option<T>> Visitor<'de> for Spelling<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<T, E> {
        self.of(value, Unexpected::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<T, E> {
        self.of(value, Unexpected::Signed(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<T, E> {
        self.of(value, Unexpected::Unsigned(value))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<T, E> {
        self.of(value, Unexpected::Float(value))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<T, E> {
        self.of(value, Unexpected::Str(value))
    }

    fn visit_unit<E: Error>(self) -> Result<T, E> {
        self.of("", Unexpected::Unit)
    }

    fn visit_none<E: Error>(self) -> Result<T, E> {
        self.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        from.deserialize_any(self)
    }
}
