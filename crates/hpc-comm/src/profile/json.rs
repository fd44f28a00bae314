//! Serde values as JSON.

use std::io::{self, Write};

use serde::Serialize;

/// The serializer writes to a slice, so `scratch` grows until the value fits.
pub(super) fn write(
    file: &mut dyn Write,
    value: &impl Serialize,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    loop {
        match serde_json_core::to_slice(value, scratch) {
            Ok(len) => return file.write_all(&scratch[..len]),
            Err(serde_json_core::ser::Error::BufferFull) => {
                scratch.resize(4 * scratch.len() + 4096, 0)
            }
            Err(error) => return Err(io::Error::other(error.to_string())),
        }
    }
}
