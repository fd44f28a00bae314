//! Typed windows, and what ranks can do with them during an epoch.

mod atomics;
mod mutex;
mod open;
mod request;
mod rma;
mod selection;

use std::marker::PhantomData;

use bytemuck::Pod;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::window::{ByteWindow, RmaRoute};
use hpc_comm::{BoxError, Comm};

pub use self::mutex::MutexGuard;
use self::mutex::{LARGEST_ALIGNMENT, MutexTable, base};
pub use self::open::OpenWindow;
pub use self::request::Request;
pub use self::rma::Rma;
pub use self::selection::Selection;
use crate::error::{Error, Result};
use crate::number::native_integer;
use crate::route;

/// Elements on every rank, which the other ranks read and update during epochs. An epoch is a
/// closure, or else the life of an [`OpenWindow`].
///
/// `T` is any plain data. Accumulates and atomics need a [`Number`](crate::Number).
///
/// ```
/// use hpc_comm::{BoxError, Comm};
/// use hpc_strided::{Section, Window, ndarray::Array2};
///
/// fn one_sided(comm: &Comm, target: usize) -> Result<(), BoxError> {
///     let mut window = Window::<i64>::new(comm, 64 * 64)?; // zeroed; lengths may differ by rank
///     window.local_mut()[0] = 1; // a plain slice, outside epochs only
///     let section = Section::new(130, &[4, 8], &[64, 1])?; // offset, shape, signed strides, in elements
///     let mut patch = Array2::<i64>::ones((4, 8));
///
///     let ticket: i64 = window.epoch(|rma| {
///         rma.put(target, &section, patch.view())?; // calls to one target take effect in order
///         rma.accumulate(target, &section, patch.view(), 2)?; // += 2 * patch
///         rma.get(target, &section, patch.view_mut())?;
///         rma.put(target, &section, &[7; 32][..])?; // or a flat slice, last axis fastest
///         let old = rma.compare_swap(target, 1, 0, 5)?; // rank, index, expected, new
///         Ok(rma.fetch_add(0, 0, 1)?) // rank, index, amount
///     })?;
///     let mine: &[i64] = window.local();
/// #   assert!((1..=3).contains(&ticket) && patch.iter().all(|&value| value == 3));
/// #   assert_eq!((mine[1], mine[130], mine[138]), (5, 7, 0));
///     Ok(())
/// }
/// # hpc_comm::Threads::new(3).run(|comm| one_sided(comm, (comm.rank() + 1) % 3)).unwrap();
/// ```
///
/// During an epoch, its memory can be reached through the [`Rma`] only:
///
/// ```compile_fail,E0502
/// fn peek(window: &mut hpc_strided::Window<f64>) {
///     let _ = window.epoch(|_| Ok(window.local()[0]));
/// }
/// ```
///
/// ```compile_fail,E0499
/// fn poke(window: &mut hpc_strided::Window<f64>) {
///     let mine = window.local_mut();
///     let _ = window.epoch(|_| Ok(mine[0] = 1.0));
/// }
/// ```
pub struct Window<T> {
    pub(crate) bytes: ByteWindow,
    /// On every rank, their words come before the elements.
    mutexes: MutexTable,
    element: PhantomData<T>,
}

impl<T: Pod> Window<T> {
    /// Makes a window with `len` zeroed elements on this rank. Collective, with the same type on
    /// all ranks. Lengths may differ by rank, and be 0.
    pub fn new(comm: &Comm, len: usize) -> Result<Self> {
        Self::with_mutexes(comm, len, 0)
    }

    /// Makes a window with `len` zeroed elements on this rank, and `mutexes` mutexes on every rank
    /// for [`Rma::lock`]. Collective, with the same type and `mutexes` on all ranks. Lengths may
    /// differ.
    pub fn with_mutexes(comm: &Comm, len: usize, mutexes: usize) -> Result<Self> {
        let call = Signature::new("Window::new").same("number of mutexes", mutexes);
        Self::create(comm, call, len, mutexes, None)
    }

    pub(crate) fn create(
        comm: &Comm,
        call: Signature,
        len: usize,
        mutexes: usize,
        route: Option<RmaRoute>,
    ) -> Result<Self> {
        const {
            assert!(size_of::<T>() > 0, "a window's elements must have a size");
            assert!(
                align_of::<T>() <= LARGEST_ALIGNMENT,
                "a window's elements are aligned to 64 at most"
            );
        }
        let total = len as u128 * size_of::<T>() as u128 + base(mutexes) as u128;
        let total =
            isize::try_from(total).map_err(|_| Error::TooLarge { what: "the window's size" });
        let call = call.same_type::<T>().failing(total.as_ref().err());
        let (total, element) = (total.unwrap_or(0) as usize, native_integer::<T>());
        let bytes = ByteWindow::new(comm, &call, total, element, route, route::serve)?;
        Ok(Self { bytes, mutexes: MutexTable::new(mutexes), element: PhantomData })
    }

    /// The window's communicator. Local.
    pub fn comm(&self) -> &Comm {
        self.bytes.comm()
    }

    /// The number of elements on `rank`, or `None` if there is no such rank. Local.
    pub fn len_of(&self, rank: usize) -> Option<usize> {
        self.bytes.lens().get(rank).map(|bytes| (bytes - base(self.mutexes.count)) / size_of::<T>())
    }

    /// This rank's elements. Panics if the job ended in the middle of an epoch. Local.
    pub fn local(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes.local()[base(self.mutexes.count)..])
    }

    /// This rank's elements, to change. Panics if the job ended in the middle of an epoch. Local.
    pub fn local_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes.local_mut()[base(self.mutexes.count)..])
    }

    /// Runs `body` while the window is open to all ranks, and returns its value. Collective at
    /// entry and at exit.
    ///
    /// When it returns, every rank's operations have taken effect, and all mutexes are free. If
    /// `body` fails on one rank, the calls and waits of the others fail too, and all get the same
    /// error. A panic that leaves `body` ends the job.
    ///
    /// Without a [progress thread](hpc_comm::Options::progress_thread), a rank on another node may
    /// need this one to be inside the library. So `body` must then not block in MPI calls of its own.
    pub fn epoch<R>(&mut self, body: impl FnOnce(&Rma<'_, T>) -> Result<R, BoxError>) -> Result<R> {
        self.free_mutexes();
        Ok(self.bytes.epoch(|epoch| {
            let rma = Rma::new(epoch, &self.mutexes);
            body(&rma).inspect(|_| rma.mutexes().release_forgotten())
        })?)
    }

    /// A failed epoch may have left them locked.
    fn free_mutexes(&mut self) {
        if self.mutexes.count > 0 && !self.bytes.is_poisoned() {
            self.bytes.local_mut()[..base(self.mutexes.count)].fill(0);
            self.mutexes.clear();
        }
    }

    /// Drops the window, and frees MPI's part of it at once. Collective.
    ///
    /// A plain drop never waits, and leaves that part to a later window or the end of the job.
    pub fn close(self) -> Result<()> {
        Ok(self.bytes.close()?)
    }
}

impl<T: Pod> std::fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let len = self.len_of(self.comm().rank()).unwrap_or(0);
        f.debug_struct("Window")
            .field("comm", self.comm())
            .field("len", &len)
            .finish_non_exhaustive()
    }
}
