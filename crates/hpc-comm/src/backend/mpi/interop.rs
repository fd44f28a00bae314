//! From and to rsmpi's communicators.

use std::any::Any;
use std::ffi::c_int;

use mpi::topology::{Communicator, SimpleCommunicator};

use super::ffi::{self, ask, call};
use super::group::MpiGroup;
use super::process::{Adoption, ROOTS, adopt, engine, is_initialized};
use crate::base::error::{Error, Result};
use crate::collective::context::{agree, collective};
use crate::collective::signature::Signature;
use crate::comm::handle::Comm;

impl Comm {
    /// A `Comm` of the ranks of `communicator`, for a program that owns MPI. Collective over
    /// `communicator`, on the thread that initialized MPI. Its traffic never meets the program's.
    ///
    /// Without [`run`](crate::run), the program must end the job when a rank fails: call
    /// [`Comm::abort`] on an error that not all ranks have. Finalizing MPI waits for all ranks, and
    /// frees what this library holds; after that every call returns [`Error::Finalized`].
    pub fn from_mpi(communicator: &impl Communicator) -> Result<Self> {
        Self::adopt(communicator, false)
    }

    pub(crate) fn adopt(communicator: &impl Communicator, asks_for_thread: bool) -> Result<Self> {
        let refuse = |why: &str| Err(Error::InvalidArgument(format!("Comm::from_mpi {why}")));
        if !is_initialized()? {
            return refuse("needs MPI to be initialized");
        }
        let theirs = communicator.as_raw();
        // SAFETY: MPI is alive, and so is `communicator`. The first call may be made on any thread.
        unsafe {
            if !ffi::holds(ffi::MPI_Is_thread_main) {
                return refuse("must be called on the thread that initialized MPI");
            }
            if ask!(MPI_Comm_test_inter(theirs)) != 0 {
                return refuse("cannot take an intercommunicator");
            }
        }
        // MPICH has room for 2,046 communicators, so equal groups of ranks share one of ours.
        // SAFETY: both communicators are alive.
        let is_congruent = |ours| unsafe {
            let relation: c_int = ask!(MPI_Comm_compare(theirs, ours));
            relation == ffi::RSMPI_CONGRUENT
        };
        // The last is the one with a progress thread, if any has one.
        let known = ROOTS.with(|roots| {
            roots
                .borrow()
                .iter()
                .rfind(|root| is_congruent(root.raw))
                .map(|root| root.whole.clone())
        });
        let (engine, settings) = engine();
        let wants_thread = engine.state.settings.wants_thread(asks_for_thread);
        if let Some(whole) = known {
            whole.agree(settings.clone())?;
            let choice = if wants_thread { "thread" } else { "off" };
            agree(&whole, &Signature::new("Comm::from_mpi").same("value of HPC_PROGRESS", choice))?;
            if !wants_thread || whole.endpoint().has_thread() || whole.node_count() == 1 {
                return whole.duplicate();
            }
        }
        adopt(&engine, theirs, settings, Adoption { wants_thread, is_run: false })
    }

    /// A new MPI communicator of the same ranks, to hand to HDF5, FFTW or PETSc. Collective.
    ///
    /// Drop it on all ranks, before MPI is finalized: that is `MPI_Comm_free`, which may wait for
    /// them. Fails on threads and in the simulator.
    pub fn to_mpi(&self) -> Result<SimpleCommunicator> {
        let group = collective(self, "to_mpi", async |ctx| {
            ctx.agree(&Signature::new("to_mpi")).await?;
            Ok::<_, Error>(ctx.native_group().await)
        })?;
        let Some(Ok(group)) = group.map(|group| (group as Box<dyn Any>).downcast::<MpiGroup>())
        else {
            return Err(Error::InvalidArgument("this Comm does not run on MPI".to_owned()));
        };
        let raw = group.create();
        // SAFETY: a fresh intracommunicator that nothing else frees. rsmpi ignores error codes, so
        // its errors must be fatal.
        unsafe {
            call!(MPI_Comm_set_errhandler(raw, ffi::hpc_comm_errors_are_fatal()));
            Ok(mpi::raw::FromRaw::from_raw(raw))
        }
    }
}
