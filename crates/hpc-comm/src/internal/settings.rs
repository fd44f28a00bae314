//! The spellings that all environment variables accept, and what a launcher's variables mean.

pub use crate::base::settings::launcher::{is_child_of_a_rank, is_in_slurm_s_shell};
pub use crate::base::settings::spelling::{parse_variable, size, switch};
pub use crate::base::settings::time::limit as time_limit;
