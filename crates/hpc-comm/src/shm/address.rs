//! What a process needs to find a segment that another has made.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

pub(crate) const PAGE: usize = 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Location {
    pub token: u64,
    pub len: u64,
    pub process: u32,
    pub descriptor: i32,
}

/// What a rank on the same node needs to attach to a segment. Its encoding has a fixed length, so
/// that traffic counts repeat from run to run.
#[derive(Debug, Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
pub struct SegmentAddress([u8; size_of::<Location>()]);
