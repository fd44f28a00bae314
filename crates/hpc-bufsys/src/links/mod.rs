//! One rank's links to and from its peers, and where each one's message of the round stands.

mod context;
mod inbound;
mod outbound;
mod table;

pub(crate) use self::context::Context;
pub use self::context::RoundStats;
pub(crate) use self::inbound::{Inbound, Order};
pub(crate) use self::outbound::Outbound;
