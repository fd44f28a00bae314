//! `HPC_PROFILE`, `HPC_PROFILE_DIR` and `HPC_TRACE`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::spelling::{switch, variable};
use crate::base::error::{Error, Result};

pub(crate) const FIGURES_FILE: &str = "profile.json";
pub(crate) const PAGE_FILE: &str = "profile.html";
pub(crate) const TRACE_FILE: &str = "trace.json";

/// What a job reports at its end.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProfileSettings {
    pub is_on: bool,
    pub has_trace: bool,
    pub folder: Option<PathBuf>,
}

impl ProfileSettings {
    pub fn from_env() -> Result<Self> {
        let is_on = variable("HPC_PROFILE", "on or off", switch)?;
        let has_trace = variable("HPC_TRACE", "on or off", switch)?.unwrap_or(false);
        let typed = std::env::var_os("HPC_PROFILE_DIR").unwrap_or_default();
        // It is made absolute now, since the program may change its working directory.
        let folder = match Path::new(OsStr::from_bytes(typed.as_bytes().trim_ascii())) {
            folder if folder.as_os_str().is_empty() && !has_trace => None,
            folder => Some(std::path::absolute(Path::new(".").join(folder))),
        };
        let folder = folder.transpose().map_err(|error| unwritable(Path::new(&typed), &error))?;
        Ok(match is_on.unwrap_or(folder.is_some()) {
            true => Self { is_on: true, has_trace, folder },
            false => Self::default(),
        })
    }

    /// Makes the folder, and finds out now whether the files can be written after the run.
    pub fn check_folder(&self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let check = || {
            fs::create_dir_all(folder)?;
            let probe = folder.join(format!(".hpc-profile-{:016x}", fastrand::u64(..)));
            fs::write(&probe, "\n").and(fs::remove_file(&probe))
        };
        check().map_err(|error| unwritable(folder, &error))?;
        let names =
            [FIGURES_FILE, PAGE_FILE].into_iter().chain(self.has_trace.then_some(TRACE_FILE));
        for old in names.map(|name| folder.join(name)).filter(|path| path.exists()) {
            File::options().append(true).open(&old).map_err(|error| unwritable(&old, &error))?;
        }
        Ok(())
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::InvalidArgument(format!(
        "the profile cannot be written to {path:?} (HPC_PROFILE_DIR chooses its folder): {error}"
    ))
}
