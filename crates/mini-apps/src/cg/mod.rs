//! Conjugate gradients. With exact sums, every bit is the same on any number of ranks.

mod matrix;
mod parallel;
mod solver;

pub use self::matrix::Matrix;
pub use self::parallel::run;
pub use self::solver::Solver;
