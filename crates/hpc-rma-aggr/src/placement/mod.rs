//! Where aggregators go: the strategies, as pure functions over a [`Topology`].
//!
//! A [`Plan`](crate::Plan) calls [`place`] by itself. Call it directly to try a strategy on a
//! network without starting any ranks: every call in this module is local.
//!
//! ```
//! use hpc_rma_aggr::placement::{Graph, Share, Strategy, place};
//!
//! let ring = Graph::torus(&[8], &[5])?; // storage hangs on node 5
//! let shares: Vec<_> = (0..8).map(|node| Share::new(node, 1000)).collect();
//! let placement = place(Strategy::ShortestPath, 0, &ring, &[shares]);
//! assert_eq!(placement.sites[0].map(|site| site.node), Some(5));
//! # Ok::<(), hpc_rma_aggr::Error>(())
//! ```

mod election;
mod graph;
mod host_list;
mod strategy;
mod topology;
mod tree;

pub use election::{Placement, Share, Site, place};
pub use graph::Graph;
pub use strategy::Strategy;
pub use topology::{Host, Topology};
pub(crate) use tree::{Address, Tree};
