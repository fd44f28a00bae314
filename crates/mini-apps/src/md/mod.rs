//! Lennard-Jones molecular dynamics of a droplet that flies through a periodic box.
//!
//! The box is cut into cells along a Hilbert curve, and each rank owns one run of them. An *epoch* is
//! the ten steps for which the neighbour lists hold. Between epochs the atoms migrate, and now and then
//! the runs are cut anew.

mod parallel;
mod snapshots;
mod space;
mod system;

pub use self::parallel::run;
pub use self::snapshots::{restore, save};
pub use self::space::{Atom, CELLS, Space};
pub use self::system::{STEPS_IN_AN_EPOCH, System};
