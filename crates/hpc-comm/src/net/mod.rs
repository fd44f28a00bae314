//! Messages: the byte-level transport, and the channels that objects get inside it.

pub(crate) mod bulk;
pub(crate) mod channel;
pub(crate) mod counts;
pub(crate) mod endpoint;
pub(crate) mod lane;
pub(crate) mod native;
pub(crate) mod notice;
pub(crate) mod tags;
pub(crate) mod transfer;
pub(crate) mod transport;
