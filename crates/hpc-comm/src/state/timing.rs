//! The guards that time regions, calls and file I/O. Without a profile they read no clock.

use std::rc::Rc;

use super::rank::RankState;
use crate::record::samples::Activity;
use crate::record::scopes::RegionKind;

/// Times a call of the library until it is dropped.
#[must_use]
pub struct TimedCall(Option<(Rc<RankState>, u64)>);

impl TimedCall {
    /// A call that another call makes counts as a part of that one.
    #[inline(always)]
    pub(crate) fn start(state: &Rc<RankState>, name: &'static str) -> Self {
        if state.is_recording() { Self::open(state, RegionKind::Call, name) } else { Self(None) }
    }

    #[cold]
    fn open(state: &Rc<RankState>, kind: RegionKind, name: &str) -> Self {
        let key =
            state.record(|recorder| match kind == RegionKind::Call && recorder.is_in_call() {
                true => None,
                false => recorder.open(state.time_after_work(), kind, name),
            });
        Self(key.flatten().map(|key| (Rc::clone(state), key)))
    }

    #[cold]
    fn close(state: Rc<RankState>, key: u64) {
        state.record(|recorder| recorder.close(state.time_after_work(), key));
    }
}

impl Drop for TimedCall {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((state, key)) = self.0.take() {
            Self::close(state, key);
        }
    }
}

/// A part of the program, which lasts until this is dropped. See [`Comm::region`](crate::Comm::region).
#[must_use = "the region ends when this is dropped, so bind it: `let _region = ...`"]
pub struct Region {
    state: Rc<RankState>,
    key: Option<u64>,
    _timed: TimedCall,
}

impl Region {
    #[inline]
    pub(crate) fn start(state: &Rc<RankState>, name: &str) -> Self {
        let key = state.regions.borrow_mut().open(name);
        let _timed = match key.is_some() && state.is_recording() {
            true => TimedCall::open(state, RegionKind::Region, name),
            false => TimedCall(None),
        };
        Self { state: Rc::clone(state), key, _timed }
    }
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        self.key.inspect(|&key| self.state.regions.borrow_mut().close(key));
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Region").finish_non_exhaustive()
    }
}

/// Until it is dropped, all time that the rank does not wait counts as that of the file system.
#[must_use]
pub struct TimedFiles(Option<(Rc<RankState>, Activity)>);

impl TimedFiles {
    pub(crate) fn start(state: &Rc<RankState>) -> Self {
        Self(Self::turn_to(state, Activity::Files).map(|outer| (Rc::clone(state), outer)))
    }

    fn turn_to(state: &RankState, work: Activity) -> Option<Activity> {
        state.record(|recorder| {
            recorder.end_lap(state.time(), recorder.work);
            std::mem::replace(&mut recorder.work, work)
        })
    }
}

impl Drop for TimedFiles {
    fn drop(&mut self) {
        self.0.take().map(|(state, outer)| Self::turn_to(&state, outer));
    }
}
