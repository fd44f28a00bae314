//! Requests and their replies, in rounds that keep both the asking and the asked within a budget.
//!
//! In a round each rank says how many requests it holds for whom, each grants as many as it has room
//! for, and those travel and are answered. So a rank that everybody asks is never flooded.

use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::internal::bytes::has_memory_for;
use hpc_comm::internal::collective::Signature;
use hpc_comm::{Comm, ErrorKind};

use crate::bytes::bytes;
use crate::error::{Result, stray_rank};
use crate::exchange::{PartList, exchange};
use crate::op::Max;
use crate::reduce::allreduce;

pub(crate) const NAME: &str = "request_reply";

/// `(rank, count)`, ascending.
type Counts = Vec<(usize, usize)>;

struct Pending<Q> {
    dest: usize,
    position: usize,
    request: Q,
}

/// The requests that this rank has read. They are sorted a batch at a time, so that a round costs
/// what it moves, however many wait.
struct Backlog<Q> {
    batch: Vec<Pending<Q>>,
    /// Each destination with those of the batch that still wait for it, ascending.
    waiting: Vec<(usize, Range<usize>)>,
}

impl<Q> Backlog<Q> {
    fn wishes(&self) -> Counts {
        self.waiting.iter().map(|(dest, run)| (*dest, run.len())).collect()
    }

    /// Once half of the batch is done, fills it up to `slots`.
    fn top_up(&mut self, slots: usize, more: impl Iterator<Item = Pending<Q>>) {
        let Self { batch, waiting } = self;
        if waiting.iter().map(|(_, run)| run.len()).sum::<usize>() > batch.len() / 2 {
            return;
        }
        let (mut kept, mut index) = (waiting.drain(..).flat_map(|(_, run)| run).peekable(), 0..);
        batch.retain(|_| kept.next_if_eq(&index.next().unwrap_or_default()).is_some());
        drop(kept);
        for pending in more.take(slots - batch.len()) {
            if batch.len() == batch.capacity() {
                batch.reserve_exact(batch.len().max(16).min(slots - batch.len()));
            }
            batch.push(pending);
        }
        batch.sort_unstable_by_key(|pending| (pending.dest, pending.position));
        let mut end = 0;
        waiting.extend(batch.chunk_by(|a, b| a.dest == b.dest).map(|run| {
            end += run.len();
            (run[0].dest, end - run.len()..end)
        }));
    }

    /// Where the `granted` requests lie in the batch. They no longer wait.
    fn take(&mut self, granted: &Counts) -> Vec<Range<usize>> {
        let take = |&(dest, count): &(usize, usize)| {
            let index = self.waiting.partition_point(|&(rank, _)| rank < dest);
            let run = &mut self.waiting[index].1;
            run.start += count;
            run.start - count..run.start
        };
        let taken = granted.iter().map(take).collect();
        self.waiting.retain(|(_, run)| !run.is_empty());
        taken
    }
}

pub(crate) fn in_rounds<Q: Pod, A: Pod>(
    comm: &Comm,
    requests: impl Iterator<Item = (usize, Q)>,
    budget: usize,
    mut answer: impl FnMut(usize, &Q) -> A,
    mut accept: impl FnMut(usize, A),
) -> Result<()> {
    // A request is held while it waits, and both ends hold it and its reply while they travel.
    let slot = size_of::<Pending<Q>>() + 2 * (size_of::<Q>() + size_of::<A>());
    let slots = budget / slot;
    let held = slots.min(requests.size_hint().0);
    let mut kind = ErrorKind::InvalidInput;
    let mut fault = if slots == 0 {
        Some(format!("a budget of {budget} bytes is less than the {slot} that one request needs"))
    } else if !has_memory_for(held, size_of::<Pending<Q>>()) {
        kind = ErrorKind::OutOfMemory;
        Some(format!("there is no memory for the {held} requests that the budget lets it hold"))
    } else {
        None
    };
    let mut requests = requests.fuse().enumerate();
    let mut backlog = Backlog { batch: Vec::new(), waiting: Vec::new() };
    let (mut sent, mut received) = (Vec::<Q>::new(), Vec::<Q>::new());
    let (mut answers, mut replies) = (Vec::<A>::new(), Vec::<A>::new());
    for round in 0.. {
        let room = if fault.is_some() { 0 } else { slots };
        let checked = requests.by_ref().map_while(|(position, (dest, request))| {
            let stray = stray_rank(comm, "destination", dest);
            fault = stray.map(|cause| format!("in request {position}, {cause}"));
            fault.is_none().then_some(Pending { dest, position, request })
        });
        backlog.top_up(room, checked);
        let call = Signature::new(NAME).same_type::<(Q, A)>().failing_as(kind, fault.as_ref());
        let mut is_busy = [u8::from(!backlog.waiting.is_empty())];
        allreduce(comm, &call, &mut is_busy, Max)?;
        if is_busy == [0] {
            break;
        }
        let serving = grant(tell(comm, &backlog.wishes())?, slots, round);
        let granted = tell(comm, &serving)?;

        let runs = backlog.take(&granted);
        let chosen = || runs.iter().flat_map(|run| &backlog.batch[run.clone()]);
        refill(&mut sent, &granted, chosen().map(|pending| pending.request));
        send_runs(comm, &sent, &granted, &mut received)?;
        let sources =
            serving.iter().flat_map(|&(source, count)| std::iter::repeat_n(source, count));
        refill(&mut answers, &serving, sources.zip(&received).map(|(from, q)| answer(from, q)));
        send_runs(comm, &answers, &serving, &mut replies)?;
        chosen().zip(&replies).for_each(|(pending, &reply)| accept(pending.position, reply));
    }
    Ok(())
}

/// Divides `slots` among the ranks that wish to send requests. The first to be served changes with
/// the `round`, so that none starves.
fn grant(mut wishes: Counts, mut slots: usize, round: usize) -> Counts {
    let first = round % wishes.len().max(1);
    let (late, early) = wishes.split_at_mut(first);
    for (_, count) in early.iter_mut().chain(late) {
        *count = slots.min(*count);
        slots -= *count;
    }
    wishes.retain(|&(_, count)| count > 0);
    wishes
}

/// Gives each rank its count, and returns the counts that this rank was given.
fn tell(comm: &Comm, counts: &Counts) -> Result<Counts> {
    let parts: PartList<'_> =
        counts.iter().map(|(rank, count)| (*rank, bytemuck::bytes_of(count))).collect();
    let mut told = Vec::<usize>::new();
    let senders = exchange(comm, &Signature::new(NAME), &parts, &mut told)?;
    Ok(senders.iter().map(|&(rank, _)| rank).zip(told).collect())
}

/// Replaces the contents, and takes no more memory than they need.
fn refill<T>(buffer: &mut Vec<T>, counts: &Counts, items: impl Iterator<Item = T>) {
    buffer.clear();
    buffer.reserve_exact(counts.iter().map(|&(_, count)| count).sum());
    buffer.extend(items);
}

fn send_runs<T: Pod>(
    comm: &Comm,
    mut data: &[T],
    counts: &Counts,
    into: &mut Vec<T>,
) -> Result<()> {
    let part = |&(rank, count): &(usize, usize)| Some((rank, bytes(data.split_off(..count)?)));
    let parts: PartList<'_> = counts.iter().map_while(part).collect();
    exchange(comm, &Signature::new(NAME), &parts, into).map(drop)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A rank with a large budget may ask one with a small budget.
    #[test]
    fn a_backlog_that_drains_slowly_is_rebuilt_a_logarithmic_number_of_times() {
        let mut backlog = Backlog { batch: Vec::new(), waiting: Vec::new() };
        let mut more = (0..1024).map(|position| Pending { dest: 3, position, request: () });
        let mut rebuilds = 0;
        for position in 0..1024 {
            let before = backlog.batch.len();
            backlog.top_up(usize::MAX, &mut more);
            rebuilds += usize::from(backlog.batch.len() != before);
            let taken = backlog.take(&vec![(3, 1)]);
            assert_eq!(backlog.batch[taken[0].start].position, position);
        }
        assert_eq!((rebuilds, backlog.wishes()), (11, Vec::new()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn grants_fill_the_slots_and_exceed_no_wish(
            wishes in prop::collection::vec(1..50_usize, 0..12),
            slots in 1..200_usize,
            round in 0..30_usize,
        ) {
            let granted = grant(wishes.iter().copied().enumerate().collect(), slots, round);
            let total: usize = granted.iter().map(|&(_, count)| count).sum();
            prop_assert_eq!(total, slots.min(wishes.iter().sum()));
            prop_assert!(granted.is_sorted());
            prop_assert!(granted.iter().all(|&(rank, count)| (1..=wishes[rank]).contains(&count)));
        }
    }
}
