//! Blocking puts, gets and accumulates, the calls that complete them, and locking.

use std::marker::PhantomData;

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::progress::time_call;
use hpc_comm::internal::window::Epoch;

use super::mutex::{MutexGuard, MutexTable, Mutexes, base};
use super::selection::Selection;
use super::selection::sealed::Elements;
use crate::copy::{Input, Output, Sink, Source};
use crate::error::Result;
use crate::number::{Number, Op, Update};
use crate::route::{Action, Router};

/// Access to every rank's part of a [`Window`](super::Window), while that is open. Only
/// [`Rma::barrier`] is collective. A *one-sided* call needs no matching call on its target.
///
/// Blocking calls to one target take effect in order. A put or accumulate returns once its data may
/// be reused; other ranks are sure to see it after a [flush](Rma::flush). Small ones that closely
/// follow each other travel to another node together, at the latest with that flush.
///
/// Accumulates and atomics are atomic for each element, among themselves. A put or get that meets
/// another rank's update of the same element may mix the bytes of the two values.
pub struct Rma<'a, T> {
    pub(crate) router: Router<'a>,
    mutexes: &'a MutexTable,
    element: PhantomData<fn(T) -> T>,
}

impl<'a, T: Pod> Rma<'a, T> {
    #[inline]
    pub(super) fn new(epoch: &'a Epoch, mutexes: &'a MutexTable) -> Self {
        let router = Router { epoch, size: size_of::<T>(), base: base(mutexes.count) };
        Self { router, mutexes, element: PhantomData }
    }

    /// The same window as elements of the type `U`, of which the first starts `skipped` bytes later.
    #[inline]
    pub(crate) fn cast<U>(&self, skipped: usize) -> Rma<'a, U> {
        let router =
            Router { size: size_of::<U>(), base: self.router.base + skipped, ..self.router };
        Rma { router, mutexes: self.mutexes, element: PhantomData }
    }

    pub(super) fn mutexes(&self) -> Mutexes<'a> {
        Mutexes::new(self.router.epoch, self.mutexes)
    }

    /// The window's communicator. Local.
    pub fn comm(&self) -> &'a Comm {
        self.router.epoch.comm()
    }

    /// Copies `data` to the elements `at` of `target`. One-sided: it returns once `data` may be
    /// reused.
    #[inline]
    pub fn put(&self, target: usize, at: impl Selection, data: impl Source<T>) -> Result<()> {
        let _call = time_call(self.comm(), "put");
        let (router, at, data) = (&self.router, at.elements(), data.input());
        if let Some((offset, bytes)) =
            router.small_run::<T>(target, &at, data.extent()).zip(data.as_packed())
            && router.epoch.try_put_small(target, offset, bytes)?
        {
            return Ok(());
        }
        router.store(target, at, Action::Put, data)
    }

    /// Copies the elements `at` of `target` to `into`. One-sided: it returns once `into` is filled.
    #[inline]
    pub fn get(&self, target: usize, at: impl Selection, mut into: impl Sink<T>) -> Result<()> {
        let _call = time_call(self.comm(), "get");
        let (router, at, mut into) = (&self.router, at.elements(), into.output());
        if let Some((offset, bytes)) =
            router.small_run::<T>(target, &at, into.extent()).zip(into.as_packed())
            && router.epoch.try_get_small(target, offset, bytes)?
        {
            return Ok(());
        }
        router.fetch(target, at, Action::Get, None, into)
    }

    /// Waits until this rank's operations on `target` have taken effect. One-sided.
    #[inline]
    pub fn flush(&self, target: usize) -> Result<()> {
        let _call = time_call(self.comm(), "flush");
        self.router.check_rank(target)?;
        Ok(self.router.epoch.flush(Some(target))?)
    }

    /// Waits until all of this rank's operations have taken effect. One-sided.
    pub fn flush_all(&self) -> Result<()> {
        let _call = time_call(self.comm(), "flush");
        Ok(self.router.epoch.flush(None)?)
    }

    /// Waits until all ranks have called it, and their operations so far have taken effect.
    /// Collective.
    pub fn barrier(&self) -> Result<()> {
        let _call = time_call(self.comm(), "Rma::barrier");
        let sync = || self.router.epoch.native().inspect(|native| native.sync());
        self.flush_all()?;
        sync();
        self.comm().barrier()?;
        sync();
        Ok(())
    }

    /// Waits for the mutex number `mutex` of `rank`. Ranks get it in the order in which they ask.
    /// One-sided: it returns a guard that releases the mutex.
    ///
    /// The window must come from [`Window::with_mutexes`](super::Window::with_mutexes). Asking for
    /// a mutex that this rank holds is an error.
    ///
    /// ```
    /// hpc_comm::Threads::new(3).run(|comm| {
    ///     let mut window = hpc_strided::Window::<u32>::with_mutexes(comm, 1, 1)?;
    ///     window.epoch(|rma| {
    ///         let (guard, mut value) = (rma.lock(0, 0)?, [0]);
    ///         rma.get(0, 0..1, &mut value)?;
    ///         rma.put(0, 0..1, [2 * value[0] + 1])?;
    ///         Ok(guard.unlock()?)
    ///     })?;
    ///     assert!(comm.rank() > 0 || window.local() == [7]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), hpc_comm::Error>(())
    /// ```
    pub fn lock(&self, rank: usize, mutex: usize) -> Result<MutexGuard<'a>> {
        let _call = time_call(self.comm(), "lock");
        self.mutexes().lock((rank, mutex))
    }

    /// Takes the mutex number `mutex` of `rank` if it is free, and returns its guard. Returns
    /// `None` without waiting if any rank holds it. One-sided.
    pub fn try_lock(&self, rank: usize, mutex: usize) -> Result<Option<MutexGuard<'a>>> {
        let _call = time_call(self.comm(), "try_lock");
        self.mutexes().try_lock((rank, mutex))
    }
}

impl<T: Number> Rma<'_, T> {
    /// Adds `scale * data` to the elements `at` of `target`. One-sided.
    #[inline]
    pub fn accumulate(
        &self,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
        scale: T,
    ) -> Result<()> {
        self.update(target, at.elements(), Update::scaled_sum(scale), data.input())
    }

    /// Combines `data` with the elements `at` of `target`. One-sided.
    #[inline]
    pub fn accumulate_with(
        &self,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
        op: Op,
    ) -> Result<()> {
        self.update(target, at.elements(), Update::new::<T>(op), data.input())
    }

    #[inline(always)]
    fn update(
        &self,
        target: usize,
        at: Elements<'_>,
        update: Update,
        data: Input<'_>,
    ) -> Result<()> {
        let (_call, router) = (time_call(self.comm(), "accumulate"), &self.router);
        if let Some((offset, bytes)) =
            router.small_run::<T>(target, &at, data.extent()).zip(data.as_packed())
            && router.try_update_small(target, offset, &update, bytes)?
        {
            return Ok(());
        }
        router.store(target, at, Action::Accumulate(update), data)
    }

    /// Combines `data` with the elements `at` of `target`, and fills `old` with each element's
    /// value just before its update. One-sided.
    pub fn fetch_accumulate(
        &self,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
        op: Op,
        mut old: impl Sink<T>,
    ) -> Result<()> {
        let _call = time_call(self.comm(), "fetch_accumulate");
        let action = Action::Fetch(Update::new::<T>(op));
        self.router.fetch(target, at.elements(), action, Some(data.input()), old.output())
    }

    /// Copies the elements `at` of `target` to `into`, each of them atomically. One-sided.
    pub fn atomic_get(
        &self,
        target: usize,
        at: impl Selection,
        mut into: impl Sink<T>,
    ) -> Result<()> {
        let _call = time_call(self.comm(), "atomic_get");
        self.router.fetch(target, at.elements(), Action::AtomicGet(T::KIND), None, into.output())
    }
}

/// All blocking calls end in these two, which are not generic.
impl Router<'_> {
    fn store(
        &self,
        target: usize,
        at: Elements<'_>,
        action: Action,
        data: Input<'_>,
    ) -> Result<()> {
        self.checked(
            target,
            at,
            action,
            Some(data),
            None,
            #[inline(always)]
            |operation| self.run(operation, None),
        )
    }

    fn fetch(
        &self,
        target: usize,
        at: Elements<'_>,
        action: Action,
        operand: Option<Input<'_>>,
        mut result: Output<'_>,
    ) -> Result<()> {
        let extent = Some(result.extent());
        self.checked(
            target,
            at,
            action,
            operand,
            extent,
            #[inline(always)]
            |operation| self.run(operation, Some(&mut result)),
        )
    }
}

impl<T: Pod> std::fmt::Debug for Rma<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rma").field("comm", self.comm()).finish_non_exhaustive()
    }
}
