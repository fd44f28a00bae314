//! Loom runs the library's shared-memory protocols through their interleavings, and through the
//! stale values that their memory orderings allow. It panics if two accesses to plain bytes race.
#![allow(unsafe_code)]

use std::time::Duration;

use loom::thread;

use crate::loom_memory::{self, read, write};
use crate::shm::allgather::Summary;
use crate::shm::arena::{Arena, ArenaLayout};
use crate::shm::atomics::Access;
use crate::shm::buffer::{ShmBufferReader, ShmBufferWriter};
use crate::shm::ring::{RingReader, RingSize, RingWriter};
use crate::shm::segment::{Segment, Sharing};
use crate::shm::stripes::{Layout, SMALLEST_STRIPE};

fn model(preemptions: usize, job: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        loom_memory::start();
        job();
    });
}

/// Runs `rank` on that many threads, and returns their results.
fn on_ranks<T: 'static>(ranks: usize, rank: impl Fn(usize) -> T + Clone + 'static) -> Vec<T> {
    let start = |index| {
        let rank = rank.clone();
        thread::spawn(move || rank(index))
    };
    let others = Vec::from_iter((1..ranks).map(start));
    [rank(0)].into_iter().chain(others.into_iter().map(|other| other.join().unwrap())).collect()
}

fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

fn summary(step: u8) -> Summary {
    Summary { fingerprint: step.into(), longest: step.into() }
}

/// Three steps, in which a pair has traded its buffers and more members have reused theirs. One
/// thread acts for the first member and one for the rest, since loom cannot bound two that spin.
fn allgather(members: usize, reads_too_late: bool) {
    let layout = ArenaLayout::new(members);
    let segment = Segment::private(layout.len()).unwrap();
    on_ranks(2, move |thread| {
        let seats = || (0..members).map(|index| layout.first_seat(index)).collect();
        let member = |index| Arena::new(segment.clone(), layout, index).join(seats(), index);
        let mut own = Vec::from_iter([0..1, 1..members][thread].clone().map(member));
        let mut kept: Option<*const [u8]> = None;
        for step in 1..=3 {
            for member in &mut own {
                let value = 10 * step + member.index() as u8;
                write(member.split().1, value);
                member.publish(step.into(), summary(step));
            }
            // SAFETY: the segment lives, and loom runs one thread at a time.
            kept.filter(|_| reads_too_late).map(|part| read(unsafe { &*part }));
            for member in &mut own {
                until(|| member.try_finish());
            }
            let other = 1 - thread;
            assert_eq!((own[0].len_of(other), own[0].summary()), (step.into(), summary(step)));
            assert_eq!(read(own[0].part(other)), 10 * step + other as u8);
            kept = Some(own[0].part(other));
        }
    });
}

#[test]
fn an_allgather_reuses_a_buffer_only_after_all_have_read_it() {
    model(3, || allgather(2, false));
    model(2, || allgather(3, false));
}

/// Member 5 is the child of member 4, so the root reads its part only on the strength of 4's flag.
#[test]
fn a_tree_hands_over_the_parts_of_grandchildren_and_reuses_their_buffers() {
    model(2, || {
        let layout = ArenaLayout::new(6);
        let segment = Segment::private(layout.len()).unwrap();
        on_ranks(2, move |thread| {
            let seats = || (0..6).map(|index| layout.first_seat(index)).collect();
            let member = |index| Arena::new(segment.clone(), layout, index).join(seats(), index);
            let mut own = Vec::from_iter([0..4, 4..6][thread].clone().rev().map(member));
            for step in 1..=3 {
                for member in &mut own {
                    member.has_tree = true;
                    for child in crate::shm::tree::children(member.index(), 6) {
                        until(|| member.of_child(child).is_some());
                        assert_eq!(
                            read(member.of_child(child).unwrap().1),
                            10 * step + child as u8
                        );
                    }
                    let value = 10 * step + member.index() as u8;
                    write(member.split().1, value);
                    member.publish(1, summary(step));
                }
                own.iter_mut().for_each(|member| until(|| member.try_finish()));
                let other = [5, 3][thread];
                assert_eq!(read(own[0].part(other)), 10 * step + other as u8);
            }
        });
    });
}

/// Checks these tests themselves: loom does see the bytes of a segment.
#[test]
#[should_panic(expected = "Causality violation")]
fn a_part_that_is_read_during_the_next_step_races() {
    model(2, || allgather(3, true));
}

/// The first member takes its slot again, and writes there, as soon as it finds that free.
#[test]
fn a_slot_is_free_only_once_all_members_have_left_it() {
    model(3, || {
        let layout = ArenaLayout::new(2);
        let segment = Segment::private(layout.len()).unwrap();
        on_ranks(2, move |index| {
            let arena = Arena::new(segment.clone(), layout, index);
            let mut member = arena.join([0, 1].map(|index| layout.first_seat(index)).into(), index);
            write(member.split().1, 7);
            member.publish(1, summary(1));
            until(|| member.try_finish());
            assert_eq!(read(member.part(1 - index)), 7);
            drop(member);
            if index == 0 {
                write(arena.join([arena.free_seat()].into(), 0).split().1, 8);
            }
        });
    });
}

/// Two bodies fill the ring, so the third goes where the first was.
#[test]
fn a_ring_hands_over_in_order_and_holds_the_writer_back() {
    model(3, || {
        let (mut writer, offer) = RingWriter::new(Sharing::Heap, RingSize::SMALL).unwrap();
        let mut reader = RingReader::attach(Sharing::Heap, offer.address()).unwrap();
        let len = RingSize::SMALL.longest_body();
        let writer = thread::spawn(move || {
            for message in 1..=3 {
                until(|| {
                    writer.try_write(len, |head, body| {
                        [head, body].into_iter().for_each(|to| write(to, message))
                    })
                });
            }
        });
        for message in 1..=3 {
            until(|| reader.peek().is_some());
            let (head, body) = reader.peek().unwrap();
            assert_eq!((read(head), read(body), body.len()), (message, message, len));
            reader.release();
        }
        writer.join().unwrap();
    });
}

#[test]
fn shm_buffers_hand_over_in_order_and_hold_the_writer_back() {
    model(3, || {
        let (mut writers, offer) = ShmBufferWriter::pair(Sharing::Heap, 8).unwrap();
        let mut readers = ShmBufferReader::pair(Sharing::Heap, offer.address()).unwrap();
        let writer = thread::spawn(move || {
            for message in 1..=3 {
                let writer = &mut writers[usize::from(message) % 2];
                until(|| writer.draft().map(|draft| write(draft, message)).is_some());
                writer.publish(message.into(), message.into());
            }
        });
        for message in 1..=3 {
            let reader = &mut readers[usize::from(message) % 2];
            until(|| reader.peek().is_some());
            let (label, bytes) = reader.peek().unwrap();
            assert_eq!(
                (label, bytes.len(), read(bytes)),
                (message.into(), message.into(), message)
            );
            reader.release();
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_shm_buffer_is_not_abandoned_before_its_last_message_is_read() {
    model(3, || {
        let (mut writers, offer) = ShmBufferWriter::pair(Sharing::Heap, 8).unwrap();
        let [reader, _] = ShmBufferReader::pair(Sharing::Heap, offer.address()).unwrap();
        let writer = thread::spawn(move || writers[0].publish(0, 0));
        assert!(!reader.is_abandoned());
        writer.join().unwrap();
    });
}

#[test]
fn shm_buffers_get_exactly_one_reader() {
    model(3, || {
        let (_writers, offer) = ShmBufferWriter::pair(Sharing::Heap, 8).unwrap();
        let address = offer.address();
        let attached = on_ranks(2, move |_| ShmBufferReader::pair(Sharing::Heap, address).is_ok());
        assert_ne!(attached[0], attached[1]);
    });
}

/// The second stripe holds a counter. Rank 0 adds to it under that stripe's lock, rank 1 adds to it
/// after reserving both stripes, and rank 2 reads it.
#[test]
fn stripe_locks_keep_a_writer_apart_from_all_others() {
    const END: usize = SMALLEST_STRIPE + 1;
    let layout = || Layout::new([END].into_iter());
    model(2, move || {
        let segment = Segment::private(layout().total()).unwrap();
        let lock_range = move |start, access| layout().lock_range(0, start..END, access);
        let counter = lock_range(END - 1, Access::Shared).bytes(&segment);
        let shared = segment.clone();
        let added = on_ranks(3, move |rank| {
            let access = if rank < 2 { Access::Exclusive } else { Access::Shared };
            let lock_range = lock_range(if rank == 1 { 0 } else { END - 1 }, access);
            let is_locked = match rank {
                1 => lock_range.lock_reserving(&shared, 1, Duration::ZERO),
                _ => lock_range.try_lock(&shared, 0),
            };
            if is_locked {
                // SAFETY: the segment lives, and loom runs one thread at a time.
                let seen = read(unsafe { &*counter });
                if rank < 2 {
                    // SAFETY: as above.
                    write(unsafe { &mut *counter }, seen + 1);
                }
                lock_range.unlock(&shared);
            }
            u8::from(is_locked && rank < 2)
        });
        // SAFETY: as above.
        assert_eq!(read(unsafe { &*counter }), added.iter().sum());
        assert!(lock_range(0, Access::Exclusive).try_lock(&segment, 0), "a stripe is still taken");
    });
}
