//! What the sibling crates exchange data with: shm allgathers, channels and links.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::Channel;
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::link::{self, LinkRx, LinkTx, Mail, REVIEW_PERIOD};
use hpc_comm::internal::progress;
use hpc_comm::internal::ranks::shm_groups;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, Error, rank_tests};

use crate::{Outcome, pattern, ring};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        a_shm_allgather_gives_every_part_in_lockstep,
        an_nbx_exchange_misses_nothing,
        a_link_carries_each_round_whatever_its_size,
        a_link_may_outlive_the_program,
        slices_are_transferred_in_place,
    ]
}

fn open_channel(comm: &Comm) -> Result<Channel, Error> {
    collective(comm, "open", async |s| {
        let channel = s.open_channel();
        s.agree(&Signature::new("open")).await.map(|()| channel)
    })
}

fn a_shm_allgather_gives_every_part_in_lockstep(comm: &Comm) -> Outcome {
    collective(comm, "allgather", async |s| {
        s.agree(&Signature::new("allgather")).await?;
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

fn an_nbx_exchange_misses_nothing(comm: &Comm) -> Outcome {
    let channel = open_channel(comm)?;
    for round in 0..20 {
        let sends = |from: usize, to: usize| (from * 7 + to * 3 + round).is_multiple_of(3);
        let (kind, len) = (round as u32 % 2, round * 1000);
        for dest in (0..comm.size()).filter(|&dest| sends(comm.rank(), dest)) {
            channel.send_synchronous(dest, kind, Buffer::copy_of(&pattern(round, len)));
        }
        let finishing = channel.clone();
        progress::spawn(comm, "an exchange", async move { finishing.nbx_finish().await }).wait()?;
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

/// Links around a ring, which are one-way on three ranks or more.
struct Ring {
    channel: Channel,
    tx: LinkTx,
    rx: LinkRx,
}

impl Ring {
    fn new(comm: &Comm, size: Option<usize>) -> Result<Self, Error> {
        let (channel, (next, previous)) = (open_channel(comm)?, ring(comm));
        let sources = BTreeMap::from([(previous, size)]);
        let (mut txs, mut rxs) = collective(comm, "connect", async |_| {
            Ok::<_, Error>(
                link::connect(
                    hpc_comm::internal::ranks::shm_groups(comm),
                    &channel,
                    &sources,
                    &[next],
                )
                .await,
            )
        })?;
        assert_eq!((txs.len(), txs[0].dest, txs[0].declared_size), (1, next, size));
        Ok(Self { channel, tx: txs.remove(0), rx: rxs.remove(0) })
    }

    fn wait(&mut self, comm: &Comm, poll: impl Fn(&mut Self) -> bool) -> Result<(), Error> {
        progress::wait(comm, "a link", || {
            self.tx.looped.take().into_iter().for_each(|data| self.rx.deliver(data));
            while let Some(mail) = Mail::take(&self.channel) {
                match mail {
                    Mail::Data(_, data) => self.rx.deliver(data),
                    Mail::Credit(_) => self.tx.credit(),
                }
            }
            self.rx.note_awaited();
            poll(self).then_some(())
        })
    }

    fn send(&mut self, comm: &Comm, round: u64, len: usize) -> Result<(), Error> {
        self.tx.open().fill(len, |to| to.copy_from_slice(&pattern(round as usize, len)));
        self.wait(comm, |ring| ring.tx.try_send(round, round.is_multiple_of(3)))
    }

    fn receive(&mut self, comm: &Comm, round: u64, len: usize) -> Result<(), Error> {
        self.wait(comm, |ring| ring.rx.poll(round))?;
        assert!(!self.rx.poll(round), "a message is found once");
        assert!(self.rx.message() == (&pattern(round as usize, len), round.is_multiple_of(3)));
        self.rx.release();
        self.wait(comm, |ring| ring.channel.is_flushed())
    }
}

fn a_link_carries_each_round_whatever_its_size(comm: &Comm) -> Outcome {
    for size in [None, Some(900), Some(0)] {
        let mut links = Ring::new(comm, size)?;
        for round in 1..=2 * REVIEW_PERIOD + 5 {
            let len = if round % 20 < 3 { round as usize * 300 } else { size.unwrap_or(900) };
            links.send(comm, round, len)?;
            links.receive(comm, round, len)?;
            if round.is_multiple_of(REVIEW_PERIOD) {
                assert!(links.tx.review() && links.rx.review());
            }
        }
        let part_of = |rank| shm_groups(comm).part_of(rank);
        let route = match links.tx.dest {
            dest if dest == comm.rank() => "none",
            dest if part_of(dest) == part_of(comm.rank()) => "shared memory",
            _ => "messages",
        };
        assert_eq!(link::route([&links.tx].into_iter()), route);
        // This one is never taken, and must not turn up on the next link.
        links.send(comm, 200, size.unwrap_or(1))?;
    }
    Ok(())
}

/// As in a host program that finalizes MPI before it drops its objects.
fn a_link_may_outlive_the_program(comm: &Comm) -> Outcome {
    thread_local!(static KEPT: RefCell<Vec<LinkRx>> = RefCell::default());
    let mut links = Ring::new(comm, Some(8))?;
    links.send(comm, 1, 8)?;
    links.receive(comm, 1, 8)?;
    (2..4).try_for_each(|round| links.send(comm, round, 8))?;
    KEPT.with_borrow_mut(|kept| kept.push(links.rx));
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
