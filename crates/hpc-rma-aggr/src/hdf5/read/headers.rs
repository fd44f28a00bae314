//! Looks into version 2 object headers on their way to `hdf5-pure`, to close two of its gaps.
//!
//! - It refuses layout messages of version 5, which HDF5 2.0 writes for filtered datasets in its
//!   latest format. They have the fields of version 4, and only say that the index of chunks stores
//!   their sizes in 8 bytes. The index says that too, so the message is handed on as version 4.
//! - It gives no values for attributes of `f16` or of complex numbers, which a snapshot may hold.

use std::ops::Range;

use crate::hdf5::lookup3;

// The types of messages.
const LINK_INFO: u8 = 0x02;
const LAYOUT: u8 = 0x08;
const ATTRIBUTE: u8 = 0x0c;

// The flags of a header.
const TRACKS_ORDER: u8 = 0x04;
const HAS_LIMITS: u8 = 0x10;
const HAS_TIMES: u8 = 0x20;

/// The header that the parser has read last, if it has read no other metadata since.
#[derive(Default)]
pub(super) struct LastHeader {
    flags: u8,
    is_of_group_or_dataset: bool,
    attributes: Vec<Vec<u8>>,
}

impl LastHeader {
    /// Takes note of any `block` of metadata, and may rewrite it.
    pub fn observe(&mut self, block: &mut [u8]) {
        let start = match *block {
            [b'O', b'H', b'D', b'R', 2, flags, ..] => {
                *self = Self { flags, ..Self::default() };
                let optional = |flag, len| if flags & flag == 0 { 0 } else { len };
                6 + optional(HAS_TIMES, 16) + optional(HAS_LIMITS, 4) + (1 << (flags & 3))
            }
            [b'O', b'C', b'H', b'K', ..] => 4,
            _ => return *self = Self::default(),
        };
        let Some((block, checksum)) = block.split_last_chunk_mut() else { return };
        let mut next = start;
        while let Some((kind, body)) = self.message_at(block, next) {
            self.is_of_group_or_dataset |= matches!(kind, LINK_INFO | LAYOUT);
            if kind == ATTRIBUTE {
                self.attributes.push(block[body.clone()].to_vec());
            }
            let is_layout_5 = kind == LAYOUT && block[body.clone()].starts_with(&[5]);
            // A damaged block must stay damaged.
            if is_layout_5 && lookup3::hash(block).to_le_bytes() == *checksum {
                block[body.start] = 4;
                *checksum = lookup3::hash(block).to_le_bytes();
            } else if is_layout_5 {
                return;
            }
            next = body.end;
        }
    }

    fn message_at(&self, block: &[u8], start: usize) -> Option<(u8, Range<usize>)> {
        let &[kind, low, high] = block.get(start..)?.first_chunk()?;
        let start = start + if self.flags & TRACKS_ORDER == 0 { 4 } else { 6 };
        let end = start + usize::from(u16::from_le_bytes([low, high]));
        (end <= block.len()).then_some((kind, start..end))
    }

    /// The bytes of the attribute `name`, whose elements take `size` bytes each.
    pub fn attribute(&self, name: &str, size: usize) -> Option<Vec<u8>> {
        self.attributes.iter().filter(|_| self.is_of_group_or_dataset).find_map(|message| {
            // Version 3, with a datatype and a dataspace of its own.
            let (&[3, 0, lens @ .., _], mut rest) = message.split_first_chunk::<9>()? else {
                return None;
            };
            let mut fields = lens
                .as_chunks()
                .0
                .iter()
                .map(|&len| rest.split_off(..usize::from(u16::from_le_bytes(len))));
            let (own_name, _datatype, space) = (fields.next()??, fields.next()??, fields.next()??);
            let (&[2, axes, _, 0 | 1], lens) = space.split_first_chunk()? else { return None };
            let lens = lens.as_chunks().0.get(..axes.into())?.iter();
            let len = lens
                .fold(size, |bytes, &len| bytes.saturating_mul(u64::from_le_bytes(len) as usize));
            (own_name.strip_suffix(&[0])? == name.as_bytes() && rest.len() == len)
                .then(|| rest.to_vec())
        })
    }
}
