//! What rounds cost and what they report, counted in the simulator.

mod counting;
mod geometry;
mod growth;
mod memory;
mod pacing;
mod reports;
mod routing;

use hpc_bufsys::{BufferSystem, Error};

/// Sends `len` bytes to each of `ranks`, and checks what comes. Returns how many messages that was.
fn round(buffers: &mut BufferSystem, ranks: &[usize], len: usize) -> Result<usize, Error> {
    for &rank in ranks {
        buffers.to(rank)?.put_iter(std::iter::repeat_n(len as u8, len));
    }
    let (mut round, mut count) = (buffers.send_all()?, 0);
    while let Some(mut message) = round.recv()? {
        let bytes = message.get_slice::<u8>()?;
        assert!(bytes.len() == len && bytes.iter().all(|&byte| byte == len as u8));
        count += 1;
    }
    Ok(count)
}
