//! The sparse sum of lists of `(index, value)`.
//!
//! Each index has an owner, chosen by a hash so that clustered indices spread too. The owner adds the
//! terms in rank order, and all ranks then gather the totals.

use bytemuck::{Pod, Zeroable};
use hpc_comm::Comm;
use hpc_comm::internal::kernels::Arithmetic;

use crate::allgather::allgather;
use crate::bytes::{bytes, bytes_mut};
use crate::error::{Result, typed};
use crate::exchange::{PartList, exchange};
use crate::number::Number;
use crate::reduce::vector::zip;

const NAME: &str = "sum_sparse_list";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Entry<T> {
    index: u64,
    value: T,
}

fn owner(index: u64, ranks: usize) -> usize {
    // Fibonacci hashing, scaled to the number of ranks.
    let hash = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((u128::from(hash) * ranks as u128) >> u64::BITS) as usize
}

/// Adds up neighbours with the same index, from first to last.
fn add_repeats<T: Number>(entries: &mut Vec<Entry<T>>) {
    entries.dedup_by(|next, first| {
        let is_repeat = next.index == first.index;
        if is_repeat {
            let mut total = [first.value];
            zip(bytes_mut(&mut total), bytes(&[next.value]), T::Scalar::plus);
            first.value = total[0];
        }
        is_repeat
    });
}

pub(crate) fn sum_sparse_list<T: Number>(
    comm: &Comm,
    len: u64,
    terms: &[(u64, T)],
    into: &mut Vec<(u64, T)>,
) -> Result<()> {
    let stray = terms.iter().find(|&&(index, _)| index >= len);
    let stray = stray.map(|(index, _)| format!("the index {index} is not below the length {len}"));
    let call = typed::<T>(NAME).same("length", len).failing(stray);
    let owner = |entry: &Entry<T>| owner(entry.index, comm.size());
    let mut entries: Vec<_> = terms.iter().map(|&(index, value)| Entry { index, value }).collect();
    entries.sort_by_key(|entry| (owner(entry), entry.index));
    add_repeats(&mut entries);

    let mut owned = Vec::<Entry<T>>::new();
    let runs = entries.chunk_by(|a, b| owner(a) == owner(b));
    let parts: PartList<'_> = runs.map(|run| (owner(&run[0]), bytes(run))).collect();
    exchange(comm, &call, &parts, &mut owned)?;
    drop(parts);
    owned.sort_by_key(|entry| entry.index);
    add_repeats(&mut owned);

    allgather(comm, &call, bytes(&owned), &mut entries)?;
    // This sort finds the owners' runs, and merges them.
    entries.sort_by_key(|entry| entry.index);
    into.clear();
    into.extend(entries.iter().map(|entry| (entry.index, entry.value)));
    Ok(())
}
