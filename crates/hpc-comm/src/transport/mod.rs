//! Layer 1: the traits through which a back end moves bytes.

pub(crate) mod messages;
pub(crate) mod native;
pub(crate) mod tags;
pub(crate) mod window;
