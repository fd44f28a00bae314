//! How much work one turn of the wait loop does.

/// How many of the operations in flight one turn of the wait loop looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// A few, in rotation, so that `n` operations do not cost `n` turns of `n` polls.
    Bounded,
    Full,
}

impl Effort {
    #[inline]
    pub fn of(self, operations: usize) -> usize {
        if self == Self::Full { operations } else { operations.min(32) }
    }
}
