//! `loom` runs the library's own atomics through every interleaving, in the order that shm allgathers,
//! shm buffers and windows use them. It panics if two accesses to the plain data race.
#![allow(unsafe_code)]

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

use crate::protocol::{Access, Claim, Lock, SeqFlag};

/// Plain bytes in a segment.
#[derive(Default)]
struct Data(UnsafeCell<u64>);

// SAFETY: loom runs one thread at a time, and checks each access before it happens.
unsafe impl Sync for Data {}

impl Data {
    fn read(&self) -> u64 {
        // SAFETY: as above.
        self.0.with(|value| unsafe { *value })
    }

    fn write(&self, new: u64) {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe { *value = new });
    }
}

fn until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

/// Runs `rank` on `ranks` threads that share one zeroed `S`, and then `check`.
fn model<S: Default + Send + Sync + 'static>(ranks: usize, rank: fn(&S, usize), check: fn(&S)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(4);
    builder.check(move || {
        let shared = Arc::new(S::default());
        let start = |index| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || rank(&shared, index))
        };
        let others: Vec<_> = (1..ranks).map(start).collect();
        rank(&shared, 0);
        others.into_iter().for_each(|thread| thread.join().unwrap());
        check(&shared);
    });
}

fn shm_allgather<const BUFFERS: usize>(members: &[[(SeqFlag, Data); 2]; 2], me: usize) {
    for step in 1..=3 {
        let traded = step as usize / 2 % 2;
        let shm_buffer = |member: usize| &members[member ^ traded][step as usize % BUFFERS];
        shm_buffer(me).1.write(step);
        shm_buffer(me).0.raise(step);
        until(|| shm_buffer(1 - me).0.has_reached(step));
        assert_eq!(shm_buffer(1 - me).1.read(), step);
    }
}

#[test]
fn a_shm_allgather_reuses_a_shm_buffer_only_after_all_have_read_it() {
    model(2, shm_allgather::<2>, |_| {});
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_shm_allgather_with_one_shm_buffer_would_race() {
    model(2, shm_allgather::<1>, |_| {});
}

#[derive(Default)]
struct ShmBuffer {
    published: SeqFlag,
    released: SeqFlag,
    data: Data,
}

#[test]
fn a_mailbox_hands_over_in_order_and_holds_the_sender_back() {
    let rank = |shm_buffers: &[ShmBuffer; 2], me| {
        for message in 0..3 {
            let (shm_buffer, count) = (&shm_buffers[message as usize % 2], message / 2);
            if me == 0 {
                until(|| shm_buffer.released.has_reached(count));
                shm_buffer.data.write(message + 1);
                shm_buffer.published.raise(count + 1);
            } else {
                until(|| shm_buffer.published.has_reached(count + 1));
                assert_eq!(shm_buffer.data.read(), message + 1);
                shm_buffer.released.raise(count + 1);
            }
        }
    };
    model(2, rank, |_| {});
}

#[test]
fn a_window_s_lock_keeps_writers_apart_from_all_others() {
    // Ranks 0 and 1 add to the sum if they get the lock, and note that. Rank 2 reads.
    let rank = |(lock, sum, added): &(Lock, Data, [Data; 2]), me: usize| {
        let access = if me < 2 { Access::Exclusive } else { Access::Shared };
        if lock.try_lock(access, me as u64) {
            let seen = sum.read();
            if me < 2 {
                sum.write(seen + 1);
                added[me].write(1);
            }
            lock.unlock(access);
        } else {
            lock.reserve(me as u64);
            lock.withdraw(me as u64);
        }
    };
    model(3, rank, |(lock, sum, added)| {
        assert_eq!(sum.read(), added[0].read() + added[1].read());
        assert!(lock.try_lock(Access::Exclusive, 0));
    });
}

#[test]
fn shm_buffers_get_one_reader_at_most() {
    let rank = |(claim, readers): &(Claim, Data), me| match me {
        0 => {
            readers.write(10);
            claim.offer();
        }
        _ if claim.take() => readers.write(readers.read() + 1),
        _ => {}
    };
    model(3, rank, |(claim, readers)| assert_eq!(readers.read() + u64::from(claim.take()), 11));
}
