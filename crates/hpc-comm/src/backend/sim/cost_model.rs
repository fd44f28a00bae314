//! The machine whose times the simulator predicts.

use std::time::Duration;

use crate::base::error::{Error, Result};

/// What messages and copies cost on a machine, for [`Sim::predict`](crate::Sim::predict).
/// Bandwidths are in bytes a second.
///
/// ```
/// use std::time::Duration;
///
/// use hpc_comm::{CostModel, Sim};
///
/// let ethernet = CostModel::new().off_node(Duration::from_micros(20), 125e6);
/// let prediction = Sim::new(2).ranks_per_node(1).predict(&ethernet, |comm| {
///     comm.simulate_work(Duration::from_millis(3));
///     match comm.rank() {
///         0 => comm.send(1, &vec![0_u8; 1_000_000])?,
///         _ => drop(comm.recv::<u8>(0)?),
///     }
///     Ok(())
/// })?;
/// assert_eq!(prediction.time.as_millis(), 3 + 8);
/// # Ok::<(), hpc_comm::SimError>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct CostModel {
    pub(super) on_node: (Duration, f64),
    pub(super) off_node: (Duration, f64),
    pub(super) rank_injection: f64,
    pub(super) node_injection: f64,
    pub(super) overhead: Duration,
    pub(super) work_factor: f64,
}

/// What [`Sim::predict`](crate::Sim::predict) returns.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Prediction<T> {
    /// What the program returned, in rank order.
    pub results: Vec<T>,
    /// From when all ranks have started the program until the last has finished it.
    pub time: Duration,
}

impl Default for CostModel {
    fn default() -> Self {
        Self {
            on_node: (Duration::from_nanos(200), 8e9),
            off_node: (Duration::from_nanos(1500), 25e9),
            rank_injection: 8e9,
            node_injection: 50e9,
            overhead: Duration::from_nanos(300),
            work_factor: 0.0,
        }
    }
}

impl CostModel {
    /// Round figures for nodes with two ports of 200 Gbit/s. Each method names its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// The time until a rank sees what another has written to shared memory, and how fast one rank
    /// copies to or from there: 200 ns and 8e9.
    pub fn on_node(self, latency: Duration, bandwidth: f64) -> Self {
        Self { on_node: (latency, bandwidth), ..self }
    }

    /// The time that an empty message is under way between nodes, and how fast one message moves:
    /// 1.5 µs and 25e9.
    pub fn off_node(self, latency: Duration, bandwidth: f64) -> Self {
        Self { off_node: (latency, bandwidth), ..self }
    }

    /// The most that one rank, and all ranks of a node together, can send to other nodes: 8e9 and 50e9.
    /// The same limits hold for what they receive.
    pub fn injection(self, rank: f64, node: f64) -> Self {
        Self { rank_injection: rank, node_injection: node, ..self }
    }

    /// The time that a message between nodes takes from its sender, and from its receiver: 300 ns.
    pub fn overhead(self, overhead: Duration) -> Self {
        Self { overhead, ..self }
    }

    /// Counts the real time that the program computes between its calls, times `factor`: 0.5 for cores
    /// that are twice as fast as this one. Pieces of under 50 µs are left out, since the simulator itself
    /// can take that long. The default is 0, so that only
    /// [`Comm::simulate_work`](crate::Comm::simulate_work) counts, and runs repeat exactly.
    pub fn real_work(self, factor: f64) -> Self {
        Self { work_factor: factor, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let bandwidths =
            [self.on_node.1, self.off_node.1, self.rank_injection, self.node_injection];
        let cause = match bandwidths.into_iter().find(|bandwidth| !(1.0..).contains(bandwidth)) {
            Some(bandwidth) => format!("a bandwidth of {bandwidth} is not 1 byte a second or more"),
            None if (0.0..1e9).contains(&self.work_factor) => return Ok(()),
            None => format!("a factor of {} for real work is not from 0 to 1e9", self.work_factor),
        };
        Err(Error::InvalidArgument(cause))
    }
}
