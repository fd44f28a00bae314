//! The six strategies and their names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// How an aggregator's node is chosen among those of the ranks that contribute to it.
///
/// It prints and parses as TAPIOCA's name, such as `TOPOLOGY_AWARE`, in any letter case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Strategy {
    /// The fewest hops to storage.
    ShortestPath,
    /// The most hops to storage.
    LongestPath,
    /// The least cost of gathering and then writing. Each hop of each transfer costs the latency,
    /// plus its bytes divided by the bandwidth.
    #[default]
    TopologyAware,
    /// The least load on the busiest link, counting the aggregators already placed.
    ContentionAware,
    /// Evenly spread over the nodes.
    Uniform,
    /// At random, from a seed.
    Random,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: &[Self] = &[
        Self::ShortestPath,
        Self::LongestPath,
        Self::TopologyAware,
        Self::ContentionAware,
        Self::Uniform,
        Self::Random,
    ];

    pub(crate) const CHOICES: &str =
        "SHORTEST_PATH, LONGEST_PATH, TOPOLOGY_AWARE, CONTENTION_AWARE, UNIFORM or RANDOM";

    fn name(self) -> &'static str {
        match self {
            Self::ShortestPath => "SHORTEST_PATH",
            Self::LongestPath => "LONGEST_PATH",
            Self::TopologyAware => "TOPOLOGY_AWARE",
            Self::ContentionAware => "CONTENTION_AWARE",
            Self::Uniform => "UNIFORM",
            Self::Random => "RANDOM",
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Strategy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let letters = |name: &str| name.trim().replace(['_', '-', ' '], "").to_lowercase();
        let found = Self::ALL.iter().find(|strategy| letters(strategy.name()) == letters(text));
        let cause = || format!("the strategy is {text:?}, but must be {}", Self::CHOICES);
        found.copied().ok_or_else(|| Error::InvalidArgument(cause()))
    }
}

#[doc(hidden)]
impl TryFrom<String> for Strategy {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

#[doc(hidden)]
impl From<Strategy> for String {
    fn from(strategy: Strategy) -> Self {
        strategy.to_string()
    }
}
