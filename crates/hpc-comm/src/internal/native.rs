//! What MPI does itself between nodes: its reductions and its one-sided calls.

pub use crate::transport::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};
pub use crate::transport::window::NativeWindow;
