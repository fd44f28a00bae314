//! Settings, from code, from serde and from TAPIOCA's environment variables.

mod spelling;

use std::ffi::OsString;
use std::ops::RangeInclusive;

use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::settings::{parse_variable, size, switch};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::layout::DirectRule;
use crate::placement::Strategy;

const MIB: u64 = 1 << 20;
/// The largest page of x86, Arm, POWER and RISC-V. The others divide it, so nodes may differ.
const LARGEST_PAGE: u64 = 64 << 10;
/// The most that a domain grows to so that it holds both whole stripes and whole pages.
const LONGEST_COMMON_MULTIPLE: u64 = 16 * MIB;
const LONG_READ: u64 = 32 << 10;
const BUFFER_SIZES: RangeInclusive<u64> = 1..=1 << 40;
const SIZES: &str = "a size from 1 B to 1 TiB, such as 16M, 16 MiB or 16777216";
const COUNTS: &str = "a whole number from 1";
const SWITCHES: &str = "true or false";

/// How a [`Plan`](crate::Plan) aggregates and writes. It must be the same on all ranks. Its
/// methods are all local.
///
/// With serde, the keys are the names of the methods, and any key may be left out. In a text
/// format, a value may also be a string as [the variables](Self::from_env) take it, such as
/// `"16M"`.
///
/// ```
/// use hpc_rma_aggr::{Config, Strategy};
///
/// let config = Config::new().strategy(Strategy::Uniform).aggregators(8).stripe_size(1 << 20);
/// let json = r#"{"strategy": "uniform", "aggregators": 8, "stripe_size": "1M"}"#;
/// assert_eq!(config, serde_json::from_str(json)?);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Config {
    pub(crate) strategy: Strategy,
    #[serde(deserialize_with = "spelling::number")]
    pub(crate) seed: u64,
    #[serde(deserialize_with = "spelling::optional_count")]
    aggregators: Option<usize>,
    #[serde(deserialize_with = "spelling::optional_size")]
    buffer_size: Option<u64>,
    #[serde(deserialize_with = "spelling::optional_size")]
    stripe_size: Option<u64>,
    #[serde(deserialize_with = "spelling::optional_size")]
    direct_size: Option<u64>,
    #[serde(deserialize_with = "spelling::switch")]
    pub(crate) pipelining: bool,
    #[serde(deserialize_with = "spelling::switch")]
    pub(crate) sync: bool,
    #[serde(deserialize_with = "spelling::switch")]
    pub(crate) dev_null: bool,
    #[serde(deserialize_with = "spelling::size")]
    pub(crate) background_budget: u64,
    #[serde(skip)]
    page: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            seed: 0,
            aggregators: None,
            buffer_size: None,
            stripe_size: None,
            direct_size: None,
            pipelining: true,
            sync: true,
            dev_null: false,
            background_budget: 256 * MIB,
            page: LARGEST_PAGE,
        }
    }
}

impl Config {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The defaults, changed by those of these variables that are set and not empty. Letter case
    /// and spaces around a value do not matter.
    ///
    /// Local: a bad value is an error on this rank alone. A plan checks that the ranks' settings
    /// agree.
    ///
    /// | Variable | Value | Sets |
    /// |---|---|---|
    /// | `TAPIOCA_STRATEGY` | such as `TOPOLOGY_AWARE` | [`strategy`](Self::strategy) |
    /// | `TAPIOCA_NBAGGR` | from 1 | [`aggregators`](Self::aggregators) |
    /// | `TAPIOCA_BUFFERSIZE` | `16777216`, `16M` and `16 MiB` are equal; `16 MB` is 16,000,000 | [`buffer_size`](Self::buffer_size) |
    /// | `TAPIOCA_PIPELINING` | `true` or `false` (also `on`, `yes`, `1` and their opposites) | [`pipelining`](Self::pipelining) |
    /// | `TAPIOCA_DEVNULL` | the same | [`dev_null`](Self::dev_null) |
    /// | `TAPIOCA_COMMSPLIT` | the same | nothing: the election needs no communicators |
    pub fn from_env() -> Result<Self> {
        Self::from_variables(&|name| std::env::var_os(name))
    }

    fn from_variables(value_of: &dyn Fn(&str) -> Option<OsString>) -> Result<Self> {
        let default = Self::default();
        let flag = |name| parse_variable(name, value_of(name), SWITCHES, switch);
        flag("TAPIOCA_COMMSPLIT")?;
        let name = "TAPIOCA_STRATEGY";
        let strategy = parse_variable(name, value_of(name), Strategy::CHOICES, |s| s.parse().ok())?;
        let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
        let bytes = |text: &str| size(text).filter(|bytes| BUFFER_SIZES.contains(bytes));
        let (nbaggr, buffersize) = ("TAPIOCA_NBAGGR", "TAPIOCA_BUFFERSIZE");
        Ok(Self {
            strategy: strategy.unwrap_or(default.strategy),
            aggregators: parse_variable(nbaggr, value_of(nbaggr), COUNTS, count)?,
            buffer_size: parse_variable(buffersize, value_of(buffersize), SIZES, bytes)?,
            pipelining: flag("TAPIOCA_PIPELINING")?.unwrap_or(default.pipelining),
            dev_null: flag("TAPIOCA_DEVNULL")?.unwrap_or(default.dev_null),
            ..default
        })
    }

    /// How aggregators are placed. The default is [`Strategy::TopologyAware`].
    pub fn strategy(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }

    /// The seed of [`Strategy::Random`]. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The most aggregators to elect. The default is two for each node, up to 256. There are never
    /// more than ranks or domains.
    pub fn aggregators(self, count: usize) -> Self {
        Self { aggregators: Some(count), ..self }
    }

    /// The size of each of an aggregator's buffers, and so of a domain. The default is 256 KiB for
    /// each rank, rounded up to a power of two from 2 to 16 MiB.
    ///
    /// On several nodes it is rounded down to a multiple of 64 KiB, one at least, so that no two
    /// nodes write to one page.
    pub fn buffer_size(self, bytes: u64) -> Self {
        Self { buffer_size: Some(bytes), ..self }
    }

    /// The file system's stripe size. Domains are then rounded down to whole stripes, one at least,
    /// so that no two aggregators write to the same stripe.
    ///
    /// On several nodes, domains are multiples of 64 KiB as well. If no size up to 16 MiB is both,
    /// the stripe is rounded up to such a multiple.
    pub fn stripe_size(self, bytes: u64) -> Self {
        Self { stripe_size: Some(bytes), ..self }
    }

    /// Contiguous pieces of this size or more skip aggregation: their own rank reads and writes
    /// them. `u64::MAX` aggregates everything. On several nodes, writes still aggregate the pages
    /// or stripes that a piece fills only in part.
    ///
    /// The default is the size of a domain. By default, too, reads are not aggregated if the ranks'
    /// own would deliver 32 KiB or more each.
    pub fn direct_size(self, bytes: u64) -> Self {
        Self { direct_size: Some(bytes), ..self }
    }

    /// Whether an aggregator fills one buffer while a thread writes the other, which is the
    /// default. Otherwise it has one buffer and no thread.
    pub fn pipelining(self, pipelining: bool) -> Self {
        Self { pipelining, ..self }
    }

    /// Whether writes wait until the data is on stable storage, which is the default.
    ///
    /// Without that, a crash of the machine can lose both the old and the new file, and errors that
    /// a network file system reports late go unseen.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// Makes writes aggregate but touch no file, for timing the network alone. Each plan warns of
    /// it on standard error. Reads are not changed.
    pub fn dev_null(self, dev_null: bool) -> Self {
        Self { dev_null, ..self }
    }

    /// The most bytes that one rank keeps for one [`icreate`](crate::Plan::icreate), beside its
    /// buffers. Holes between the pieces of a domain count too. The default is 256 MiB.
    pub fn background_budget(self, bytes: u64) -> Self {
        Self { background_budget: bytes, ..self }
    }

    /// Pretends that pages have this size, so that tests get many domains out of a small file.
    #[cfg(feature = "fault-injection")]
    #[doc(hidden)]
    pub fn page_size(self, page: u64) -> Self {
        Self { page, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let refuse =
            |name, value: u64, expected| Err(format!("{name} is {value}, but must be {expected}"));
        if self.aggregators == Some(0) {
            return refuse("aggregators", 0, COUNTS);
        }
        for (name, size) in [("buffer_size", self.buffer_size), ("stripe_size", self.stripe_size)] {
            if let Some(size) = size.filter(|size| !BUFFER_SIZES.contains(size)) {
                return refuse(name, size, "from 1 B to 1 TiB");
            }
        }
        Ok(())
    }

    /// Requires all ranks of `call` to have these settings.
    pub(crate) fn same_in(&self, call: Signature) -> Signature {
        let text = |value: Option<u64>| value.map_or("the default".to_owned(), |v| v.to_string());
        let count = self.aggregators.map(|count| count as u64);
        call.same("strategy (TAPIOCA_STRATEGY)", self.strategy.to_string())
            .same("seed", self.seed)
            .same("number of aggregators (TAPIOCA_NBAGGR)", text(count))
            .same("buffer size (TAPIOCA_BUFFERSIZE)", text(self.buffer_size))
            .same("stripe size", text(self.stripe_size))
            .same("direct size", text(self.direct_size))
            .same("pipelining (TAPIOCA_PIPELINING)", self.pipelining.to_string())
            .same("syncing", self.sync.to_string())
            .same("discarding of data (TAPIOCA_DEVNULL)", self.dev_null.to_string())
            .same("background budget", self.background_budget)
    }

    pub(crate) fn most_aggregators(&self, comm: &Comm) -> usize {
        self.aggregators.unwrap_or((2 * comm.node_count()).min(256)).min(comm.size())
    }

    /// The size of the parts of a file that only one node may write to: whole pages and stripes.
    /// On a single node it is a stripe, which only one aggregator writes to.
    ///
    /// Two nodes should not write to one stripe, and on NFS must not write to one page: a client
    /// may send the whole page, and so wipe the other's bytes.
    fn granule(&self, nodes: usize) -> u64 {
        let (stripe, page) = (self.stripe_size.unwrap_or(1), if nodes > 1 { self.page } else { 1 });
        // A page is a power of two.
        let common = stripe << page.trailing_zeros().saturating_sub(stripe.trailing_zeros());
        if common <= LONGEST_COMMON_MULTIPLE { common } else { stripe.next_multiple_of(page) }
    }

    pub(crate) fn domain_size(&self, comm: &Comm) -> u64 {
        self.domain_size_for(comm.size(), comm.node_count())
    }

    fn domain_size_for(&self, ranks: usize, nodes: usize) -> u64 {
        // Small buffers stay in the cache. With many ranks, each one's part of a domain must still
        // be worth a message.
        let default = (ranks as u64 * MIB / 4).next_power_of_two().clamp(2 * MIB, 16 * MIB);
        let granule = self.granule(nodes);
        (self.buffer_size.unwrap_or(default) / granule).max(1) * granule
    }

    pub(crate) fn direct_rule(&self, comm: &Comm) -> DirectRule {
        DirectRule {
            shortest_piece: self.direct_size.unwrap_or(self.domain_size(comm)),
            granule: if comm.node_count() > 1 { self.granule(comm.node_count()) } else { 1 },
        }
    }

    /// Whether reads skip the aggregators. Readers do not contend for a file's locks, so
    /// aggregation saves them only system calls. For long reads, those cost less than another copy.
    pub(crate) fn reads_directly(&self, mean_read: u64, has_short_pieces: bool) -> bool {
        if self.direct_size.is_some() { !has_short_pieces } else { mean_read >= LONG_READ }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Config> {
        Config::from_variables(&|asked| (asked == format!("TAPIOCA_{name}")).then(|| value.into()))
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let new = Config::new;
        for text in ["16M", "16m", "16 MiB", " 16mib\r", "16777216", "16384K", "0.015625 G"] {
            assert_eq!(with("BUFFERSIZE", text), Ok(new().buffer_size(16 << 20)), "{text}");
        }
        assert_eq!(with("BUFFERSIZE", "16 MB"), Ok(new().buffer_size(16_000_000)));
        for strategy in Strategy::ALL {
            let name = strategy.to_string();
            for text in [format!(" {} ", name.to_lowercase()), name.replace('_', "-"), name] {
                assert_eq!(with("STRATEGY", &text), Ok(new().strategy(*strategy)));
            }
        }
        assert_eq!(with("NBAGGR", " 12"), Ok(new().aggregators(12)));
        assert_eq!(with("PIPELINING", "False "), Ok(new().pipelining(false)));
        assert_eq!(with("DEVNULL", "TRUE"), Ok(new().dev_null(true)));
        assert_eq!(with("COMMSPLIT", "false"), Ok(new()));
        assert_eq!(with("NBAGGR", "  "), Ok(new()));
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        let sizes = ["0", "lots", "-1", "2T", "1e99", "16,5M", "65.536", "65.536 B"]
            .map(|value| ("BUFFERSIZE", value));
        let switches = ["PIPELINING", "DEVNULL", "COMMSPLIT"].map(|name| (name, "maybe"));
        let others = [("NBAGGR", "0"), ("NBAGGR", "2.5"), ("STRATEGY", "fastest")];
        for (name, value) in [&sizes[..], &switches, &others].concat() {
            let message = with(name, value).unwrap_err().to_string();
            assert!(message.starts_with(&format!("TAPIOCA_{name} is {value:?}")), "{message}");
        }
    }

    #[test]
    fn domains_are_whole_stripes() {
        let domain =
            |buffer| Config::new().buffer_size(buffer).stripe_size(64).domain_size_for(1, 1);
        assert_eq!([10, 64, 127, 200].map(domain), [64, 64, 64, 192]);
    }

    #[test]
    fn on_several_nodes_domains_are_whole_pages_too() {
        let domain = |(buffer, stripe)| {
            Config::new().buffer_size(buffer).stripe_size(stripe).domain_size_for(2, 2)
        };
        let settings = [(1, 1), (200_000, 1), (MIB, 48 << 10), (1, 1000), (1, 1_000_000)];
        assert_eq!(settings.map(domain), [1, 3, 15, 125, 16].map(|pages| pages * LARGEST_PAGE));
    }

    #[test]
    fn a_file_takes_the_spellings_of_the_variables() {
        let json = r#"{"buffer_size": "16M", "stripe_size": " 1 mib", "direct_size": 1e6,
            "background_budget": "1 GB", "aggregators": "8", "seed": "7", "pipelining": "Off",
            "sync": 0, "dev_null": "YES\r"}"#;
        let sizes = Config::new().buffer_size(16 * MIB).stripe_size(MIB).direct_size(1_000_000);
        let counts = sizes.background_budget(1_000_000_000).aggregators(8).seed(7);
        let expected = counts.pipelining(false).sync(false).dev_null(true);
        assert_eq!(serde_json::from_str::<Config>(json).unwrap(), expected);
        let unset = r#"{"buffer_size": "", "aggregators": null}"#;
        assert_eq!(serde_json::from_str::<Config>(unset).unwrap(), Config::new());

        for value in [r#""lots""#, r#""16,5M""#, "-1", "1.5", "true", "[]"] {
            let error = serde_json::from_str::<Config>(&format!(r#"{{"buffer_size": {value}}}"#));
            assert!(error.unwrap_err().to_string().contains("such as 16M"), "{value}");
        }
    }

    #[test]
    fn the_binary_form_is_that_of_the_first_release() {
        let config = Config::new().strategy(Strategy::Random).buffer_size(300).background_budget(9);
        let stored = b"\x06RANDOM\0\0\x01\xac\x02\0\0\x01\x01\0\x09";
        assert_eq!(postcard::from_bytes::<Config>(stored).unwrap(), config);
        assert_eq!(postcard::to_stdvec(&config).unwrap(), stored);
    }

    #[test]
    fn serde_keeps_every_setting_and_refuses_unknown_ones() {
        let config =
            Config::new().strategy(Strategy::Random).seed(3).direct_size(u64::MAX).sync(false);
        let json = serde_json::to_string(&config).unwrap();
        assert_eq!(serde_json::from_str::<Config>(&json).unwrap(), config);
        let error = serde_json::from_str::<Config>(r#"{"bufer_size": 1}"#).unwrap_err();
        assert!(error.to_string().contains("bufer_size"));
    }
}
