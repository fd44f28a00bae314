//! Moves and combines elements between a window's bytes and local memory.
#![allow(unsafe_code)]

mod combine;
mod kernels;
mod list;
mod local;
mod nest;
mod plan;

use hpc_comm::internal::window::{View, ViewMut};

pub(crate) use self::combine::in_run as combine_run;
use self::kernels::Direction;
pub(crate) use self::list::List;
pub(crate) use self::local::{Extent, Input, Output};
pub use self::local::{Sink, SinkBuffer, Source};
pub(crate) use self::plan::Plan;
use crate::number::Update;

impl Plan {
    /// Stores or combines elements of `local` in `remote`, the bytes of [`Plan::remote`].
    #[inline]
    pub fn put(&self, size: usize, update: Option<&Update>, mut remote: ViewMut<'_>, local: &[u8]) {
        self.assert_inside(size, remote.view(), local);
        let (remote, local) = (remote.as_mut_ptr().cast(), local.as_ptr().cast_mut());
        // SAFETY: the plan stays inside both sides, and writes only to the mutable one.
        unsafe { kernels::run(self, size, Direction::Put(update), remote, local) }
    }

    /// Copies elements of `remote`, the bytes of [`Plan::remote`], into `local`.
    #[inline]
    pub fn get(&self, size: usize, remote: View<'_>, local: &mut [u8]) {
        self.assert_inside(size, remote, local);
        let (remote, local) = (remote.as_ptr().cast_mut().cast(), local.as_mut_ptr());
        // SAFETY: as in `put`.
        unsafe { kernels::run(self, size, Direction::Get, remote, local) }
    }

    #[inline]
    fn assert_inside(&self, size: usize, remote: View<'_>, local: &[u8]) {
        let end = (self.local.end as usize).saturating_mul(size);
        assert!(self.local.start >= 0 && end <= local.len(), "outside the local data");
        self.assert_spans(size, remote);
    }

    #[inline]
    fn assert_spans(&self, size: usize, remote: View<'_>) {
        let len = self.remote().len().saturating_mul(size);
        assert!(len == remote.as_ptr().len(), "not the plan's bytes");
    }
}
