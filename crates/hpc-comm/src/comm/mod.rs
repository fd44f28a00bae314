//! Layer 7: the communicator's data, and its calls for messages. Higher layers add its other calls.

pub(crate) mod handle;
pub(crate) mod messages;
pub(crate) mod turns;
