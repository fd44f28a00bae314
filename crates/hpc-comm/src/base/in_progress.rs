//! A count of operations under way, which stays right however they end.

use std::rc::Rc;

#[derive(Default)]
pub(crate) struct InProgress(Rc<()>);

/// Counts in its [`InProgress`] until it is dropped.
#[must_use]
pub(crate) struct Mark {
    _share: Rc<()>,
}

impl InProgress {
    pub fn mark(&self) -> Mark {
        Mark { _share: Rc::clone(&self.0) }
    }

    pub fn count(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }
}
