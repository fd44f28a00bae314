//! What the sibling crates exchange data with: boards, slots, channels and lanes.

use std::cell::RefCell;

use hpc_comm::internal::{
    self, Buffer, Call, Channel, Lane, LaneSender, SlotReader, SlotWriter, collective,
};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, Error, rank_tests};

use crate::{Outcome, pattern, ring};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        a_board_shows_every_part_in_lockstep,
        slots_hand_over_in_order,
        a_sealed_exchange_misses_nothing,
        a_lane_carries_messages_of_one_length,
        a_lane_may_outlive_the_program,
        slices_are_transferred_in_place,
    ]
}

fn open_channel(comm: &Comm) -> Result<Channel, Error> {
    collective(comm, "open", async |s| {
        let channel = s.open_channel();
        s.agree(&Call::new("open")).await.map(|()| channel)
    })
}

fn a_board_shows_every_part_in_lockstep(comm: &Comm) -> Outcome {
    collective(comm, "board", async |s| {
        s.agree(&Call::new("board")).await?;
        let Some(board) = s.board().await else { return Ok(()) };
        for step in 0..20 {
            let part = |index: usize| pattern(step + index, (step * 9973 + index) % 30_000);
            let ours = part(board.index());
            board.draft()[..ours.len()].copy_from_slice(&ours);
            board.exchange(ours.len()).await;
            assert!((0..board.members()).all(|index| board.part(index) == part(index)));
        }
        Ok(())
    })
}

fn slots_hand_over_in_order(comm: &Comm) -> Outcome {
    let cell = comm.split(internal::cells(comm).part_of(comm.rank()), 0)?;
    let (next, previous) = ring(&cell);
    let (mut writers, offer) = SlotWriter::pair(&cell, 5000)?;
    let sent = cell.isend(next, vec![offer.address()])?;
    let address = cell.recv(previous)?[0];
    let mut readers = SlotReader::pair(&cell, address)?;
    assert!(SlotReader::pair(&cell, address).is_err());
    sent.wait()?;
    cell.barrier()?;
    for round in 0..50 {
        let (writer, reader, len) = (&mut writers[round % 2], &mut readers[round % 2], round * 100);
        internal::wait(comm, "a slot", || {
            writer.draft().map(|bytes| bytes[..len].copy_from_slice(&pattern(round, len)))
        })?;
        writer.publish(len, round as u64);
        assert!(internal::wait(comm, "a message", || Some(
            reader.peek()? == (round as u64, &pattern(round, len)[..])
        ))?);
        reader.release();
    }
    Ok(())
}

fn a_sealed_exchange_misses_nothing(comm: &Comm) -> Outcome {
    let channel = open_channel(comm)?;
    for round in 0..20 {
        let sends = |from: usize, to: usize| (from * 7 + to * 3 + round).is_multiple_of(3);
        let (kind, len) = (round as u32 % 2, round * 1000);
        for dest in (0..comm.size()).filter(|&dest| sends(comm.rank(), dest)) {
            channel.send_synchronous(dest, kind, Buffer::copy_of(&pattern(round, len)));
        }
        let sealing = channel.clone();
        internal::spawn(comm, "a seal", async move { sealing.seal().await }).wait()?;
        let messages = std::iter::from_fn(|| channel.take_if(|_, of| of == kind));
        let mut sources: Vec<_> = messages
            .inspect(|m| assert!(*m.data == pattern(round, len)))
            .map(|m| m.source)
            .collect();
        sources.sort_unstable();
        assert!((0..comm.size()).filter(|&source| sends(source, comm.rank())).eq(sources));
    }
    Ok(())
}

fn a_lane_carries_messages_of_one_length(comm: &Comm) -> Outcome {
    let (channel, (next, previous)) = (open_channel(comm)?, ring(comm));
    for generation in 0..3 {
        let lane = Lane::open(&channel, previous, 900).ok_or("no lane")?;
        comm.send(previous, &Buffer::encoded(&lane.address()))?;
        let sender = LaneSender::new(&channel, next, internal::decode(&comm.recv(next)?));
        for round in generation..generation + 5 {
            sender.send(Buffer::copy_of(&pattern(round, 900)));
            assert!(*internal::wait(comm, "a lane", || lane.take())? == pattern(round, 900));
        }
        // Never taken: it must not turn up in the next lane.
        sender.send(Buffer::copy_of(&[0; 900]));
    }
    Ok(())
}

/// As in a host program that finalizes MPI before it drops its objects.
fn a_lane_may_outlive_the_program(comm: &Comm) -> Outcome {
    thread_local!(static KEPT: RefCell<Vec<Lane>> = RefCell::default());
    let (channel, (next, previous)) = (open_channel(comm)?, ring(comm));
    let lane = Lane::open(&channel, previous, 8).ok_or("no lane")?;
    comm.send(previous, &Buffer::encoded(&lane.address()))?;
    let sender = LaneSender::new(&channel, next, internal::decode(&comm.recv(next)?));
    (0..3).for_each(|round| sender.send(Buffer::copy_of(&[round; 8])));
    assert_eq!(*internal::wait(comm, "a lane", || lane.take())?, [0; 8]);
    KEPT.with_borrow_mut(|kept| kept.push(lane));
    Ok(())
}

fn slices_are_transferred_in_place(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let (data, mut first, mut second) =
        (pattern(comm.rank(), 100_000), vec![0; 99_000], vec![0; 1000]);
    collective(comm, "transfer", async |s| {
        s.agree(&Call::new("transfer")).await?;
        let sends = [(next, &data[..99_000]), (next, &[]), (next, &data[99_000..])];
        s.transfer("transfer", &sends, &mut [(previous, &mut first), (previous, &mut second)])
    })?;
    assert!([first, second].concat() == pattern(previous, 100_000));
    Ok(())
}
