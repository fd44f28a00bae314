//! What one rank sees, and the trait through which it finds out.

use hpc_comm::BoxError;
use serde::{Deserialize, Serialize};

use crate::cpus::LAST_CPU;
use crate::{CpuSet, Error, Gpu};

/// Planning takes time with the cube of a node's GPUs. Eight GPUs have at most 56 MIG instances.
const MOST_GPUS: usize = 256;

/// The GPUs and CPUs that one rank may use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct View {
    /// The host's name, for messages. Which ranks share a node is the `Comm`'s to say.
    pub host: String,
    /// The CPUs that the rank is bound to. Empty if they are unknown.
    pub cpus: CpuSet,
    /// Up to 256 GPUs, in the rank's own order. Entries with the same UUID are one GPU, unless
    /// their PCI addresses differ.
    pub gpus: Vec<Gpu>,
    /// The setting that selects those GPUs, for messages: `CUDA_VISIBLE_DEVICES="0,1"`, say.
    pub visibility: Option<String>,
}

impl View {
    /// These GPUs, with this host's name and the CPUs that the calling thread is bound to. If
    /// GCC's OpenMP library has bound it, they are the CPUs of all its places. Local.
    pub fn new(gpus: impl IntoIterator<Item = Gpu>) -> Self {
        Self {
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            cpus: cpus_of_this_thread(),
            gpus: gpus.into_iter().collect(),
            visibility: None,
        }
    }

    /// The view of what a vendor's `runtime` has listed, which is `None` if it is not installed.
    ///
    /// `variables` select its GPUs. The first is always quoted, and the others if they are set.
    pub(crate) fn of_runtime(
        runtime: &str,
        variables: &[&str],
        gpus: Result<Option<Vec<Gpu>>, String>,
    ) -> Result<Self, String> {
        let quote = |&name: &&str| match std::env::var_os(name) {
            Some(value) => Some(format!("{name}={value:?}")),
            None => (name == variables[0]).then(|| format!("{name} unset")),
        };
        let mut visibility = Vec::from_iter(variables.iter().filter_map(quote)).join(", ");
        // A runtime may refuse to start on some values of the variables.
        let gpus = gpus.map_err(|cause| format!("{cause} ({visibility})"))?;
        // The variables alone would not explain why such a rank sees nothing.
        if gpus.is_none() {
            visibility += &format!(", no {runtime} found");
        }
        Ok(Self { visibility: Some(visibility), ..Self::new(gpus.unwrap_or_default()) })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let count = self.gpus.len();
        if count > MOST_GPUS {
            let cause = format!("a view lists {count} GPUs, but the limit is {MOST_GPUS}");
            return Err(Error::InvalidArgument(cause));
        }
        let domains = self.gpus.iter().flat_map(|gpu| [&gpu.near_cpus, &gpu.socket_cpus]);
        // Such a set could be serialized, but not read back.
        let mut highest = domains.flatten().chain([&self.cpus]).filter_map(|cpus| cpus.0.last());
        let Some(cpu) = highest.find(|&&cpu| cpu > LAST_CPU) else { return Ok(()) };
        let cause = format!("a view names CPU {cpu}, but CPUs go up to {LAST_CPU}");
        Err(Error::InvalidArgument(cause))
    }
}

/// The CPUs that this thread may run on, or could before OpenMP bound it. Empty if the kernel has
/// more CPUs than the affinity mask can hold.
#[cfg(target_os = "linux")]
fn cpus_of_this_thread() -> CpuSet {
    let mask = rustix::thread::sched_getaffinity(None)
        .inspect_err(|error| tracing::warn!(%error, "this rank's CPUs are unknown"))
        .unwrap_or_default();
    let cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu));
    crate::openmp::widen(cpus.collect())
}

/// Off Linux a rank counts as unbound.
#[cfg(not(target_os = "linux"))]
fn cpus_of_this_thread() -> CpuSet {
    (0..std::thread::available_parallelism().map_or(0, usize::from)).collect()
}

/// A way for a rank to find its devices: [`Nvidia`](crate::Nvidia), [`Amd`](crate::Amd),
/// [`Intel`](crate::Intel), [`AnyVendor`](crate::AnyVendor), your own for another vendor, or a
/// fixed [`View`] in a test.
pub trait Discovery {
    /// What the calling rank sees. Local: it must not communicate.
    ///
    /// No driver or no device is a view without GPUs. An error fails the assignment on all ranks.
    fn discover(&self) -> Result<View, BoxError>;
}

impl Discovery for View {
    fn discover(&self) -> Result<View, BoxError> {
        Ok(self.clone())
    }
}
