//! What a job asks for.

use crate::Error;

/// What happens on a node with too few GPUs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// No GPU is shared. Surplus ranks get fewer than they asked for, or none.
    #[default]
    Private,
    /// No GPU is shared. If one rank would get too few, all get [`Error::TooFewGpus`].
    Require,
    /// Ranks share GPUs, as evenly as what they see allows.
    ///
    /// A GPU in exclusive mode still goes to one rank only. So a rank that sees only such GPUs, or
    /// fewer than it asked for, may get too few.
    Share,
}

/// What a job asks for. It must be the same on every rank. Its methods are local.
///
/// The default is one private GPU for each rank, as far as they go.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(crate) policy: Policy,
    pub(crate) gpus_per_rank: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { policy: Policy::default(), gpus_per_rank: 1 }
    }
}

impl Config {
    /// Sets what happens on a node with too few GPUs.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Asks for `count` different GPUs for each rank, at least 1.
    ///
    /// With [`Policy::Private`], `usize::MAX` divides all of a node's GPUs among its ranks.
    pub fn gpus_per_rank(self, count: usize) -> Self {
        Self { gpus_per_rank: count, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.gpus_per_rank {
            0 => Err(Error::InvalidArgument("gpus_per_rank is 0, but must be at least 1".into())),
            _ => Ok(()),
        }
    }
}
