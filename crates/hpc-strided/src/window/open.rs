//! A window that stays open for as long as the program likes.

use std::fmt::Display;

use bytemuck::Pod;
use hpc_comm::Comm;

use super::{Rma, Window};
use crate::error::Result;

/// A [`Window`] in an epoch that is no closure, so that it can live in a struct.
///
/// Any number can be open at once, and they close in any order that the ranks share.
///
/// ```
/// use hpc_comm::{BoxError, Comm};
/// use hpc_strided::Window;
///
/// fn for_life(comm: &Comm) -> Result<(), BoxError> {
///     let counter = Window::<i64>::new(comm, 1)?.open()?; // collective; no closure, so it can live in a struct
///     let table = Window::<f64>::new(comm, 100)?.open()?;
///     let ticket: i64 = counter.rma().fetch_add(0, 0, 1)?;
///     table.rma().put(0, 0..2, &[1.0, 2.0][..])?;
///     let counter: Window<i64> = counter.close()?; // in any order that the ranks share
///     table.close()?;
/// #   assert!(ticket < 3 && (comm.rank() > 0 || counter.local() == [3]));
///     Ok(())
/// }
/// # hpc_comm::Threads::new(3).ranks_per_node(2).run(for_life).unwrap();
/// ```
///
/// Other ranks may write to it at any time, so even its own elements are reached through the [`Rma`]:
///
/// ```compile_fail,E0599
/// fn peek(window: &hpc_strided::OpenWindow<f64>) -> f64 {
///     window.local()[0]
/// }
/// ```
///
/// A rank serves the other nodes during its calls to this library. With a
/// [progress thread](hpc_comm::Options::progress_thread), it does so all the time.
///
/// Dropping it never waits, and releases this rank's mutexes. The other ranks can go on using this
/// rank's elements, but can no longer close the window, and may not hear of a [failure](Self::fail),
/// which passes from rank to rank. Once all have dropped it, the next new window frees its memory.
pub struct OpenWindow<T: Pod>(Option<Window<T>>);

impl<T: Pod> Window<T> {
    /// Starts an epoch that lasts until [`OpenWindow::close`]. Collective.
    pub fn open(mut self) -> Result<OpenWindow<T>> {
        self.free_mutexes();
        self.bytes.begin_epoch()?;
        Ok(OpenWindow(Some(self)))
    }
}

impl<T: Pod> OpenWindow<T> {
    #[inline]
    fn window(&self) -> &Window<T> {
        self.0.as_ref().expect("only `close` takes the window")
    }

    /// The calls on every rank's elements. Local, and free.
    #[inline]
    pub fn rma(&self) -> Rma<'_, T> {
        Rma::new(self.window().bytes.current_epoch(), &self.window().mutexes)
    }

    /// The window's communicator. Local.
    pub fn comm(&self) -> &Comm {
        self.window().comm()
    }

    /// The number of elements on `rank`, or `None` if there is no such rank. Local.
    pub fn len_of(&self, rank: usize) -> Option<usize> {
        self.window().len_of(rank)
    }

    /// Tells the other ranks that this one cannot go on, as an error in an epoch's closure does.
    /// Local, and it never waits.
    ///
    /// From then on, the calls and waits of all ranks fail with `cause`. Each must then
    /// [close](Self::close) the window, which returns the same error on all of them.
    pub fn fail(&self, cause: impl Display) {
        self.rma().router.epoch.fail(&cause.to_string());
    }

    /// Ends the epoch. Collective.
    ///
    /// When it returns, every rank's operations have taken effect, and all mutexes are free. If a rank
    /// has failed, or makes another call, all get the same error, and the window is dropped.
    pub fn close(mut self) -> Result<Window<T>> {
        self.rma().mutexes().release_forgotten();
        let mut window = self.0.take().expect("only this call takes the window");
        window.bytes.end_epoch()?;
        Ok(window)
    }
}

impl<T: Pod> Drop for OpenWindow<T> {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.rma().mutexes().release_forgotten();
        }
    }
}

impl<T: Pod> std::fmt::Debug for OpenWindow<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("OpenWindow").field(self.window()).finish()
    }
}
