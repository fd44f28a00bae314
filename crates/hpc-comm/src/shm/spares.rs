//! The segments of a rank's last small windows, which later windows of the same layout take over.
//!
//! A new segment costs system calls on every rank, and the kernel must find and clear its pages. Programs
//! on Global Arrays make and free the same scratch arrays thousands of times.

use std::collections::VecDeque;
use std::ops::Range;

use super::segment::Segment;

const MOST: usize = 4;
/// A rank's own part of a segment that is kept, with its locks.
const LONGEST_PART: usize = (1 << 20) + (8 << 10);

/// What a window needs of a segment.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The address of the window's endpoint. Two endpoints of the same ranks number their channels alike.
    pub endpoint: usize,
    /// The channel of the window's `Comm`.
    pub comm: u64,
    pub len: usize,
    pub own: Range<usize>,
}

/// The newest is last. Each has a number that is unique in its `Comm`, and the same on all its ranks.
#[derive(Default)]
pub(crate) struct SpareSegments(VecDeque<(u64, Shape, Segment)>);

impl SpareSegments {
    /// Remembers a segment that `members` ranks share. Returns the handle that its window must use.
    pub fn keep(&mut self, number: u64, shape: Shape, members: usize, segment: Segment) -> Segment {
        if shape.own.len() > LONGEST_PART || shape.len / members > LONGEST_PART {
            return segment;
        }
        let segment = segment.counted_apart();
        if self.0.len() == MOST {
            self.0.pop_front();
        }
        self.0.push_back((number, shape, segment.clone()));
        segment
    }

    /// The number of a segment of this shape that nothing on this rank uses any more.
    pub fn find(&mut self, wanted: &Shape) -> Option<u64> {
        let mut alike = self.0.iter_mut().rev().filter(|(_, shape, _)| shape == wanted);
        alike.find_map(|(number, _, segment)| segment.is_last().then_some(*number))
    }

    /// Lets go of those of a `Comm` that is gone.
    pub fn forget(&mut self, comm: u64) {
        self.0.retain(|(_, shape, _)| shape.comm != comm);
    }

    /// Hands out a segment that [`SpareSegments::find`] has named, and zeroes this rank's part.
    ///
    /// # Safety
    /// All ranks that share it must have found it too, and none may use it until all have returned
    /// from here.
    #[allow(unsafe_code)]
    pub unsafe fn take_over(&self, number: u64, shape: &Shape) -> Segment {
        let found = self.0.iter().find(|spare| spare.0 == number && spare.1 == *shape);
        let (_, Shape { own, .. }, segment) = found.expect("it has just been found");
        // SAFETY: the caller vouches that nobody else uses these bytes.
        unsafe { &mut *segment.bytes(own.start, own.len()) }.fill(0);
        segment.clone()
    }
}
