//! Layer 5: the communicator's data. Higher layers add its calls.

pub(crate) mod handle;
pub(crate) mod peers;
pub(crate) mod turns;
