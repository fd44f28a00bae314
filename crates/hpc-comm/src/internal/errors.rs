//! Errors that travel between ranks.

pub use crate::base::error::describe;
pub use crate::base::print::TIME_TO_FORWARD_OUTPUT;
pub use crate::collective::signature::failure_detail;
use crate::comm::handle::Comm;
pub use crate::state::rank::TIME_TO_REPORT;

/// Hands back an `error` of a crate's own type that all ranks of `comm` have. Should it end the job,
/// only one rank prints it, and only the `culprit` is blamed, in the words given with it.
pub fn agreed<E: std::fmt::Display>(comm: &Comm, error: E, culprit: Option<(usize, String)>) -> E {
    let in_job = match culprit {
        Some((rank, cause)) => crate::Error::failed(comm.job_rank(rank), cause),
        None => crate::Error::Agreed { cause: error.to_string() },
    };
    comm.remember_agreed(error.to_string(), in_job);
    error
}
