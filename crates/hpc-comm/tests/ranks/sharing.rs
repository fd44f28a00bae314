//! What the sibling crates exchange data with: shm allgathers, shm buffers, channels and preposted
//! receives.

use std::cell::RefCell;

use hpc_comm::internal::bytes::{Buffer, decode};
use hpc_comm::internal::channel::{Channel, PrepostedRecv, PrepostedSend};
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::progress;
use hpc_comm::internal::ranks::shm_groups;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, Error, rank_tests};

use crate::{Outcome, pattern, ring};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        a_shm_allgather_shows_every_part_in_lockstep,
        shm_buffers_hand_over_in_order,
        a_sealed_exchange_misses_nothing,
        a_preposted_carries_messages_of_one_length,
        a_preposted_may_outlive_the_program,
        slices_are_transferred_in_place,
    ]
}

fn open_channel(comm: &Comm) -> Result<Channel, Error> {
    collective(comm, "open", async |s| {
        let channel = s.open_channel();
        s.agree(&Signature::new("open")).await.map(|()| channel)
    })
}

fn a_shm_allgather_shows_every_part_in_lockstep(comm: &Comm) -> Outcome {
    collective(comm, "board", async |s| {
        s.agree(&Signature::new("board")).await?;
        let Some(shm) = s.shm_allgather().await else { return Ok(()) };
        for step in 0..20 {
            let part = |index: usize| pattern(step + index, (step * 9973 + index) % 30_000);
            let ours = part(shm.index());
            shm.draft()[..ours.len()].copy_from_slice(&ours);
            shm.exchange(ours.len()).await;
            assert!((0..shm.members()).all(|index| shm.part(index) == part(index)));
        }
        Ok(())
    })
}

fn shm_buffers_hand_over_in_order(comm: &Comm) -> Outcome {
    let shm_group = comm.split(shm_groups(comm).part_of(comm.rank()), 0)?;
    let (next, previous) = ring(&shm_group);
    let channel = open_channel(&shm_group)?;
    let (mut writers, offer) = channel.offer_shm_buffers(5000)?;
    let sent = shm_group.isend(next, vec![offer.address()])?;
    let address = shm_group.recv(previous)?[0];
    let mut readers = channel.attach_shm_buffers(address)?;
    assert!(channel.attach_shm_buffers(address).is_err());
    sent.wait()?;
    shm_group.barrier()?;
    for round in 0..50 {
        let (writer, reader, len) = (&mut writers[round % 2], &mut readers[round % 2], round * 100);
        progress::wait(comm, "a slot", || {
            writer.draft().map(|bytes| bytes[..len].copy_from_slice(&pattern(round, len)))
        })?;
        writer.publish(len, round as u64);
        assert!(progress::wait(comm, "a message", || Some(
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
        progress::spawn(comm, "a seal", async move { sealing.nbx_finish().await }).wait()?;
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

fn a_preposted_carries_messages_of_one_length(comm: &Comm) -> Outcome {
    let (channel, (next, previous)) = (open_channel(comm)?, ring(comm));
    for generation in 0..3 {
        let preposted = PrepostedRecv::open(&channel, previous, 900).ok_or("no lane")?;
        comm.send(previous, &Buffer::encoded(&preposted.address()))?;
        let sender = PrepostedSend::new(&channel, next, decode(&comm.recv(next)?));
        for round in generation..generation + 5 {
            sender.send(Buffer::copy_of(&pattern(round, 900)));
            assert!(*progress::wait(comm, "a lane", || preposted.take())? == pattern(round, 900));
        }
        // Never taken: it must not turn up in the next preposted receive.
        sender.send(Buffer::copy_of(&[0; 900]));
    }
    Ok(())
}

/// As in a host program that finalizes MPI before it drops its objects.
fn a_preposted_may_outlive_the_program(comm: &Comm) -> Outcome {
    thread_local!(static KEPT: RefCell<Vec<PrepostedRecv>> = RefCell::default());
    let (channel, (next, previous)) = (open_channel(comm)?, ring(comm));
    let preposted = PrepostedRecv::open(&channel, previous, 8).ok_or("no lane")?;
    comm.send(previous, &Buffer::encoded(&preposted.address()))?;
    let sender = PrepostedSend::new(&channel, next, decode(&comm.recv(next)?));
    (0..3).for_each(|round| sender.send(Buffer::copy_of(&[round; 8])));
    assert_eq!(*progress::wait(comm, "a lane", || preposted.take())?, [0; 8]);
    KEPT.with_borrow_mut(|kept| kept.push(preposted));
    Ok(())
}

fn slices_are_transferred_in_place(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let (data, mut first, mut second) =
        (pattern(comm.rank(), 100_000), vec![0; 99_000], vec![0; 1000]);
    collective(comm, "transfer", async |s| {
        s.agree(&Signature::new("transfer")).await?;
        let sends = [(next, &data[..99_000]), (next, &[]), (next, &data[99_000..])];
        s.transfer("transfer", &sends, &mut [(previous, &mut first), (previous, &mut second)])
    })?;
    assert!([first, second].concat() == pattern(previous, 100_000));
    Ok(())
}
