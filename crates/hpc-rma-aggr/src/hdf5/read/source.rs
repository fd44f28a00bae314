//! The file as the parser of its metadata sees it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hdf5_pure::FormatError;

use super::headers::LastHeader;
use crate::storage::OpenFile;

/// A read counts as at least this long, for its system call.
const LEAST_COST: u64 = 256;

/// It limits what one question may read, so that damaged metadata that leads in a circle ends.
#[derive(Clone)]
pub(super) struct Source {
    pub file: Arc<OpenFile>,
    pub len: u64,
    budget: Arc<AtomicU64>,
    last_header: Arc<Mutex<LastHeader>>,
}

impl Source {
    pub fn new(file: &Arc<OpenFile>, len: u64) -> Self {
        Self { file: Arc::clone(file), len, budget: Arc::default(), last_header: Arc::default() }
    }

    pub fn start_question(&self) {
        let budget = self.len.saturating_mul(64).clamp(16 << 20, 16 << 30);
        self.budget.store(budget, Relaxed);
    }

    pub fn last_header(&self) -> MutexGuard<'_, LastHeader> {
        self.last_header.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl hdf5_pure::Source for Source {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<(), FormatError> {
        let (len, refusal) = (bytes.len() as u64, |why: &str| FormatError::Source(why.to_owned()));
        if offset.saturating_add(len) > self.len {
            return Err(refusal("its metadata points past the end of the file"));
        }
        let left = self.budget.load(Relaxed).checked_sub(len.max(LEAST_COST));
        self.budget.store(left.ok_or_else(|| refusal("its metadata leads in a circle"))?, Relaxed);
        self.file.read(offset, bytes);
        if self.file.is_stopped() { Err(refusal("a read has failed")) } else { Ok(()) }
    }

    fn read_metadata_at(&self, offset: u64, len: usize) -> Result<Vec<u8>, FormatError> {
        let mut block = self.read_exact_at(offset, len)?;
        self.last_header().observe(&mut block);
        Ok(block)
    }
}
