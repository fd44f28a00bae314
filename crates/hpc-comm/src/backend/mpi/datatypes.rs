//! MPI's datatypes for the layouts of one-sided calls.

use std::collections::VecDeque;
use std::ffi::c_int;

use super::ffi::{self, MPI_Aint, MPI_Datatype, ask, call, int};
use crate::transport::native::{NativeCall, NativeLayout};

const CAPACITY: usize = 64;

struct Entry {
    element: MPI_Datatype,
    run: usize,
    axes: Box<[(usize, usize)]>,
    committed: MPI_Datatype,
}

/// The strided datatypes of one window, the most recently used first.
#[derive(Default)]
pub(super) struct Datatypes(VecDeque<Entry>);

impl Datatypes {
    /// Lends `issue` a count and a datatype for the call's layout. MPI keeps a freed datatype alive
    /// for the calls that still use it.
    pub fn with(&mut self, call: &NativeCall<'_>, issue: impl FnOnce(c_int, MPI_Datatype)) {
        let element = ffi::datatype(call.element);
        match call.layout {
            NativeLayout::Strided(run, []) => issue(int(run), element),
            NativeLayout::Strided(run, axes) => issue(1, self.strided(element, run, axes)),
            NativeLayout::Listed(run, offsets) => {
                let offsets: Vec<_> = offsets.iter().map(|&offset| offset as MPI_Aint).collect();
                let (count, first) = (int(offsets.len()), offsets.as_ptr());
                // SAFETY: MPI reads `count` offsets, and the new datatype is ours.
                unsafe {
                    let mut listed =
                        ask!(MPI_Type_create_hindexed_block(count, int(run), first, element));
                    call!(MPI_Type_commit(&mut listed));
                    issue(1, listed);
                    call!(MPI_Type_free(&mut listed));
                }
            }
        }
    }

    fn strided(
        &mut self,
        element: MPI_Datatype,
        run: usize,
        axes: &[(usize, usize)],
    ) -> MPI_Datatype {
        let is_same =
            |entry: &Entry| (entry.element, entry.run, &*entry.axes) == (element, run, axes);
        let cached = self.0.iter().position(is_same).and_then(|index| self.0.remove(index));
        let entry = cached.unwrap_or_else(|| {
            self.shrink_to(CAPACITY - 1);
            Entry { element, run, axes: axes.into(), committed: nest(element, run, axes) }
        });
        self.0.push_front(entry);
        self.0[0].committed
    }

    /// MPICH 4 ends in a failed assertion if a datatype is still there when it is finalized.
    pub fn clear(&mut self) {
        self.shrink_to(0);
    }

    fn shrink_to(&mut self, len: usize) {
        for mut entry in self.0.drain(len.min(self.0.len())..) {
            // SAFETY: the datatype is ours.
            unsafe { call!(MPI_Type_free(&mut entry.committed)) };
        }
    }
}

/// Vectors with strides in bytes: a subarray would need each stride to divide the next.
fn nest(element: MPI_Datatype, run: usize, axes: &[(usize, usize)]) -> MPI_Datatype {
    let (mut inner, mut repeats) = (element, int(run));
    // SAFETY: every datatype but `element` is ours, and is freed once the next one holds it.
    unsafe {
        for &(len, stride) in axes {
            let outer = ask!(MPI_Type_create_hvector(int(len), repeats, stride as MPI_Aint, inner));
            if inner != element {
                call!(MPI_Type_free(&mut inner));
            }
            (inner, repeats) = (outer, 1);
        }
        call!(MPI_Type_commit(&mut inner));
    }
    inner
}
