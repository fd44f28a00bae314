//! Buffers from one rank to one other, by the fastest route.
//!
//! A *link* has a sending end and a receiving end, and carries at most one message in each *round*.
//! Its owner numbers the rounds upwards, alike at both ends. The sender packs a *draft*, which lies in
//! shared memory where that is possible, and the receiver reads it in place. What bypasses shared
//! memory is *mail* on a channel, which all links of one owner share and nothing else uses. The link
//! holds back a sender that runs ahead, counts its data as traffic, and says whom it waits for. Once in
//! [`REVIEW_PERIOD`] rounds the owner has each end *review* its memory.

pub use crate::link::connect::connect;
pub use crate::link::draft::Draft;
pub use crate::link::rx::LinkRx;
pub use crate::link::sizing::REVIEW_PERIOD;
pub use crate::link::tx::{LinkTx, route};
pub use crate::link::wire::Mail;
