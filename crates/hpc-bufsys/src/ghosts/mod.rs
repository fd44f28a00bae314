//! Ghost plans: which remote entries a rank mirrors, said once and used at every step.

mod indices;
mod round;
mod routes;

use bytemuck::Pod;
use hpc_collectives::Op;
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::progress::time_call;

use self::round::Side;
pub use self::round::{GhostRound, GhostSend};
use self::routes::{Routes, owners_of};
use crate::error::Result;
use crate::peers::Peers;
use crate::system::BufferSystem;

/// Ties each of a rank's *ghosts* to the entry that it mirrors, which some rank owns. It is what
/// PETSc calls a star forest, with own entries as roots and ghosts as leaves.
///
/// One plan serves fields of any plain-data type. A round is one message to each peer, and allocates
/// nothing once warm, for messages of up to 32 MiB. Two ranks are peers if either mirrors an entry of the other. A rank may have up
/// to 2³² − 1 entries, and as many ghosts.
///
/// ```
/// use hpc_bufsys::GhostPlan;
/// use hpc_collectives::Sum;
///
/// # hpc_bufsys::hpc_comm::Threads::new(3).run(|comm| {
/// // Each rank owns ten entries, and mirrors the first of the next rank.
/// let next = (comm.rank() + 1) % comm.size();
/// let mut plan = GhostPlan::from_global(comm, 10, &[10 * next as u64])?;
/// let (mut own, mut ghosts) = ([comm.rank(); 10], [0]);
/// plan.forward(&own, &mut ghosts)?;
/// assert_eq!(ghosts, [next]);
/// plan.reverse(&[100], &mut own, Sum)?;
/// assert_eq!(own[0], comm.rank() + 100);
/// # Ok(()) }).unwrap();
/// ```
pub struct GhostPlan {
    buffers: BufferSystem,
    routes: Routes,
}

impl GhostPlan {
    /// A plan in which ranks own consecutive global indices, this one `owned` of them, and ghost `i`
    /// mirrors the entry `wanted[i]`. Any order, repeats and own entries are fine.
    ///
    /// Collective. An index out of range is [`NoSuchEntry`](crate::Error::NoSuchEntry) on all ranks.
    pub fn from_global(comm: &Comm, owned: usize, wanted: &[u64]) -> Result<Self> {
        let _call = time_call(comm, "GhostPlan::from_global");
        Self::from_owners(comm, owned, &owners_of(comm, owned, wanted)?)
    }

    /// A plan in which this rank has `owned` entries, and ghost `i` mirrors `wanted[i]`: a rank, and
    /// an index among that rank's entries. Collective, like [`from_global`](Self::from_global).
    pub fn from_owners(comm: &Comm, owned: usize, wanted: &[(usize, usize)]) -> Result<Self> {
        let _call = time_call(comm, "GhostPlan::from_owners");
        Self::new(comm, Routes::from_owners(comm, owned, wanted)?)
    }

    /// A plan in which the owners say who mirrors their entries, as in a particle code. Each of the
    /// `exports` is a rank, and the index of the entry of which that rank gets a ghost. Ghosts are
    /// numbered by their owners' ranks, and then in the order of the exports.
    ///
    /// Collective, like [`from_global`](Self::from_global).
    pub fn from_exports(comm: &Comm, owned: usize, exports: &[(usize, usize)]) -> Result<Self> {
        let _call = time_call(comm, "GhostPlan::from_exports");
        let call = Signature::new("GhostPlan::from_exports");
        Self::new(comm, Routes::from_exports(comm, call, (owned, exports), None)?.0)
    }

    fn new(comm: &Comm, routes: Routes) -> Result<Self> {
        Ok(Self { buffers: BufferSystem::new(comm, peers(&routes))?, routes })
    }

    /// Turns this into the plan that [`from_exports`](Self::from_exports) would make. That is much
    /// faster as long as no rank gains a peer, since the links stay. Collective. After an error the
    /// old plan holds.
    pub fn set_exports(&mut self, owned: usize, exports: &[(usize, usize)]) -> Result<()> {
        let _call = time_call(&self.buffers.comm, "GhostPlan::set_exports");
        let (comm, id) = (self.buffers.comm.clone(), self.buffers.exchange.context.channel.id());
        let call = Signature::new("GhostPlan::set_exports").same("plan", id);
        let old = Some((&self.routes, &mut self.buffers));
        let (routes, needs_links) = Routes::from_exports(&comm, call, (owned, exports), old)?;
        if needs_links {
            self.buffers.clear();
            self.buffers.set_peers(peers(&routes))?;
        }
        self.routes = routes;
        Ok(())
    }

    /// The number of this rank's own entries. Local.
    pub fn owned(&self) -> usize {
        self.routes.owned
    }

    /// The number of this rank's ghosts. Local.
    pub fn ghosts(&self) -> usize {
        self.routes.ghosts
    }

    /// Gives each ghost its owner's value. It is one round, as in [`GhostSend::send`].
    #[inline]
    pub fn forward<T: Pod>(&mut self, own: &[T], ghosts: &mut [T]) -> Result<()> {
        let _call = time_call(&self.buffers.comm, "GhostPlan::forward");
        let send = self.start_forward().expecting(Side::Ghosts, ghosts.len());
        send.field(own).send()?.copy_to(ghosts).map(drop)
    }

    /// Combines each ghost into its owner's entry by `op`, with the same bits whatever the order of
    /// arrival. It is one round, as in [`GhostSend::send`].
    #[inline]
    pub fn reverse<T: Pod>(&mut self, ghosts: &[T], own: &mut [T], op: impl Op<T>) -> Result<()> {
        let _call = time_call(&self.buffers.comm, "GhostPlan::reverse");
        let send = self.start_reverse().expecting(Side::Own, own.len());
        send.field(ghosts).send()?.combine_with(own, op).map(drop)
    }

    /// Starts a round from the owners to the ghosts, for several fields or with work in between. Local.
    ///
    /// ```
    /// # fn step(plan: &mut hpc_bufsys::GhostPlan, [x, ghost_x]: [&mut [f64]; 2],
    /// #     [bonds, ghost_bonds]: [&mut [Vec<u32>]; 2]) -> Result<(), hpc_bufsys::Error> {
    /// let mut round = plan.start_forward().field(x).lists(|atom| &bonds[atom]).send()?;
    /// x.fill(0.0); // any work, even on the values that were sent
    /// round.copy_to(ghost_x)?.for_each_list(|ghost, list| ghost_bonds[ghost] = list.to_vec())?;
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn start_forward(&mut self) -> GhostSend<'_> {
        GhostSend::new(&mut self.buffers, &mut self.routes, Side::Own)
    }

    /// Starts a round from the ghosts to their owners, as [`start_forward`](Self::start_forward) does.
    #[inline]
    pub fn start_reverse(&mut self) -> GhostSend<'_> {
        GhostSend::new(&mut self.buffers, &mut self.routes, Side::Ghosts)
    }
}

/// Messages go both ways in every round, so a failure reaches all peers and none runs ahead.
fn peers(routes: &Routes) -> Peers {
    Peers::symmetric(routes.peers.iter().copied())
}

impl std::fmt::Debug for GhostPlan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Routes { owned, ghosts, peers, .. } = &self.routes;
        f.debug_struct("GhostPlan")
            .field("owned", owned)
            .field("ghosts", ghosts)
            .field("peers", peers)
            .finish()
    }
}
