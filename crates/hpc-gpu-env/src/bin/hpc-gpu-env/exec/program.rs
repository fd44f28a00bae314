//! The program that the wrapper becomes.

use std::ffi::OsString;
use std::io::{Error, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::failure::Failure;
use super::system;
use super::visibility::Settings;

/// What glibc searches if `PATH` is unset.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

pub struct Program {
    path: PathBuf,
    words: Vec<OsString>,
}

impl Program {
    /// Looks it up ahead of the start, while the other ranks can still be told that it is missing.
    pub fn find(words: Vec<OsString>) -> Result<Self, Failure> {
        let name = Path::new(&words[0]);
        let path = match words[0].as_bytes().contains(&b'/') {
            true => check(name).map(|()| name.to_owned()),
            false => search(name),
        };
        Ok(Self { path: path.map_err(|error| Failure::of_program(name, &error))?, words })
    }

    /// Returns only if the kernel refuses the program.
    pub fn start(&self, settings: &Settings) -> Failure {
        let kept = std::env::vars_os().filter(|(name, _)| settings.iter().all(|(n, _)| name != n));
        let set = settings.iter().map(|(name, value)| (name.into(), value.into()));
        let entry = |(name, value): (OsString, OsString)| [name, value].join("=".as_ref());
        let environment: Vec<OsString> = kept.chain(set).map(entry).collect();
        Failure::of_program(&self.path, &system::execute(&self.path, &self.words, &environment))
    }
}

fn check(path: &Path) -> Result<(), Error> {
    access(path, Access::EXEC_OK)?;
    if path.is_dir() { Err(ErrorKind::IsADirectory.into()) } else { Ok(()) }
}

fn search(name: &Path) -> Result<PathBuf, Error> {
    let folders = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    let mut failure = Error::new(ErrorKind::NotFound, "it is not in the PATH");
    // `mpirun` and `srun` look in the working directory too, and the wrapper takes their place.
    let folders = std::env::split_paths(&folders).chain([".".into()]);
    for path in folders.map(|folder| folder.join(name)).filter(|path| path.is_file()) {
        match check(&path) {
            Ok(()) => return Ok(path),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
