//! A 3-D FFT on pencils: each rank holds whole lines along the axis that is being transformed.

mod parallel;
mod transform;

pub use self::parallel::run;
pub use self::transform::{Complex, Transform};
