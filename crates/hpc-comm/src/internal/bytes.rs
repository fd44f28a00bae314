//! Buffers, and how values and bytes get into them.

pub use crate::base::buffer::{Buffer, decode, has_memory_for};
pub use crate::base::value::{Sink, from_bytes as read_value, write as write_value};
pub use crate::kernels::copy::{Copier, LINE, stream, stream_pieces};
