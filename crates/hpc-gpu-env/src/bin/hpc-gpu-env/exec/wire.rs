//! Values between two processes, as lines of JSON on a socket.

use std::io::{BufRead, BufReader, ErrorKind, Result, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::deadline::{Deadline, STEP};

/// Only a value that is longer than the socket's buffer has to wait at all.
const TIME_TO_SEND: Duration = Duration::from_secs(10);

pub struct Wire(BufReader<UnixStream>);

impl Wire {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, value: &impl Serialize) -> Result<()> {
        let mut socket = self.0.get_ref();
        socket.set_write_timeout(Some(TIME_TO_SEND))?;
        socket.write_all((serde_json::to_string(value)? + "\n").as_bytes())
    }

    pub fn receive<T: DeserializeOwned>(&mut self, deadline: &Deadline) -> Result<T> {
        Ok(serde_json::from_slice(&self.line(deadline)?)?)
    }

    /// What has arrived is still read after the deadline.
    pub fn line(&mut self, deadline: &Deadline) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.0.get_ref().set_read_timeout(Some(STEP))?;
        while let Err(error) = self.0.read_until(b'\n', &mut line) {
            if error.kind() != ErrorKind::WouldBlock || deadline.has_passed() {
                return Err(error);
            }
        }
        if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

/// What the other process did, to follow its name in a message.
pub fn explain(error: &std::io::Error, timeout: Duration) -> String {
    match error.kind() {
        ErrorKind::WouldBlock => format!("has not answered {}", within(timeout)),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            "has ended without an answer".to_owned()
        }
        _ => format!("cannot be understood: {error}"),
    }
}

pub fn within(timeout: Duration) -> String {
    format!("within {} (--timeout)", humantime::format_duration(timeout))
}
