//! An all-to-all in which nobody knows who will send to them, by Hoefler's non-blocking consensus.
//!
//! Ranks that all share memory use the ordinary exchange, in which empty pairs cost nothing.

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::bytes::{Buffer, has_memory_for};
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::ranks::shm_groups;

use crate::bytes::{Store, agree_on_memory, bytes, bytes_mut, no_memory, read_at};
use crate::error::{Result, stray_rank, typed};
use crate::exchange::{PartList, Senders, exchange};
use crate::kinds;
use crate::parts::SparseParts;
use crate::shield::shielded;

const NAME: &str = "alltoall_sparse";

pub(crate) fn alltoall_sparse<T: Pod>(
    comm: &Comm,
    outgoing: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
    into: &mut SparseParts<T>,
) -> Result<()> {
    shielded(|shield| {
        let messages = shield.run(|| copies(comm, outgoing));
        let call = typed::<T>(NAME).failing(messages.as_ref().err());
        let (messages, flat) = (join(messages.unwrap_or_default()), &mut into.parts.flat);
        let senders = if shm_groups(comm).count() == 1 {
            let parts: PartList<'_> =
                messages.iter().map(|(dest, bytes)| (*dest, &**bytes)).collect();
            exchange(comm, &call, &parts, flat)?
        } else {
            by_consensus(comm, &call, messages, flat)?
        };
        into.sources.clear();
        into.sources.extend(senders.iter().map(|&(source, _)| source));
        into.parts.divide(senders.len(), senders.iter().map(|&(_, len)| len).enumerate());
        Ok(())
    })
}

/// Each part that is not empty, with its destination.
fn copies<T: Pod>(
    comm: &Comm,
    outgoing: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
) -> Result<Vec<(usize, Buffer)>, String> {
    let (outgoing, mut messages) = (outgoing.into_iter(), Vec::new());
    let least = outgoing.size_hint().0;
    if !has_memory_for(least, size_of::<(usize, Buffer)>()) {
        return Err(format!("there is no memory for {least} parts"));
    }
    for (dest, part) in outgoing {
        let part = bytes(part.as_ref());
        stray_rank(comm, "destination", dest).map_or(Ok(()), Err)?;
        if !part.is_empty() {
            let mut message =
                Buffer::try_with_len(part.len()).ok_or_else(|| no_memory(part.len()))?;
            message.copy_from_slice(part);
            messages.push((dest, message));
        }
    }
    Ok(messages)
}

/// One message for each destination, which holds its parts in the order given.
fn join(mut messages: Vec<(usize, Buffer)>) -> Vec<(usize, Buffer)> {
    messages.sort_by_key(|&(dest, _)| dest);
    messages.dedup_by(|(dest, next), (same, first)| {
        let is_repeat = dest == same;
        if is_repeat {
            first.extend_from_slice(next);
        }
        is_repeat
    });
    messages
}

fn by_consensus(
    comm: &Comm,
    call: &Signature,
    messages: Vec<(usize, Buffer)>,
    into: &mut dyn Store,
) -> Result<Senders> {
    let mut volume = [messages.iter().map(|(_, message)| message.len() as u64).sum::<u64>()];
    collective(comm, NAME, async |ctx| {
        // No rank leaves this header exchange until all have left the previous call, so the
        // messages of two calls never mix.
        let add = |ours: &mut [u8], theirs: &[u8]| {
            let sum = read_at::<u64>(ours, 0).saturating_add(read_at(theirs, 0));
            ours.copy_from_slice(&sum.to_ne_bytes());
        };
        ctx.fold_in_place(call, bytes_mut(&mut volume), add).await?;
        let (channel, mut arrived) = (ctx.channel(), Vec::new());
        channel.allows_parcels().set(true);
        for (dest, message) in messages {
            if dest == comm.rank() {
                arrived.push((dest, message));
            } else {
                channel.send_unannounced(dest, kinds::IRREGULAR, message);
            }
        }
        channel.nbx_finish().await;
        while let Some(message) = channel.take_if(|_, kind| kind == kinds::IRREGULAR) {
            arrived.push((message.source, message.data));
        }
        arrived.sort_unstable_by_key(|&(source, _)| source);
        let total = arrived.iter().map(|(_, message)| message.len()).sum();
        agree_on_memory(ctx, volume[0], || into.reserve(total)).await?;
        let mut rest = into.resize(total);
        let store = |(source, message): (usize, Buffer)| {
            let place = rest.split_off_mut(..message.len()).expect("the parts make up the total");
            place.copy_from_slice(&message);
            (source, message.len())
        };
        Ok(arrived.into_iter().map(store).collect())
    })
}
