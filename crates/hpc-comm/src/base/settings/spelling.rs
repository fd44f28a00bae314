//! The spellings that all variables accept.

use std::ffi::OsString;

use crate::base::error::{Error, Result};

/// Letter case and spaces around the `value` do not matter, and an empty one counts as unset.
pub fn parse_variable<T>(
    name: &'static str,
    value: Option<OsString>,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let value = value.unwrap_or_default().to_string_lossy().into_owned();
    match value.trim().to_lowercase().as_str() {
        "" => Ok(None),
        text => parse(text).map(Some).ok_or(Error::Setting { name, value, expected }),
    }
}

/// `auto` and `default` count as unset.
pub(super) fn variable<T>(
    name: &'static str,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let parse = |text: &str| match text {
        "auto" | "default" => Some(None),
        _ => parse(text).map(Some),
    };
    parse_variable(name, std::env::var_os(name), expected, parse).map(Option::flatten)
}

/// For [`parse_variable`]: on or off, in the usual words.
pub fn switch(text: &str) -> Option<bool> {
    match text {
        "on" | "1" | "true" | "yes" | "y" | "enable" | "enabled" => Some(true),
        "off" | "0" | "false" | "no" | "n" | "disable" | "disabled" | "none" => Some(false),
        _ => None,
    }
}

/// For [`parse_variable`]: a number of bytes, with or without a unit.
pub fn size(text: &str) -> Option<u64> {
    // `65.536` is no number of bytes, and may be meant as thousands.
    if text.contains('.') && !text.contains(['k', 'm', 'g', 't']) {
        return None;
    }
    // A bare letter is binary, as for `dd` and `lfs setstripe`: a decimal buffer fits no stripe.
    let binary = if text.ends_with(['k', 'm', 'g', 't']) { "ib" } else { "" };
    Some(format!("{text}{binary}").parse::<bytesize::ByteSize>().ok()?.0)
}

/// Slurm takes `-1`, `infinite` and `unlimited`.
pub(super) fn means_no_limit(text: &str) -> bool {
    let words = ["-1", "infinite", "unlimited", "inf", "infinity", "never"];
    words.contains(&text) || switch(text) == Some(false)
}
