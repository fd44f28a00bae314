//! Cuts the global order of items at given places, without gathering the items.
//!
//! Each rank has sorted its own. Items with equal keys are ordered by rank, and then by position. A
//! *gap* is the run of items within which a cut may still lie. In each round the ranks draw samples from
//! all gaps, and add up how many items lie before each sample, which narrows the gaps. This is histogram
//! sort with sampling (Harsh, Kale and Solomonik, 2019), carried on until it is exact.

use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::collective::{Signature, checksum};

use crate::allgather::allgather;
use crate::bytes::read_at;
use crate::error::Result;
use crate::op::Sum;
use crate::reduce::allreduce;

/// A round shrinks the gaps to about a quarter, and much more where there are few.
const SAMPLES_FOR_EACH_GAP: u64 = 8;
const FEWEST_SAMPLES: u64 = 64;
/// Even 2^64 items need far fewer, unless the ranks disagree on their order.
const MOST_ROUNDS: usize = 100;

/// One rank's items in ascending order, and how many all ranks have.
pub(super) struct Sorted<'a, T, F> {
    pub items: &'a [T],
    pub key: F,
    pub total: u64,
}

/// The items among which a cut lies: this rank's, and their places in the global order.
#[derive(Clone)]
struct Gap {
    local: Range<usize>,
    global: Range<u64>,
}

struct Sample<T> {
    item: T,
    rank: usize,
    index: usize,
}

impl<T: Pod, K: Ord, F: Fn(&T) -> K> Sorted<'_, T, F> {
    /// For each of the ascending `targets`, how many of this rank's items are among so many first of
    /// all. Returns `None` on all ranks if the keys give no one order.
    pub fn select(
        &self,
        comm: &Comm,
        call: &Signature,
        targets: &[u64],
    ) -> Result<Option<Vec<usize>>> {
        let mut gaps =
            vec![Gap { local: 0..self.items.len(), global: 0..self.total }; targets.len()];
        for round in 0..MOST_ROUNDS {
            let is_open = |&(gap, &target): &(&Gap, &u64)| gap.global.start != target;
            let mut open =
                Vec::from_iter(gaps.iter().zip(targets).filter(is_open).map(|(gap, _)| gap));
            if open.is_empty() {
                return Ok(Some(gaps.iter().map(|gap| gap.local.start).collect()));
            }
            open.dedup_by_key(|gap| gap.global.start);
            let samples = self.draw(comm, call, &open, round)?;
            // Each sample marks the place just after it.
            let local = Vec::from_iter(samples.iter().map(|sample| self.count_up_to(comm, sample)));
            let mut global = Vec::from_iter(local.iter().map(|&count| count as u64));
            allreduce(comm, &call.clone().same("samples", global.len()), &mut global, Sum)?;
            for (gap, &target) in gaps.iter_mut().zip(targets) {
                let next = global.partition_point(|&place| place <= target);
                if let Some(last) =
                    next.checked_sub(1).filter(|&last| global[last] > gap.global.start)
                {
                    (gap.local.start, gap.global.start) = (local[last], global[last]);
                }
                if global.get(next).is_some_and(|&place| place < gap.global.end) {
                    (gap.local.end, gap.global.end) = (local[next], global[next]);
                }
            }
        }
        Ok(None)
    }

    /// Returns the same samples on all ranks, in ascending order.
    fn draw(
        &self,
        comm: &Comm,
        call: &Signature,
        gaps: &[&Gap],
        round: usize,
    ) -> Result<Vec<Sample<T>>> {
        let len: u64 = gaps.iter().map(|gap| gap.global.end.saturating_sub(gap.global.start)).sum();
        let stride = len.div_ceil(FEWEST_SAMPLES + SAMPLES_FOR_EACH_GAP * gaps.len() as u64).max(1);
        let first = checksum(&[round, comm.rank()]) % stride;
        let indices = gaps.iter().flat_map(|gap| gap.local.clone());
        let (mut own, mut all) = (Buffer::new(), Buffer::new());
        for index in indices.skip(first as usize).step_by(stride as usize) {
            own.push(index);
            own.push(self.items[index]);
        }
        let senders = allgather(comm, call, &own, &mut all)?;
        let record_len = size_of::<usize>() + size_of::<T>();
        let ranks =
            senders.iter().flat_map(|&(rank, len)| std::iter::repeat_n(rank, len / record_len));
        let parse = |(record, rank): (&[u8], usize)| Sample {
            item: read_at(&record[size_of::<usize>()..], 0),
            rank,
            index: read_at(record, 0),
        };
        let mut samples = Vec::from_iter(all.chunks_exact(record_len).zip(ranks).map(parse));
        samples.sort_by_key(|sample| (self.key)(&sample.item));
        Ok(samples)
    }

    /// How many of this rank's items come before `sample`, or are it.
    fn count_up_to(&self, comm: &Comm, sample: &Sample<T>) -> usize {
        if sample.rank == comm.rank() {
            return sample.index + 1;
        }
        let theirs = ((self.key)(&sample.item), sample.rank);
        self.items.partition_point(|item| ((self.key)(item), comm.rank()) < theirs)
    }
}
