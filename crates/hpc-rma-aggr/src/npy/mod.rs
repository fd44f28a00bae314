//! One global N-d array in a NumPy `.npy` file, of which each rank has a block.
//!
//! ```
//! use hpc_rma_aggr::npy::{ArrayPlan, Header};
//! use hpc_rma_aggr::{Block, Config};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("field.npy");
//! // Three ranks write two columns each.
//! hpc_comm::Threads::new(3).run(|comm| {
//!     let block = Block::new(&[2, 6], &[0..2, 2 * comm.rank()..2 * comm.rank() + 2]); // shape, ranges
//!     let mine = [comm.rank() as f64; 4];
//!     Ok(ArrayPlan::new(comm, &Config::new(), &block)?.create(&path, &mine)?)
//! })?;
//!
//! // Two ranks read a row each.
//! hpc_comm::Threads::new(2).run(|comm| {
//!     let header = Header::read(comm, &path)?;
//!     let block = Block::new(header.shape(), &[comm.rank()..comm.rank() + 1, 0..header.shape()[1]]);
//!     let mut row = vec![0.0; header.shape()[1]];
//!     ArrayPlan::new(comm, &Config::new(), &block)?.read(&path, &mut row)?;
//!     assert_eq!(row, [0.0, 0.0, 1.0, 1.0, 2.0, 2.0]);
//!     Ok(())
//! })?;
//! # Ok::<(), hpc_comm::BoxError>(())
//! ```

mod array_plan;
mod element;
mod header;
mod literal;

pub use array_plan::ArrayPlan;
pub use element::Element;
pub use header::Header;
