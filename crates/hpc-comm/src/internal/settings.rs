//! The spellings that all environment variables accept.

pub use crate::base::settings::spelling::{parse_variable, size, switch};
