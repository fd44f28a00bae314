//! The bytes of a file's metadata, after the HDF5 File Format Specification, version 3.0.
//!
//! It uses the structures of HDF5 1.8: a version 2 superblock, version 2 object headers that hold
//! their links and attributes themselves, and contiguous datasets. None needs a B-tree.

use std::collections::HashMap;

use super::tree::{Object, Objects, TEXT_REFERENCE_LEN};
use crate::hdf5::attribute::Attribute;
use crate::hdf5::{checksum, lookup3, name};
use crate::scalar::{Class, StoredType, exponent_bits};

pub(super) const SUPERBLOCK_LEN: usize = 48;
const UNDEFINED: [u8; 8] = [0xff; 8];
const UTF8: u8 = 1;
/// The metadata fills whole pages, so that a text of another length seldom needs a new plan. It is
/// also the least size of a collection of the global heap.
const PAGE: usize = 4096;
/// A reader goes through a whole collection to find one text.
const TEXTS_IN_A_COLLECTION: usize = 128;

/// The types of header messages.
#[derive(Clone, Copy)]
enum Message {
    Dataspace = 0x01,
    LinkInfo = 0x02,
    Datatype = 0x03,
    FillValue = 0x05,
    Link = 0x06,
    Layout = 0x08,
    GroupInfo = 0x0a,
    Attribute = 0x0c,
    AttributeInfo = 0x15,
}

/// Where a dataset's numbers are, and their checksum.
pub(super) struct Stored {
    pub offset: u64,
    pub len: u64,
    pub checksum: u32,
}

/// The superblock, and the rest of the metadata, which starts at byte `start` and ends the file.
/// `datasets` are in the order of `objects`.
pub(super) fn encode(objects: &Objects, datasets: &[Stored], start: u64) -> [Vec<u8>; 2] {
    // From the last object to the first, so that a group knows the addresses of its members.
    let attributes = objects.values().rev().flat_map(|object| object.attributes.values());
    let texts = attributes.flat_map(|attribute| match attribute {
        Attribute::Texts { texts, .. } => &texts[..],
        _ => &[],
    });
    let (mut bytes, references) = global_heap(&Vec::from_iter(texts), start);
    let (mut references, mut datasets) = (&references[..], datasets.iter().rev());
    let (mut members, mut address) = (HashMap::<&str, Vec<(&str, u64)>>::new(), 0);
    for (name, Object { dataset, attributes }) in objects.iter().rev() {
        let mut header = Header::default();
        header.add(Message::AttributeInfo, &[&[0, 0], &UNDEFINED, &UNDEFINED]);
        if let Some(dataset) = dataset {
            let stored = datasets.next().expect("each dataset is stored");
            header.add_dataset(dataset.stored, &dataset.shape, stored);
        } else {
            header.add_group(&members.remove(name.as_str()).unwrap_or_default());
        }
        for (name, value) in attributes {
            header.add_attribute(name, value, &mut references);
        }
        address = start + bytes.len() as u64;
        let len = (header.0.len() as u64).to_le_bytes();
        // The version, and flags that say that the length takes 8 bytes.
        bytes.extend(with_checksum(&[b"OHDR", &[2, 3], &len, &header.0]));
        if let Some((group, member)) = name::split(name) {
            members.entry(group).or_default().push((member, address));
        }
    }
    bytes.resize(bytes.len().next_multiple_of(PAGE), 0);
    let [base, end, root] = [0, start + bytes.len() as u64, address].map(u64::to_le_bytes);
    // The version, the sizes of addresses and lengths, and no flags.
    let superblock = [b"\x89HDF\r\n\x1a\n", &[2, 8, 8, 0][..], &base, &UNDEFINED, &end, &root];
    [with_checksum(&superblock), bytes]
}

fn with_checksum(fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = fields.concat();
    bytes.extend(lookup3::hash(&bytes).to_le_bytes());
    bytes
}

/// The collections that hold `texts` from byte `start` of the file, and the texts' references.
fn global_heap(texts: &[&String], start: u64) -> (Vec<u8>, Vec<u8>) {
    const HEADER_LEN: usize = 16;
    let object_header =
        |index: u16, len: usize| [u64::from(index), len as u64].map(u64::to_le_bytes);
    let (mut heap, mut references) = (Vec::new(), Vec::new());
    for texts in texts.chunks(TEXTS_IN_A_COLLECTION) {
        let (address, mut objects) = (start + heap.len() as u64, Vec::new());
        for (text, index) in texts.iter().zip(1..) {
            objects.extend(object_header(index, text.len()).as_flattened());
            objects.extend(text.as_bytes());
            objects.resize(objects.len().next_multiple_of(8), 0);
            references.extend((text.len() as u32).to_le_bytes());
            references.extend(address.to_le_bytes());
            references.extend(u32::from(index).to_le_bytes());
        }
        // Object 0 is the free space, and its length counts its header.
        let len = (objects.len() + 2 * HEADER_LEN).next_multiple_of(PAGE);
        objects.extend(object_header(0, len - HEADER_LEN - objects.len()).as_flattened());
        objects.resize(len - HEADER_LEN, 0);
        heap.extend([b"GCOL\x01\0\0\0", &(len as u64).to_le_bytes(), &objects[..]].concat());
    }
    (heap, references)
}

/// The messages of one object header. Each starts with its version.
#[derive(Default)]
struct Header(Vec<u8>);

fn short_len(bytes: &[u8]) -> [u8; 2] {
    u16::try_from(bytes.len()).expect("the tree refuses longer ones").to_le_bytes()
}

impl Header {
    fn add(&mut self, message: Message, fields: &[&[u8]]) {
        let body = fields.concat();
        self.0.extend([&[message as u8][..], &short_len(&body), &[0], &body].concat());
    }

    fn add_group(&mut self, members: &[(&str, u64)]) {
        // The name's length takes 2 bytes, and its character set is stated.
        const LINK_FLAGS: u8 = 0x11;
        self.add(Message::LinkInfo, &[&[0, 0], &UNDEFINED, &UNDEFINED]);
        self.add(Message::GroupInfo, &[&[0, 0]]);
        for (name, address) in members.iter().rev() {
            let (name, address) = (name.as_bytes(), address.to_le_bytes());
            self.add(Message::Link, &[&[1, LINK_FLAGS, UTF8], &short_len(name), name, &address]);
        }
    }

    fn add_dataset(&mut self, numbers: StoredType, shape: &[usize], stored: &Stored) {
        // HDF5's default: space is allocated late, and filled only if a fill value is set.
        const FILL_FLAGS: u8 = 0x0a;
        const CONTIGUOUS: u8 = 1;
        let address = if stored.len == 0 { UNDEFINED } else { stored.offset.to_le_bytes() };
        self.add(Message::Dataspace, &[&dataspace(shape)]);
        self.add(Message::Datatype, &[&number_type(numbers)]);
        self.add(Message::FillValue, &[&[3, FILL_FLAGS]]);
        self.add(Message::Layout, &[&[3, CONTIGUOUS], &address, &stored.len.to_le_bytes()]);
        let checksum = Attribute::of(&[], &[stored.checksum]);
        self.add_attribute(checksum::ATTRIBUTE, &checksum, &mut &[][..]);
    }

    /// Texts take their references from the front of `references`.
    fn add_attribute(&mut self, name: &str, value: &Attribute, references: &mut &[u8]) {
        let (datatype, shape, data) = match value {
            Attribute::Numbers { stored, shape, bytes } => {
                (number_type(*stored), &shape[..], &bytes[..])
            }
            Attribute::Ascii(text) => (ascii_type(text.len()), &[][..], text.as_bytes()),
            Attribute::Texts { shape, texts } => {
                let own = references.split_off(..TEXT_REFERENCE_LEN * texts.len());
                (text_type(), &shape[..], own.expect("each text is in the heap"))
            }
        };
        let (name, space) = ([name.as_bytes(), &[0]].concat(), dataspace(shape));
        let lens = [&name, &datatype, &space].map(|field| short_len(field));
        let fields = [&[3, 0], lens.as_flattened(), &[UTF8], &name, &datatype, &space, data];
        self.add(Message::Attribute, &fields);
    }
}

fn dataspace(shape: &[usize]) -> Vec<u8> {
    let lens = shape.iter().flat_map(|&len| (len as u64).to_le_bytes());
    let is_array = u8::from(!shape.is_empty());
    [2, shape.len() as u8, 0, is_array].into_iter().chain(lens).collect()
}

/// The high half of `kind` is the version of the encoding, and the low half the class.
fn datatype(kind: u8, flags: [u8; 2], size: usize, properties: &[&[u8]]) -> Vec<u8> {
    [&[kind, flags[0], flags[1], 0][..], &(size as u32).to_le_bytes(), &properties.concat()]
        .concat()
}

fn number_type(StoredType { class, size, .. }: StoredType) -> Vec<u8> {
    const SIGNED: u8 = 0x08;
    const IMPLIED_LEADING_BIT: u8 = 0x20;
    let (order, bits) = (u8::from(cfg!(target_endian = "big")), (8 * size) as u8);
    let all_bits = [0, 0, bits, 0];
    let part = |class, size| number_type(StoredType::native(class, size));
    match class {
        Class::Unsigned => datatype(0x10, [order, 0], size, &[&all_bits]),
        Class::Signed => datatype(0x10, [order | SIGNED, 0], size, &[&all_bits]),
        Class::Float => {
            let exponent = exponent_bits(size).expect("it is a float of Rust's");
            let (mantissa, bias) = (bits - 1 - exponent, (1_u32 << (exponent - 1)) - 1);
            let fields = [all_bits, [mantissa, exponent, 0, mantissa], bias.to_le_bytes()];
            datatype(0x11, [order | IMPLIED_LEADING_BIT, bits - 1], size, &[fields.as_flattened()])
        }
        // h5py's conventions: an enumeration of two values, and a compound of two parts.
        Class::Bool => {
            datatype(0x38, [2, 0], 1, &[&part(Class::Signed, 1), b"FALSE\0TRUE\0", &[0, 1]])
        }
        Class::Complex => {
            let float = part(Class::Float, size / 2);
            datatype(0x36, [2, 0], size, &[b"r\0", &[0], &float, b"i\0", &[size as u8 / 2], &float])
        }
    }
}

fn ascii_type(len: usize) -> Vec<u8> {
    const PADDED_WITH_NUL: u8 = 1;
    datatype(0x13, [PADDED_WITH_NUL, 0], len, &[])
}

fn text_type() -> Vec<u8> {
    const STRING: u8 = 1;
    let byte = number_type(StoredType::native(Class::Unsigned, 1));
    datatype(0x19, [STRING, UTF8], TEXT_REFERENCE_LEN, &[&byte])
}
