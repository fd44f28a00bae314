//! Opens the file of a call on the ranks that read or write it.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::progress::time_files;

use super::Plan;
use super::agreement::{agree_on, publish};
use super::same_file::{FileId, NAME, Opened, open_and_compare};
use super::started::{Mode, Started};
use crate::error::{Fault, Result};
use crate::storage::lookup::{self, Access, Refresh};
use crate::storage::{OpenFile, Replacement, Step, system};
use crate::transfer::Backlog;

/// The file of a call.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    /// The one at the call's path. It must start with these bytes, on each rank that gives some.
    StartingWith(&'a [u8]),
    /// One that all ranks have open for reading, and know to be long enough.
    Open(&'a Arc<OpenFile>),
}

impl Target<'_> {
    /// Whichever is at the call's path.
    pub const ANY: Self = Self::StartingWith(&[]);
}

impl Started {
    /// Collective.
    pub(super) fn open(&mut self, plan: &Plan, target: Target<'_>) -> Result<()> {
        let _files = time_files(&plan.comm);
        let header = match target {
            Target::StartingWith(header) => header,
            Target::Open(file) => {
                self.file = Arc::clone(file);
                return Ok(());
            }
        };
        let (comm, path, mode) = (&plan.comm, &self.path.clone(), self.mode);
        if plan.config.dev_null && mode != Mode::Read {
            return Ok(());
        }
        if matches!(mode, Mode::Create | Mode::Background) {
            let temporary = (comm.rank() == 0).then(|| Replacement::new(path, &plan.hook));
            let name = temporary.transpose().map_err(Fault::io("create")).map(|made| {
                self.replacement = made;
                self.replacement.as_ref().map(|made| made.path.as_os_str().to_owned())
            });
            let name = publish(comm, Signature::new("the making of a temporary file"), path, name)?;
            self.opened = name.expect("rank 0 has made it").into();
        }

        let for_update = (mode == Mode::Update).then_some(&plan.hook);
        let open = |refresh| self.open_here(plan, header, refresh);
        let len = open_and_compare(comm, path, for_update, open)?;
        if mode == Mode::Read && len < plan.report.file_len {
            let needed = plan.declared.span().map_or(0, |span| span.end);
            let fault = (len < needed).then_some(Fault::PastEnd { needed, len });
            agree_on(comm, Signature::new(NAME), path, fault)?;
        }
        Ok(())
    }

    /// Opens the file if this rank needs it.
    fn open_here(&mut self, plan: &Plan, header: &[u8], refresh: Refresh) -> Opened {
        // Rank 0 opens it even if nobody has bytes, so that a missing file is always an error.
        let end = end_of_io(plan, self.mode).or((plan.comm.rank() == 0).then_some(0));
        let Some(end) = end else { return Ok(None) };
        let access = if self.mode == Mode::Read { Access::Read } else { Access::Write };
        if access == Access::Write {
            system::check_size_limit(end).map_err(Fault::io("write"))?;
        }
        // If the nodes do not share the folder, the temporary file is missing here, so name it.
        let path = &self.opened;
        let action = if *path == self.path { "open" } else { "open rank 0's temporary file for" };
        self.file = Arc::default();
        system::retry(|| plan.hook.before(Step::Open)).map_err(Fault::io(action))?;
        let opened = lookup::open(path, access, refresh).map_err(Fault::io(action))?;
        let mut start = vec![0; header.len()];
        opened.0.read_exact_at(&mut start, 0).map_err(Fault::io("read"))?;
        if start != header {
            return Err(Fault::Npy("was replaced while it was being read".into()));
        }
        let id = FileId::of(&opened, path, access, refresh)?;
        self.file = Arc::new(OpenFile::new(opened.0, &plan.hook, self.syncs));
        if self.mode == Mode::Background && self.backlog.is_none() {
            let made = Backlog::new(&plan.comm, plan.config.background_budget);
            self.backlog = Some(made.map_err(Fault::io("start a thread to write"))?);
        }
        Ok(Some(id))
    }
}

/// Where the last byte that this rank reads or writes ends, at most. `None` if it does no I/O.
fn end_of_io(plan: &Plan, mode: Mode) -> Option<u64> {
    let Some(exchange) = plan.exchange.as_ref().filter(|_| plan.aggregates(mode)) else {
        return plan.declared.span().map(|span| span.end);
    };
    let direct = plan.declared.direct.iter().map(|placed| placed.pattern.end());
    direct.chain(exchange.claims.iter().map(|claim| claim.pattern.end())).max()
}
