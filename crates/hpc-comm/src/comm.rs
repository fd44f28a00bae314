//! The communicator: its ranks, their nodes, and the calls that make new ones.

use std::fmt::Display;
use std::rc::Rc;

use crate::collective::call::Call;
use crate::collective::session::{Turns, agree, collective};
use crate::connect::{self, Ports};
use crate::error::{Error, Result};
use crate::group::{Group, Partition};
use crate::net::channel::Channel;
use crate::net::endpoint::Endpoint;
use crate::p2p::Post;
use crate::runtime::Runtime;
use crate::runtime::blame::Agreed;
use crate::traffic::Traffic;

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
/// all get [`Error::Mismatch`].
#[derive(Clone)]
pub struct Comm(pub(crate) Rc<State>);

pub(crate) struct State {
    pub channel: Channel,
    /// The groups of ranks that share memory. Each lies inside one node.
    pub cells: Rc<Partition>,
    pub turns: Turns,
    pub post: Post,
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
        *self.runtime().traffic.borrow()
    }

    /// Returns once every rank has called it. Collective.
    pub fn barrier(&self) -> Result<()> {
        agree(self, &Call::new("barrier"))
    }

    /// Shares the outcome of a local step: each rank gets its own value if all succeeded, and
    /// otherwise the same [`Error::Failed`]. Collective.
    ///
    /// ```
    /// let errors = hpc_comm::Threads::new(2).run(|comm| {
    ///     let text = ["4", "four"][comm.rank()];
    ///     Ok(comm.agree(text.parse::<u32>()).unwrap_err().to_string())
    /// })?;
    /// assert_eq!(errors, ["rank 1 failed: invalid digit found in string"; 2]);
    /// # Ok::<(), hpc_comm::Error>(())
    /// ```
    pub fn agree<T>(&self, outcome: Result<T, impl Display>) -> Result<T> {
        agree(self, &Call::new("agree").failing(outcome.as_ref().err()))?;
        outcome.map_err(|cause| Error::failed(self.rank(), cause))
    }

    /// A communicator of the ranks that pass the same `colour`, ordered by `key` and then by their
    /// rank here. Collective.
    pub fn split(&self, colour: usize, key: usize) -> Result<Self> {
        collective(self, "split", async |session| {
            let ports = Ports::open(self.endpoint(), session.new_id());
            let mut members = Vec::new();
            let choice = [colour, key];
            let visit = |rank, bytes: &[u8]| {
                let [theirs, key] = bytemuck::pod_read_unaligned::<[usize; 2]>(bytes);
                members.extend((theirs == colour).then_some((key, rank)));
            };
            session.allgather(&Call::new("split"), bytemuck::bytes_of(&choice), visit).await?;
            members.sort_unstable();
            let (old, ranks) = (self.group(), members.iter().map(|&(_, rank)| rank));
            let group = Group {
                rank: members.partition_point(|&member| member < (key, old.rank)),
                addresses: Some(ranks.clone().map(|rank| old.address(rank) as u32).collect()),
                nodes: Rc::new(Partition::from_labels(ranks.map(|rank| old.nodes.part_of(rank)))),
            };
            connect::establish(ports, &Rc::new(group)).await
        })
    }

    /// A communicator of the same ranks, whose calls and messages never meet this one's. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        collective(self, "duplicate", async |session| {
            let ports = Ports::open(self.endpoint(), session.new_id());
            session.agree(&Call::new("duplicate")).await?;
            connect::establish(ports, self.group()).await
        })
    }

    /// Ends the whole job with a non-zero status, and a message that names this rank and `reason`.
    ///
    /// On threads and in the simulator this unwinds the rank's stack.
    pub fn abort(&self, reason: impl Display) -> ! {
        let (rank, reason) = (self.job_rank(self.rank()), reason.to_string());
        self.runtime().fail(rank, &reason, || Error::failed(rank, format!("it aborted: {reason}")));
        std::panic::resume_unwind(Box::new("the job was aborted"))
    }

    /// The number that `rank` has in the whole job.
    pub(crate) fn job_rank(&self, rank: usize) -> usize {
        self.endpoint().job_rank(self.group().address(rank))
    }

    /// Notes that all ranks have an error with this `text`. `error` counts ranks in the whole job.
    pub(crate) fn remember_agreed(&self, text: String, error: Error) {
        let is_reporter = self.rank() == 0;
        self.runtime().agreed_errors.remember(Agreed { text, error, is_reporter });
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
    pub(crate) fn cells(&self) -> &Partition {
        &self.0.cells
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
    pub(crate) fn runtime(&self) -> &Runtime {
        &self.endpoint().runtime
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
