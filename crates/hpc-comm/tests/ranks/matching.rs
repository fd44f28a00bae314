//! Tags, any source, probes, slices, and waits for several requests.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, Error, ErrorKind, rank_tests, test_any, wait_all, wait_any};

use crate::{Outcome, pattern, ring};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        any_way_to_receive_gives_each_sender_s_order_within_a_tag,
        a_flood_keeps_its_order_on_every_route,
        waiting_sources_take_turns,
        the_earliest_receive_gets_the_message,
        a_message_that_is_too_long_names_both_sizes_and_stays,
        tags_and_communicators_keep_their_messages_apart,
        long_messages_are_received_in_any_order_of_tags,
        requests_leave_as_they_finish,
        progress_moves_a_long_message_during_a_computation,
    ]
}

const TAGS: [u32; 3] = [0, 7, u32::MAX];

/// The tag and the bytes of each message that `source` sends to `dest`.
fn script(source: usize, dest: usize) -> Vec<(u32, Vec<u8>)> {
    let mut rng = Rng::with_seed((source * 100 + dest) as u64);
    let message = |number| {
        let longest = [1, 30, 30, 3000, 20_000, 100_000][rng.usize(..6)];
        (TAGS[rng.usize(..3)], pattern(source + number, rng.usize(..longest)))
    };
    (0..16).map(message).collect()
}

fn any_way_to_receive_gives_each_sender_s_order_within_a_tag(comm: &Comm) -> Outcome {
    let (mut sent, mut due) = (Vec::new(), BTreeMap::<_, VecDeque<_>>::new());
    for peer in 0..comm.size() {
        for (tag, data) in script(comm.rank(), peer) {
            sent.push(comm.tagged(tag).isend(peer, data)?);
        }
        for (tag, data) in script(peer, comm.rank()) {
            due.entry((peer, tag)).or_default().push_back(data);
        }
    }
    let (mut rng, mut room) = (Rng::with_seed(comm.rank() as u64), vec![0_u8; 100_000]);
    while let Some(&(source, tag)) = rng.choice(due.keys()) {
        let tagged = comm.tagged(tag);
        let (source, data) = match rng.u8(..8) {
            0 => (source, tagged.recv(source)?),
            1 => tagged.recv_into(source, &mut room).map(|len| (source, room[..len].to_vec()))?,
            2 => (source, tagged.irecv(source)?.wait()?),
            3 => tagged.recv_any()?,
            4 => tagged.recv_any_into(&mut room).map(|(from, len)| (from, room[..len].to_vec()))?,
            5 => tagged.irecv_any()?.wait()?,
            6 => {
                let (found, (source, data)) = (tagged.probe_any()?, tagged.recv_any::<u8>()?);
                assert_eq!((found.source, found.len), (source, data.len()));
                (source, data)
            }
            _ => {
                while tagged.iprobe(source)?.is_none() {}
                let mut exact = vec![0; tagged.probe(source)?.len];
                assert_eq!(tagged.recv_into(source, &mut exact)?, exact.len());
                (source, exact)
            }
        };
        assert!(due.get_mut(&(source, tag)).and_then(VecDeque::pop_front) == Some(data));
        due.retain(|_, queue| !queue.is_empty());
    }
    assert!(TAGS.iter().all(|&tag| comm.tagged(tag).iprobe_any() == Ok(None)));
    Ok(wait_all(sent).map(drop)?)
}

/// More than a ring holds, so that some go round it and some past it.
fn a_flood_keeps_its_order_on_every_route(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    for count in [5, 100, 100, 1200_u32] {
        let sent = (0..count).map(|number| comm.isend(next, vec![number; 1 + number as usize % 9]));
        let sent = sent.collect::<Result<Vec<_>, _>>()?;
        for number in 0..count {
            assert_eq!(comm.recv::<u32>(previous)?, vec![number; 1 + number as usize % 9]);
        }
        wait_all(sent)?;
        comm.barrier()?;
    }
    Ok(())
}

fn waiting_sources_take_turns(comm: &Comm) -> Outcome {
    let (work, done) = (comm.tagged(1), comm.tagged(2));
    let mut sent = (0..10).map(|_| work.isend(0, vec![0_u8])).collect::<Result<Vec<_>, _>>()?;
    sent.push(done.isend(0, vec![0_u8])?);
    if comm.rank() == 0 {
        (0..comm.size()).try_for_each(|source| done.recv::<u8>(source).map(drop))?;
        for round in 0..10 {
            let lap = (0..comm.size()).map(|_| match round % 3 {
                0 => work.recv_any::<u8>().map(|(source, _)| source),
                _ => work
                    .probe_any()
                    .and_then(|next| work.recv::<u8>(next.source).map(|_| next.source)),
            });
            let mut lap = lap.collect::<Result<Vec<_>, _>>()?;
            lap.sort_unstable();
            assert!(lap.into_iter().eq(0..comm.size()));
        }
    }
    Ok(wait_all(sent).map(drop)?)
}

fn the_earliest_receive_gets_the_message(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let (first, second) = (comm.irecv_any::<u8>()?, comm.irecv::<u8>(previous)?);
    let (wrong, third) = (comm.irecv::<i8>(previous)?, comm.irecv_any::<u8>()?);
    let sent =
        (1..=4).map(|value: u8| comm.isend(next, vec![value])).collect::<Result<Vec<_>, _>>()?;
    assert_eq!(comm.recv::<u8>(previous)?, [4]);
    assert_eq!(wrong.wait().unwrap_err().kind(), ErrorKind::Disagreement);
    assert_eq!((first.wait()?, third.wait()?), ((previous, vec![1]), (previous, vec![3])));
    assert_eq!(second.wait()?, [2]);
    Ok(wait_all(sent).map(drop)?)
}

fn a_message_that_is_too_long_names_both_sizes_and_stays(comm: &Comm) -> Outcome {
    let ((next, previous), rank) = (ring(comm), comm.rank());
    for len in [3, 3, 3, 3, 3, 50_000] {
        let (sent, mut room) = (comm.isend(next, vec![1.5_f64; len])?, vec![0.0; len + 1]);
        let error = comm.recv_into(previous, &mut room[2..]).unwrap_err();
        let sizes = format!("sent {len} elements, but rank {rank} has room for {}", len - 1);
        assert_eq!(error.to_string(), format!("rank {previous} {sizes}"));
        assert!(matches!(comm.recv_any_into(&mut room[..0]), Err(Error::TooLong { room: 0, .. })));
        assert!(room.iter().all(|&value| value == 0.0));
        assert_eq!(comm.probe(previous)?.bytes, 8 * len);
        assert_eq!(comm.recv_into(previous, &mut room)?, len);
        assert!(room == [vec![1.5; len], vec![0.0]].concat());
        sent.wait()?;
    }
    Ok(())
}

fn tags_and_communicators_keep_their_messages_apart(comm: &Comm) -> Outcome {
    let ((next, previous), other) = (ring(comm), comm.duplicate()?);
    let sent = [
        comm.isend(next, vec![1_u8])?,
        comm.tagged(0).isend(next, vec![2_u8])?,
        other.isend(next, vec![3_u8])?,
        other.tagged(0).isend(next, vec![4_u8])?,
    ];
    assert_eq!(other.tagged(0).recv_any()?, (previous, vec![4_u8]));
    assert_eq!(other.recv_any()?, (previous, vec![3_u8]));
    assert_eq!(comm.tagged(0).recv_any()?, (previous, vec![2_u8]));
    assert_eq!(comm.recv_any()?, (previous, vec![1_u8]));
    Ok(wait_all(sent).map(drop)?)
}

/// The later rounds go in pieces through a ring, which is shorter than one message.
fn long_messages_are_received_in_any_order_of_tags(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    for round in 0..3 {
        let data = |rank: usize, tag: u32| pattern(rank + round + tag as usize, 300_000);
        let send = |tag| comm.tagged(tag).isend(next, data(comm.rank(), tag));
        let sent = (0..4).map(send).collect::<Result<Vec<_>, _>>()?;
        let early = [comm.tagged(2).irecv::<u8>(previous)?, comm.tagged(0).irecv(previous)?];
        assert!(comm.tagged(3).recv::<u8>(previous)? == data(previous, 3));
        assert!(wait_all(early)? == [data(previous, 2), data(previous, 0)]);
        assert!(comm.tagged(1).recv::<u8>(previous)? == data(previous, 1));
        wait_all(sent)?;
    }
    Ok(())
}

fn requests_leave_as_they_finish(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let mut tags = vec![0, 1, 2, 3];
    let receives = tags.iter().map(|&tag| comm.tagged(tag).irecv::<u32>(previous));
    let mut receives = receives.collect::<Result<Vec<_>, _>>()?;
    assert!(test_any(&mut receives)?.is_none() && receives.len() == 4);
    for tag in [1, 3, 0, 2] {
        comm.barrier()?;
        let sent = comm.tagged(tag).isend(next, vec![tag])?;
        let mut finished = if tag < 2 { wait_any(&mut receives)? } else { None };
        while finished.is_none() {
            finished = test_any(&mut receives)?;
        }
        assert_eq!(
            finished.map(|(index, data)| (tags.swap_remove(index), data)),
            Some((tag, vec![tag]))
        );
        sent.wait()?;
    }
    assert!(wait_any(&mut receives)?.is_none());
    Ok(())
}

fn progress_moves_a_long_message_during_a_computation(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let before = comm.traffic();
    let requests = [comm.irecv::<u8>(previous)?, comm.isend(next, pattern(1, 200_000))?];
    while (comm.traffic() - before).bytes_received < 200_000 {
        comm.progress()?;
    }
    assert!(wait_all(requests)?[0] == pattern(1, 200_000));
    Ok(())
}
