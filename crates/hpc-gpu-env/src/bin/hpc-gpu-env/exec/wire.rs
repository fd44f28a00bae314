//! Values between two processes, as lines of JSON on a socket.

use std::io::{BufRead, BufReader, ErrorKind, Result, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What has arrived is still read after the deadline, and a socket takes no limit of zero.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

pub struct Wire(BufReader<UnixStream>);

impl Wire {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, value: &impl Serialize, deadline: Instant) -> Result<()> {
        let mut socket = self.0.get_ref();
        socket.set_write_timeout(Some(time_until(deadline)))?;
        socket.write_all((serde_json::to_string(value)? + "\n").as_bytes())
    }

    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Instant) -> Result<T> {
        Ok(serde_json::from_slice(&self.line(deadline)?)?)
    }

    pub fn line(&mut self, deadline: Instant) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.0.get_ref().set_read_timeout(Some(time_until(deadline)))?;
        self.0.read_until(b'\n', &mut line)?;
        if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()).max(SHORTEST_WAIT)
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
