//! Layer 0: plain data and helpers, which know nothing of other ranks.

pub(crate) mod buffer;
pub(crate) mod clock;
pub(crate) mod cores;
pub(crate) mod error;
pub(crate) mod even;
pub(crate) mod future;
pub(crate) mod group;
pub(crate) mod hash;
pub(crate) mod in_progress;
pub(crate) mod lengths;
pub(crate) mod pool;
pub(crate) mod print;
pub(crate) mod ranks;
pub(crate) mod settings;
pub(crate) mod table;
pub(crate) mod traffic;
pub(crate) mod value;
