//! The collectives that carry no data.

use std::fmt::Display;

use super::context::agree;
use super::signature::Signature;
use crate::base::error::{Error, ErrorKind, Result};
use crate::comm::handle::Comm;

impl Comm {
    /// Returns once every rank has called it. Collective.
    pub fn barrier(&self) -> Result<()> {
        agree(self, &Signature::new("barrier"))
    }

    /// Shares the outcome of a local step: each rank gets its own value if all succeeded, and
    /// otherwise the same [`Error::Failed`]. Collective.
    ///
    /// ```
    /// let errors = hpc_comm::Threads::new(2).run(|comm| {
    ///     let text = ["4", "four"][comm.rank()];
    ///     Ok(comm.agree(text.parse::<u32>()).unwrap_err().to_string())
    /// })?;
    /// assert_eq!(errors, ["rank 1 failed: invalid digit found in string"; 2]);
    /// # Ok::<(), hpc_comm::Error>(())
    /// ```
    pub fn agree<T>(&self, outcome: Result<T, impl Display>) -> Result<T> {
        agree(
            self,
            &Signature::new("agree").failing_as(ErrorKind::PeerFailed, outcome.as_ref().err()),
        )?;
        outcome.map_err(|cause| Error::failed(self.rank(), cause))
    }
}
