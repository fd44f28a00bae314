//! An exchange with the neighbours on a grid, by direction.
//!
//! The directions that lead to one rank share a message. Each one's *part* is followed by its length,
//! so the parts are found from the end.

use std::array::from_fn;
use std::collections::BTreeMap;

use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::progress::time_call;

use super::geometry::Grid;
use crate::error::{Result, invalid};
use crate::packing::{Message, SendBuffer};
use crate::peers::Peers;
use crate::system::BufferSystem;

/// Each axis triples the directions that include the corners.
const MOST_AXES: usize = 12;

/// Which neighbours a [`DirectedExchange`] reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stencil {
    /// Those one step away along one axis: 6 in three dimensions.
    Faces,
    /// Those one step away along one or two axes: 18 in three dimensions.
    Edges,
    /// All that touch: 26 in three dimensions. The grid may have up to 12 axes.
    Corners,
}

impl Stencil {
    /// In ascending order.
    fn directions<const N: usize>(self) -> Result<Vec<[isize; N]>> {
        let (most_steps, mut all) = ([1, 2, N][self as usize], vec![[0; N]]);
        if most_steps > MOST_AXES {
            return Err(invalid(format!(
                "{N} axes have more than the 3^{MOST_AXES} directions allowed"
            )));
        }
        for axis in 0..N {
            let steps = |old: [isize; N]| {
                [-1, 0, 1].map(|step| from_fn(|at| if at == axis { step } else { old[at] }))
            };
            all = all.into_iter().flat_map(steps).collect();
            all.retain(|direction| {
                direction.iter().filter(|&&step| step != 0).count() <= most_steps
            });
        }
        all.retain(|&direction| direction != [0; N]);
        Ok(all)
    }
}

/// Where a message of a [`DirectedRound`] has come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arrival<const N: usize> {
    /// The step from this rank to the sender. The sender has packed for the opposite direction.
    pub direction: [isize; N],
    /// Along each axis, 1 or −1 if that step crosses the upper or the lower end of a periodic axis, and
    /// otherwise 0. Add this many lengths of the domain to a position that has come.
    pub wraps: [isize; N],
}

/// Exchanges one message in each direction of a [`Stencil`], with the neighbours on a [`Grid`].
///
/// It is right on any number of ranks: where several directions lead to one rank, or to this one,
/// each still has its own message. Directions that lead off the grid have none.
///
/// ```
/// use hpc_bufsys::{DirectedExchange, Grid, Stencil};
///
/// # hpc_bufsys::hpc_comm::Threads::new(2).run(|comm| {
/// let grid = Grid::new(comm.size(), [true])?;
/// let mut halo = DirectedExchange::new(comm, &grid, Stencil::Faces)?;
/// let x = comm.rank() as isize;
/// let mut round = halo.send_all(|_direction, buffer| Ok(_ = buffer.put(&x)))?;
/// while let Some((from, mut message)) = round.recv()? {
///     let unwrapped = message.get::<isize>()? + from.wraps[0] * comm.size() as isize;
///     assert_eq!(unwrapped, x + from.direction[0]);
/// }
/// # Ok(()) }).unwrap();
/// ```
pub struct DirectedExchange<const N: usize> {
    buffers: BufferSystem,
    /// For each peer in rank order, the directions that lead to it, ascending.
    peers: Vec<Vec<Arrival<N>>>,
}

impl<const N: usize> DirectedExchange<N> {
    /// Collective, with the same `grid` and `stencil` on all ranks.
    pub fn new(comm: &Comm, grid: &Grid<N>, stencil: Stencil) -> Result<Self> {
        let directions = stencil.directions::<N>();
        let call = Signature::new("DirectedExchange::new").same("stencil", format!("{stencil:?}"));
        let here = grid.agree(comm, call.failing(directions.as_ref().err()))?;
        let mut peers = BTreeMap::<usize, Vec<Arrival<N>>>::new();
        for direction in directions? {
            let Some(rank) = grid.neighbour(comm.rank(), direction) else { continue };
            let wraps = from_fn(|axis| {
                (here[axis] as isize + direction[axis]).div_euclid(grid.shape()[axis] as isize)
            });
            peers.entry(rank).or_default().push(Arrival { direction, wraps });
        }
        let buffers = BufferSystem::new(comm, Peers::symmetric(peers.keys().copied()))?;
        Ok(Self { buffers, peers: peers.into_values().collect() })
    }

    /// Has `pack` fill the buffer of each direction that has a neighbour, and sends them all. Every
    /// rank must make the same number of rounds, but each waits for its neighbours only.
    ///
    /// If `pack` fails, nothing is sent, and no round has been made.
    pub fn send_all(
        &mut self,
        mut pack: impl FnMut([isize; N], &mut SendBuffer<'_>) -> Result<()>,
    ) -> Result<DirectedRound<'_, N>> {
        let _call = time_call(&self.buffers.comm, "DirectedExchange::send_all");
        self.buffers.clear();
        for (mut buffer, arrivals) in self.buffers.to_each().zip(&self.peers) {
            for arrival in arrivals {
                buffer.remarks.start = buffer.draft.len;
                pack(arrival.direction, &mut buffer)?;
                buffer.put(&buffer.len());
            }
        }
        drop(self.buffers.send_all()?);
        Ok(DirectedRound {
            buffers: &mut self.buffers,
            peers: &self.peers,
            next: (0, 0),
            end: None,
        })
    }
}

/// A round of a [`DirectedExchange`] in flight. It may be dropped at any point: the next round then
/// discards the rest.
#[must_use = "the messages of a round that is dropped are discarded"]
pub struct DirectedRound<'a, const N: usize> {
    buffers: &'a mut BufferSystem,
    peers: &'a [Vec<Arrival<N>>],
    /// The positions of the peer and of the direction whose part comes next.
    next: (usize, usize),
    /// Where that part's length ends, unless it is the last in its message.
    end: Option<usize>,
}

impl<const N: usize> DirectedRound<'_, N> {
    /// The next direction's message, or `None` after the last. The first call waits for all of them,
    /// and their order is the same in every run. Local.
    #[inline]
    pub fn recv(&mut self) -> Result<Option<(Arrival<N>, Message<'_>)>> {
        let (peer, direction) = self.next;
        if self.next == (0, 0) {
            self.finish()?;
        }
        let Some(arrivals) = self.peers.get(peer) else { return Ok(None) };
        let whole =
            self.buffers.exchange.inbound.declared_messages().nth(peer).expect("it is a peer");
        // The sender's last direction is the opposite of this rank's first.
        let parts = &whole.bytes()[..self.end.unwrap_or(whole.len())];
        let (parts, len) = parts.split_last_chunk().expect("a part ends with its length");
        let len = usize::from_ne_bytes(*len);
        (self.next, self.end) = match direction + 1 < arrivals.len() {
            true => ((peer, direction + 1), Some(parts.len() - len)),
            false => ((peer + 1, 0), None),
        };
        Ok(Some((arrivals[direction], Message::new(whole.source(), parts, false).last(len))))
    }

    fn finish(&mut self) -> Result<()> {
        self.buffers.exchange.wait_for_end(&self.buffers.comm, "an exchange by direction")
    }
}

crate::round::waitable_round!([const N: usize] DirectedRound<'_, N>);

impl<const N: usize> std::fmt::Debug for DirectedExchange<N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DirectedExchange").field("buffers", &self.buffers).finish_non_exhaustive()
    }
}

impl<const N: usize> std::fmt::Debug for DirectedRound<'_, N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DirectedRound").finish_non_exhaustive()
    }
}
