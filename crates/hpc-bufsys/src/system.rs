//! The long-lived object: its peers, its buffers, and the start of a round.

use hpc_comm::Comm;
use hpc_comm::internal::progress::time_call;

use crate::declare::declare;
use crate::error::{Error, Result, check_rank, invalid};
use crate::exchange::Exchange;
use crate::leavers::Leavers;
use crate::links::RoundStats;
use crate::packing::SendBuffer;
use crate::peers::{Mode, Peers, Plan};
use crate::round::Round;

/// A buffer for each peer, exchanged in rounds: pack, send, compute, and take what arrives.
///
/// Keep it from step to step: after a few rounds the ranks of a node pack into shared memory, and
/// rounds with declared peers allocate nothing. Peers must make the same number of rounds.
/// Only the calls that say so are collective.
///
/// ```
/// use hpc_bufsys::hpc_comm::{BoxError, Comm};
/// use hpc_bufsys::{BufferSystem, Peers};
///
/// fn exchange(comm: &Comm, left: usize, right: usize, edge: &[f64]) -> Result<(), BoxError> {
///     let mut buffers = BufferSystem::new(comm, Peers::symmetric([left, right]))?; // or Peers::discover()
///     buffers.to(right)?.put(&7_u64).put_slice(edge).serialize(&vec!["any", "serde value"])?;
///
///     let mut round = buffers.send_all()?; // compute here while it travels
///     while let Some(mut message) = round.recv()? {
///         if message.is_empty() {
///             continue; // every declared peer is heard from, with or without data
///         }
///         let (from, step): (usize, u64) = (message.source(), message.get()?);
///         let edge: &[f64] = message.get_slice()?; // borrowed in place
///         let words: Vec<String> = message.deserialize()?;
///         println!("{from}, step {step}: {edge:?} {words:?}");
///     }
///     Ok(())
/// }
/// # hpc_bufsys::hpc_comm::Threads::new(3)
/// #     .run(|comm| exchange(comm, (comm.rank() + 2) % 3, (comm.rank() + 1) % 3, &[0.5]))
/// #     .unwrap();
/// ```
pub struct BufferSystem {
    pub(crate) comm: Comm,
    mode: Mode,
    pub(crate) exchange: Exchange,
    checks_types: bool,
    pub(crate) leavers: Leavers,
}

impl BufferSystem {
    /// A system on `comm`, whose messages meet those of no other.
    ///
    /// Collective. All ranks must pass the same kind of [`Peers`], and declared peers must match:
    /// a rank sends to another exactly if that one receives from it. Otherwise all get one error.
    pub fn new(comm: &Comm, peers: Peers) -> Result<Self> {
        let (mode, is_by_node) = (peers.mode(), peers.is_by_node);
        let links = declare(comm, None, (mode, is_by_node), peers.plan(comm.size()))?;
        let exchange = Exchange::new(comm, links, mode == Mode::Discovered);
        Ok(Self {
            comm: comm.clone(),
            mode,
            exchange,
            checks_types: false,
            leavers: Leavers::default(),
        })
    }

    /// Changes the peers, between rounds. Collective, with the rules of [`BufferSystem::new`].
    ///
    /// What has been packed stays, so it must be for ranks that are still peers. After an error the
    /// old peers hold.
    pub fn set_peers(&mut self, peers: Peers) -> Result<()> {
        self.exchange.drain(&self.comm)?;
        let (mode, is_by_node) = (peers.mode(), peers.is_by_node);
        let plan = peers.plan(self.comm.size()).and_then(|plan| self.check_change(mode, plan));
        let links =
            declare(&self.comm, Some(&self.exchange.context.channel), (mode, is_by_node), plan)?;
        let fresh = Exchange::new(&self.comm, links, mode == Mode::Discovered);
        let mut old = std::mem::replace(&mut self.exchange, fresh);
        if self.mode == Mode::Declared || mode == Mode::Declared {
            // An empty buffer for a declared peer is no message of the user's.
            old.outbound.discard(|buffer| buffer.is_empty());
        }
        self.exchange.outbound.inherit(&self.exchange.context, old.outbound);
        (self.mode, self.exchange.context.counts) = (mode, old.context.counts);
        Ok(())
    }

    fn check_change(&mut self, mode: Mode, plan: Plan) -> Result<Plan> {
        self.take_refusal()?;
        if self.exchange.is_sending() {
            return Err(invalid("the peers cannot change between a send and its send_all"));
        }
        let is_stranded = |buffer: &SendBuffer<'_>| {
            !buffer.is_empty() && plan.destinations.binary_search(&buffer.dest()).is_err()
        };
        match self.exchange.outbound.open_buffers().find(is_stranded) {
            Some(buffer) if mode == Mode::Declared => Err(invalid(format!(
                "data is packed for rank {}, which is not among the new peers",
                buffer.dest()
            ))),
            _ => Ok(plan),
        }
    }

    /// Tags each item of the buffers that this rank starts from now on with its type, so that
    /// unpacking another type is [`Error::WrongType`]. It is off by default, as it is slower.
    ///
    /// Types are compared by name. Among serde values, `&T` passes for `T`, `str` for `String` and
    /// `[T]` for `Vec<T>`. Tags count towards no size.
    pub fn check_types(&mut self, is_on: bool) {
        self.checks_types = is_on;
    }

    /// The buffer for `rank` in the coming round. Each call adds to the same one, and none waits.
    ///
    /// Unless the peers are declared, this is what makes `rank` get a message, even an empty one.
    #[inline]
    pub fn to(&mut self, rank: usize) -> Result<SendBuffer<'_>> {
        let position = self.position(rank)?;
        match self.exchange.outbound.open(position, self.checks_types) {
            Some(buffer) => Ok(buffer),
            None => Err(Error::AlreadySent { receiver: rank }),
        }
    }

    #[inline]
    fn position(&mut self, rank: usize) -> Result<usize> {
        self.exchange.outbound.position(rank).map_or_else(|| self.add_peer(rank), Ok)
    }

    pub(crate) fn check_destination(&self, rank: usize) -> Result<()> {
        if self.mode == Mode::Declared && self.exchange.outbound.position(rank).is_none() {
            check_rank(rank, self.comm.size())?;
            return Err(Error::Undeclared { sender: self.comm.rank(), receiver: rank });
        }
        check_rank(rank, self.comm.size())
    }

    fn add_peer(&mut self, rank: usize) -> Result<usize> {
        self.check_destination(rank)?;
        Ok(self.exchange.outbound.add(&self.exchange.context, rank))
    }

    /// All unsent buffers at once, to pack on several threads: those of the declared peers in rank
    /// order, or else those that [`BufferSystem::to`] has started, in no set order.
    ///
    /// ```
    /// use rayon::prelude::*;
    ///
    /// fn pack(buffers: &mut hpc_bufsys::BufferSystem, edges: &[Vec<f64>]) {
    ///     buffers.to_each().collect::<Vec<_>>().into_par_iter().for_each(|mut buffer| {
    ///         buffer.put_slice(&edges[buffer.dest()]);
    ///     });
    /// }
    /// ```
    pub fn to_each(&mut self) -> impl Iterator<Item = SendBuffer<'_>> {
        self.open_declared();
        self.exchange.outbound.open_buffers()
    }

    #[inline]
    fn open_declared(&mut self) {
        if self.mode == Mode::Declared {
            self.exchange.outbound.open_all(self.checks_types);
        }
    }

    /// Discards what has been packed and not sent.
    pub fn clear(&mut self) {
        self.exchange.outbound.discard(|_| true);
    }

    /// Sends the buffer for `rank` ahead of the others. [`BufferSystem::send_all`] must follow.
    ///
    /// ```compile_fail,E0499
    /// fn late(buffers: &mut hpc_bufsys::BufferSystem) -> Result<(), hpc_bufsys::Error> {
    ///     let mut buffer = buffers.to(0)?;
    ///     buffers.send(0)?;
    ///     buffer.put(&1_u8); // it is in flight
    ///     Ok(())
    /// }
    /// ```
    pub fn send(&mut self, rank: usize) -> Result<()> {
        let _call = time_call(&self.comm, "BufferSystem::send");
        self.to(rank)?.take_refusal()?;
        self.declare_packed()?;
        self.to(rank)?;
        let position = self.position(rank)?;
        self.exchange.send(&self.comm, Some(position))
    }

    /// Sends all buffers that have not been sent, and an empty message to each other declared peer.
    ///
    /// With declared peers only those take part. Otherwise it is collective. The messages that come
    /// are taken from the [`Round`].
    ///
    /// It waits only for the rest of a round that was left early, and for a peer that has not yet
    /// started the round before this one.
    pub fn send_all(&mut self) -> Result<Round<'_>> {
        let _call = time_call(&self.comm, "BufferSystem::send_all");
        self.take_refusal()?;
        self.declare_packed()?;
        self.open_declared();
        self.exchange.send(&self.comm, None)?;
        self.exchange.start_receiving();
        Ok(Round { comm: &self.comm, exchange: &mut self.exchange })
    }

    /// Fails if an item was left out of an unsent buffer, and the user has not been told.
    #[inline]
    pub(crate) fn take_refusal(&mut self) -> Result<()> {
        self.exchange.outbound.open_buffers().try_for_each(|mut buffer| buffer.take_refusal())
    }

    #[inline]
    fn declare_packed(&mut self) -> Result<()> {
        if self.mode != Mode::Packed {
            return Ok(());
        }
        let packed = Peers::symmetric(self.to_each().map(|buffer| buffer.dest()));
        self.set_peers(packed)
    }

    /// The counts of the last round that was started. They are complete once it has finished.
    pub fn last_round(&self) -> RoundStats {
        self.exchange.context.counts
    }
}

impl std::fmt::Debug for BufferSystem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut system = f.debug_struct("BufferSystem");
        system.field("comm", &self.comm).field("peers", &self.mode).finish_non_exhaustive()
    }
}
