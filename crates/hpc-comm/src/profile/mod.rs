//! Where a job's time went, and which ranks kept the others waiting.
//!
//! With `HPC_PROFILE=on`, a job prints its profile at its end. `HPC_PROFILE_DIR` also writes it as JSON
//! and as a web page, and `HPC_TRACE=on` adds a timeline. The library's calls are timed without being
//! asked, and [`Comm::region`](crate::Comm::region) names the program's own parts.
//!
//! A program can also take the figures itself:
//!
//! ```
//! use std::time::Duration;
//!
//! use hpc_comm::{CostModel, Sim};
//!
//! Sim::new(8).predict(&CostModel::new(), |comm| {
//!     comm.start_profile()?;
//!     let forces = comm.region("forces");
//!     comm.simulate_work(Duration::from_secs(if comm.rank() == 5 { 3 } else { 1 }));
//!     drop(forces);
//!     comm.barrier()?;
//!     if let Some(profile) = comm.profile()? {
//!         println!("{profile}");
//!         assert_eq!(profile.lateness[0].rank, 5);
//!         assert_eq!(profile.regions[profile.lateness[0].region].name, "forces");
//!     }
//!     Ok(())
//! })?;
//! # Ok::<(), hpc_comm::SimError>(())
//! ```

mod clocks;
mod figures;
mod findings;
mod gather;
pub(crate) mod job;
mod json;
mod lateness;
mod merge;
mod messages;
mod page;
mod share;
mod table;
mod trace;
mod wording;

pub use self::figures::{Lateness, PairTraffic, Profile, RankTimes, RegionTimes, Spread};
pub use crate::record::scopes::RegionKind;
