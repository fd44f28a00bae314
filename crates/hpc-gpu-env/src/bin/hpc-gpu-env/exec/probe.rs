//! Lists the GPUs in a child process.
//!
//! A runtime reads its variables only once, and may leave descriptors, variables and signal masks
//! behind. So the process that becomes the program never loads one.

use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

use clap::ValueEnum;
use hpc_gpu_env::{Vendor, View};

use super::deadline::Deadline;
use super::visibility::Settings;
use super::wire::{self, Wire};
use crate::options::VendorName;

/// Starts the line with the answer, since a driver may print too.
const MARK: &str = "hpc-gpu-env sees ";

/// A view, and whose GPUs it holds.
pub type Sight = (Option<Vendor>, View);

/// The child's part.
pub fn answer(vendor: VendorName) -> ExitCode {
    let view = vendor.discover().map_err(|error| error.to_string());
    let text = serde_json::to_string(&view).expect("JSON can hold a view");
    let written = std::io::stdout().write_all(format!("\n{MARK}{text}\n").as_bytes());
    if written.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// What a program would see if it were started with these `settings`.
pub fn look(vendor: VendorName, settings: &Settings, timeout: Duration) -> Result<Sight, String> {
    let failed = |cause| format!("it cannot list its GPUs: {cause}");
    let (mut child, mut wire) = start(vendor, settings)
        .map_err(|error| failed(format!("cannot start a process for that: {error}")))?;
    let answer = read_answer(&mut wire, &Deadline::after(timeout));
    // The child has no more to say, and a driver may be slow to shut down.
    _ = child.kill();
    // A process that is stuck in the kernel would outlast any wait.
    let is_stuck = answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    let status = if is_stuck { None } else { child.wait().ok() };
    let answer = answer.unwrap_or_else(|error| {
        let status = status.map_or(String::new(), |status| format!(" ({status})"));
        Err(format!("the driver {}{status}", wire::explain(&error, timeout)))
    });
    answer.map_err(failed)
}

fn start(vendor: VendorName, settings: &Settings) -> std::io::Result<(Child, Wire)> {
    let (ours, theirs) = UnixStream::pair()?;
    let vendor = vendor.to_possible_value().expect("every vendor has a name");
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["probe", "--vendor", vendor.get_name()]).envs(settings.iter().cloned());
    Ok((command.stdin(Stdio::null()).stdout(OwnedFd::from(theirs)).spawn()?, Wire::new(ours)))
}

fn read_answer(wire: &mut Wire, deadline: &Deadline) -> std::io::Result<Result<Sight, String>> {
    while !deadline.has_passed() {
        if let Some(answer) = wire.line(deadline)?.strip_prefix(MARK.as_bytes()) {
            return Ok(serde_json::from_slice(answer)?);
        }
    }
    Err(ErrorKind::WouldBlock.into())
}
