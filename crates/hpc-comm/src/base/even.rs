//! A length that is cut into parts evenly. The first parts take one more.

/// Where a part starts. The one after the last starts at `len`.
#[inline]
pub fn even_start(len: usize, parts: usize, part: usize) -> usize {
    len / parts * part + part.min(len % parts)
}

/// The part that holds `index`, which must be below `len`.
#[inline]
pub fn even_part_of(len: usize, parts: usize, index: usize) -> usize {
    let (short, long_parts) = (len / parts, len % parts);
    match index < long_parts * short + long_parts {
        true => index / (short + 1),
        false => (index - long_parts) / short,
    }
}
