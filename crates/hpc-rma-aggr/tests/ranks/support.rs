//! What the tests share.

use std::fmt::Debug;
use std::path::PathBuf;

use hpc_comm::{BoxError, Comm};
use hpc_rma_aggr::{Config, Error, Extent};

pub type Outcome = Result<(), BoxError>;

/// A folder that all ranks see, and rank 0 owns.
pub struct Folder {
    comm: Comm,
    path: PathBuf,
    _owner: Option<tempfile::TempDir>,
}

pub fn from_first_rank(comm: &Comm, text: &str) -> Result<String, BoxError> {
    if comm.rank() != 0 {
        return Ok(String::from_utf8(comm.recv(0)?)?);
    }
    (1..comm.size()).try_for_each(|rank| comm.send(rank, text.as_bytes()))?;
    Ok(text.to_owned())
}

impl Folder {
    /// Runs `body` with a new folder, which goes once all ranks are done with it.
    pub fn with(comm: &Comm, body: impl FnOnce(&Self) -> Outcome) -> Outcome {
        let owner = (comm.rank() == 0).then(tempfile::tempdir).transpose()?;
        let name = owner.as_ref().and_then(|owner| owner.path().to_str()).unwrap_or_default();
        let path = from_first_rank(comm, name)?.into();
        let folder = Self { comm: comm.clone(), path, _owner: owner };
        body(&folder)?;
        Ok(comm.barrier()?)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Collective: rank 0 does `step` while the others keep off the folder.
    pub fn arrange(&self, step: impl FnOnce() -> std::io::Result<()>) -> Outcome {
        self.comm.barrier()?;
        Ok(self.comm.agree(if self.comm.rank() == 0 { step() } else { Ok(()) })?)
    }

    /// Collective.
    pub fn file(&self, name: &str, bytes: &[u8]) -> Result<PathBuf, BoxError> {
        self.arrange(|| std::fs::write(self.join(name), bytes))?;
        Ok(self.join(name))
    }

    /// Collective: checks at once, on every rank, that these are all files and all their bytes.
    #[track_caller]
    pub fn expect(&self, files: &[(&str, &[u8])]) -> Outcome {
        let names = std::fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name()));
        let names = names.collect::<std::io::Result<Vec<_>>>()?;
        assert_eq!(names.len(), files.len(), "the folder holds {names:?}");
        for (name, expected) in files {
            let found = std::fs::read(self.join(name))?;
            let first = found.iter().zip(*expected).position(|(found, expected)| found != expected);
            assert_eq!(
                (found.len(), first),
                (expected.len(), None),
                "{name}: length, first wrong byte"
            );
        }
        Ok(self.comm.barrier()?)
    }
}

/// Collective: checks that all ranks have the same error, and that it holds all of `phrases`.
#[track_caller]
pub fn refusal<T: Debug>(
    comm: &Comm,
    outcome: Result<T, Error>,
    phrases: &[&str],
) -> Result<Error, BoxError> {
    let error = outcome.expect_err("the call must fail");
    assert_eq!(format!("{error:?}"), from_first_rank(comm, &format!("{error:?}"))?);
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
    Ok(error)
}

/// Aggregates everything, in domains of `buffer` bytes even on several nodes, and does not wait for
/// the disk.
pub fn small(buffer: u64) -> Config {
    Config::new().buffer_size(buffer).page_size(1).direct_size(u64::MAX).sync(false)
}

pub fn rank_and_size(comm: &Comm) -> (u64, u64) {
    (comm.rank() as u64, comm.size() as u64)
}

/// A file in which the ranks' pieces take turns.
pub struct Interleaved {
    pub extents: [Extent; 1],
    pub own: Vec<u8>,
    pub file: Vec<u8>,
}

impl Interleaved {
    /// Each rank has `count` pieces of `len` bytes.
    pub fn new(comm: &Comm, len: usize, count: usize) -> Self {
        let (rank, ranks) = (comm.rank(), comm.size());
        let mut file = vec![0; len * count * ranks];
        fastrand::Rng::with_seed(2).fill(&mut file);
        let own = Vec::from_iter(file.chunks(len).skip(rank).step_by(ranks)).concat();
        let [offset, len, stride, count] = [rank * len, len, ranks * len, count].map(|n| n as u64);
        Self { extents: [Extent::strided(offset, len, stride, count)], own, file }
    }
}
