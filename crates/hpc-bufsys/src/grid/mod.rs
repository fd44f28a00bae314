//! Cartesian grids of ranks, and exchanges by direction on them.

mod directed;
mod geometry;
mod numbering;

pub use self::directed::{Arrival, DirectedExchange, DirectedRound, Stencil};
pub use self::geometry::Grid;
