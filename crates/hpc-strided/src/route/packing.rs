//! Copies between the caller's data and the contiguous buffers that travel.

use hpc_comm::internal::bytes::Buffer;

use crate::copy::{Input, Output};
use crate::number::Update;
use crate::section::Section;

/// Enough for what follows the operand of most requests, so that their buffers need not grow.
pub(super) const TRAILER_ROOM: usize = 160;

pub(super) fn pack(
    input: Input<'_>,
    packed: &Section,
    size: usize,
    scaling: Option<&Update>,
) -> Buffer {
    let mut data = Buffer::with_len(packed.len() * size + TRAILER_ROOM);
    data.resize(packed.len() * size);
    input.put(packed, scaling, (&mut *data).into());
    data
}

fn flat_section(shape: &[usize]) -> Section {
    Section::contiguous(0, shape).expect("local data fits the address space")
}

/// The elements end to end, last axis fastest.
pub(crate) fn flatten(input: Input<'_>, size: usize, scaling: Option<&Update>) -> Buffer {
    pack(input, &flat_section(input.extent().shape()), size, scaling)
}

/// The reverse of [`flatten`].
pub(super) fn unflatten(data: &[u8], output: &mut Output<'_>) {
    let flat = flat_section(output.extent().shape());
    output.get(&flat, data.into());
}
