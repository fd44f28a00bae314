//! The functions that C calls. The headers in `include` say what each does.
//!
//! Those that take pointers are unsafe: each pointer must be NULL, or be valid as its header says.
#![allow(unsafe_code)]

mod completion;
mod groups;
mod lifecycle;
mod memory;
mod messages;
mod nodes;
mod reductions;
mod synchronization;
mod transfers;
mod values;
mod vectors;
