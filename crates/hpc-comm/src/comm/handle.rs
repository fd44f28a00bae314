//! The communicator: its ranks and their nodes.

use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use super::turns::Turns;
use crate::base::error::{Error, Result};
use crate::base::group::{Group, Partition};
use crate::base::traffic::Traffic;
use crate::net::channel::Channel;
use crate::net::endpoint::Endpoint;
use crate::p2p::matcher::Matcher;
use crate::progress::engine::Engine;
use crate::progress::wait::Waiter;
use crate::shm::arena::Arena;
use crate::state::blame::Agreed;
use crate::state::rank::RankState;
use crate::state::timing::Region;

/// A group of ranks that can communicate, on MPI, on threads or in the simulator.
///
/// Clones are cheap and are the same communicator. It belongs to its rank's thread:
///
/// ```compile_fail,E0277
/// fn leave_the_thread(comm: hpc_comm::Comm) {
///     std::thread::spawn(move || comm.barrier());
/// }
/// ```
///
/// Every rank must make the *collective* calls, in the same order. Ranks that make different ones
/// all get [`Error::Mismatch`]. A call whose doc names no other rank is local.
#[derive(Clone)]
pub struct Comm(pub(crate) Rc<CommData>);

pub(crate) struct CommData {
    pub channel: Channel,
    pub waiter: Waiter,
    /// The groups of ranks that share memory. Each lies inside one node.
    pub shm_groups: Rc<Partition>,
    /// `None` on a rank that is alone in its shm group.
    pub arena: Option<Rc<Arena>>,
    pub turns: Turns,
    pub matcher: Rc<Matcher>,
}

impl Drop for CommData {
    fn drop(&mut self) {
        self.waiter.engine.state.spare_segments.borrow_mut().forget(self.channel.id());
    }
}

impl Comm {
    /// This rank's number, from 0 to `size() - 1`.
    #[inline]
    pub fn rank(&self) -> usize {
        self.group().rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.group().size()
    }

    /// This rank's node: the ranks that MPI finds able to share memory, which is normally one host.
    /// Nodes are numbered from 0, by their lowest rank.
    pub fn node(&self) -> usize {
        self.group().nodes.part_of(self.rank())
    }

    /// The node of `rank`, or `None` if there is no such rank.
    pub fn node_of(&self, rank: usize) -> Option<usize> {
        (rank < self.size()).then(|| self.group().nodes.part_of(rank))
    }

    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.group().nodes.count()
    }

    /// This rank's position among the ranks on its node.
    pub fn node_rank(&self) -> usize {
        self.group().nodes.index_in_part(self.rank())
    }

    /// The number of ranks on this rank's node.
    pub fn node_size(&self) -> usize {
        self.group().nodes.members(self.node()).len()
    }

    /// What this rank has sent and received so far, on this and every other `Comm`.
    pub fn traffic(&self) -> Traffic {
        *self.state().traffic.borrow()
    }

    /// Serves the peers, and advances all that is in flight on any `Comm`. Local, and it never waits.
    ///
    /// Every call does some of that. Make this one now and then during a long computation, if
    /// requests are pending or other nodes use this rank's windows.
    pub fn progress(&self) -> Result<()> {
        let _call = self.waiter().time_call("progress");
        self.state().host.checkpoint()?;
        self.engine().catch_up();
        self.state().check_interruption()
    }

    /// Names a part of the program, which lasts until the guard is dropped. Local.
    ///
    /// A [profile](crate::profile) times it, and the report of a stuck job says which region each rank
    /// is in. Regions nest, to a depth of 32, and may differ between ranks. They belong to the rank, so
    /// any of its `Comm`s will do.
    ///
    /// ```
    /// fn step(comm: &hpc_comm::Comm) {
    ///     let _region = comm.region("forces"); // local; timed until dropped, when HPC_PROFILE is on
    /// }
    /// ```
    #[inline]
    pub fn region(&self, name: &str) -> Region {
        Region::start(&self.engine().state, name)
    }

    /// This rank's clock under [`Sim::predict`](crate::Sim::predict), and `None` anywhere else.
    pub fn simulated_time(&self) -> Option<Duration> {
        self.state().host.simulator()?.spend(Duration::ZERO)
    }

    /// Moves that clock on, as if this rank had computed for so long. Anywhere else it does nothing.
    pub fn simulate_work(&self, time: Duration) {
        self.state().host.simulator().map(|simulator| simulator.spend(time));
    }

    /// Ends the whole job with a non-zero status, and a message that names this rank and `reason`.
    ///
    /// On threads and in the simulator this unwinds the rank's stack.
    pub fn abort(&self, reason: impl Display) -> ! {
        let (rank, reason) = (self.job_rank(self.rank()), reason.to_string());
        self.state().fail(rank, &reason, || Error::failed(rank, format!("it aborted: {reason}")));
        std::panic::resume_unwind(Box::new("the job was aborted"))
    }

    /// The number that `rank` has in the whole job.
    pub(crate) fn job_rank(&self, rank: usize) -> usize {
        self.endpoint().job_rank(self.group().address(rank))
    }

    /// Notes that all ranks have an error with this `text`. `error` counts ranks in the whole job.
    pub(crate) fn remember_agreed(&self, text: String, error: Error) {
        let is_reporter = self.rank() == 0;
        self.state().agreed_errors.remember(Agreed { text, error, is_reporter });
    }

    #[inline]
    pub(crate) fn channel(&self) -> &Channel {
        &self.0.channel
    }

    #[inline]
    pub(crate) fn group(&self) -> &Rc<Group> {
        self.channel().group()
    }

    #[inline]
    pub(crate) fn shm_groups(&self) -> &Partition {
        &self.0.shm_groups
    }

    #[inline]
    pub(crate) fn turns(&self) -> &Turns {
        &self.0.turns
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> &Rc<Endpoint> {
        self.channel().endpoint()
    }

    #[inline]
    pub(crate) fn waiter(&self) -> &Waiter {
        &self.0.waiter
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.waiter.engine
    }

    #[inline]
    pub(crate) fn state(&self) -> &RankState {
        &self.endpoint().state
    }
}

impl std::fmt::Debug for Comm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut comm = f.debug_struct("Comm");
        comm.field("rank", &self.rank())
            .field("size", &self.size())
            .field("node", &self.node())
            .finish()
    }
}
