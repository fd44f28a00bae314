//! Calls to MPI that travel as one packed request, and that their target makes on itself.
//!
//! That keeps an accumulate atomic among MPI's own, while the network never sees its short runs.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::base::buffer::{Buffer, decode};
use crate::transport::native::{NativeAction, NativeCall, NativeLayout, NativeType};
use crate::transport::window::NativeWindow;

/// What follows the operand. It ends with its own length.
#[derive(Serialize, Deserialize)]
struct Trailer<'a> {
    offset: usize,
    element: NativeType,
    action: NativeAction,
    run: usize,
    axes: Cow<'a, [(usize, usize)]>,
    offsets: Cow<'a, [usize]>,
}

pub(super) fn encode(call: &NativeCall<'_>, mut operand: Buffer) -> Buffer {
    let NativeCall { offset, element, action, .. } = *call;
    let (run, axes, offsets) = match call.layout {
        NativeLayout::Strided(run, axes) => (run, axes.into(), Cow::default()),
        NativeLayout::Listed(run, offsets) => (run, Cow::default(), offsets.into()),
    };
    let trailer = Trailer { offset, element, action, run, axes, offsets };
    let trailer = Buffer::encoded(&trailer);
    operand.extend_from_slice(&trailer);
    operand.push(trailer.len());
    operand
}

/// Makes the call on this rank, which is `target`, and returns its result.
pub(super) fn serve(native: &NativeWindow, target: usize, mut request: Buffer) -> Buffer {
    let trailer_len: usize = request.pop();
    let operand_len = request.len() - trailer_len;
    let Trailer { offset, element, action, run, axes, offsets } = decode(&request[operand_len..]);
    request.resize(operand_len);
    let layout = match offsets.is_empty() {
        true => NativeLayout::Strided(run, &axes),
        false => NativeLayout::Listed(run, &offsets),
    };
    native.complete(&NativeCall { target, offset, element, layout, action }, request)
}
