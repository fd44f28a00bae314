//! A send and a receive at once.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::channel;

use crate::Error;

pub(crate) fn sendrecv<T: Pod>(
    comm: &Comm,
    data: &[T],
    dest: Option<usize>,
    source: Option<usize>,
    into: &mut Vec<T>,
) -> Result<(), Error> {
    let size = comm.size();
    if let Some(rank) = dest.into_iter().chain(source).find(|&rank| rank >= size) {
        return Err(Error::NoSuchRank { rank, size });
    }
    let (rank, bytes) = (comm.rank(), dest.map_or(0, |_| size_of_val(data)));
    let _span = tracing::debug_span!("sendrecv", rank, bytes, route = "messages").entered();
    match (dest, source) {
        (Some(dest), Some(source)) => channel::sendrecv(comm, data, dest, source, into)?,
        (None, Some(source)) => *into = comm.irecv_into(source, std::mem::take(into))?.wait()?,
        (_, None) => {
            dest.map(|dest| comm.send(dest, data)).transpose()?;
            into.clear();
        }
    }
    Ok(())
}
