//! Seeded programs over random peers, sizes and ways of receiving, against a model that every rank
//! can work out alone.

use std::task::Poll;

use fastrand::Rng;
use hpc_bufsys::{BufferSystem, Message, Peers, Round, Size};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::Outcome;

pub fn tests() -> Vec<RankTest> {
    rank_tests![every_message_arrives_once_and_in_its_round]
}

const GRAPHS: u64 = 15;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Symmetric,
    Directed,
    Sized,
    Packed,
    Discovered,
}

/// One choice of peers, and all that is sent among them.
struct Graph {
    seed: u64,
    kind: Kind,
    ranks: usize,
}

impl Graph {
    fn new(seed: u64, ranks: usize) -> Self {
        let kinds = [Kind::Symmetric, Kind::Discovered, Kind::Directed, Kind::Sized, Kind::Packed];
        Self { seed, kind: kinds[seed as usize % kinds.len()], ranks }
    }

    fn random(&self, keys: [usize; 3]) -> Rng {
        let mix = |seed: u64, key: &usize| Rng::with_seed(seed ^ *key as u64).u64(..);
        Rng::with_seed(keys.iter().fold(mix(self.seed, &0), mix))
    }

    /// Some graphs last long enough for their shm buffers to be reviewed.
    fn rounds(&self) -> usize {
        if self.seed < 3 { 140 } else { 12 }
    }

    fn sends(&self, round: usize, from: usize, to: usize) -> bool {
        let keys = match self.kind {
            Kind::Symmetric | Kind::Packed => [from.min(to), from.max(to), usize::MAX],
            Kind::Directed | Kind::Sized => [from, to, usize::MAX],
            Kind::Discovered => [from, to, usize::MAX - round],
        };
        self.random(keys).u8(..3) != 0
    }

    fn destinations(&self, round: usize, from: usize) -> Vec<usize> {
        (0..self.ranks).filter(|&to| self.sends(round, from, to)).collect()
    }

    fn sources(&self, round: usize, to: usize) -> Vec<usize> {
        (0..self.ranks).filter(|&from| self.sends(round, from, to)).collect()
    }

    /// `None` stands for an empty message. Early rounds are larger, so that shm buffers grow and
    /// shrink.
    fn len(&self, round: usize, from: usize, to: usize) -> Option<usize> {
        let round = if self.kind == Kind::Sized { 0 } else { round };
        let mut random = self.random([from, to, round]);
        let bits = random.u32(..if round < 12 { 15 } else { 7 });
        (random.u8(..5) != 0).then(|| random.usize(..=1 << bits))
    }

    fn values(&self, round: usize, from: usize, to: usize) -> Option<impl Iterator<Item = u32>> {
        let first = self.random([from, to, round]).u32(..1 << 30);
        self.len(round, from, to).map(|len| first..first + len as u32)
    }

    fn bytes(&self, round: usize, from: usize, to: usize) -> usize {
        self.len(round, from, to).map_or(0, |len| Size::new().slice::<u32>(len).bytes())
    }

    fn peers(&self, rank: usize) -> Peers {
        let (to, from) = (self.destinations(0, rank), self.sources(0, rank));
        match self.kind {
            Kind::Symmetric => Peers::symmetric(to.iter().chain(&to).copied()),
            Kind::Directed => Peers::directed(to, from),
            Kind::Sized => from.iter().fold(Peers::directed(to, from.clone()), |peers, &source| {
                peers.expecting(source, self.bytes(0, source, rank))
            }),
            Kind::Packed => Peers::packed(),
            Kind::Discovered => Peers::discover(),
        }
    }
}

fn every_message_arrives_once_and_in_its_round(comm: &Comm) -> Outcome {
    let (rank, mut buffers) = (comm.rank(), BufferSystem::new(comm, Peers::discover())?);
    for graph in (0..GRAPHS).map(|seed| Graph::new(seed, comm.size())) {
        buffers.set_peers(graph.peers(rank))?;
        for round in 0..graph.rounds() {
            let mut choices = graph.random([rank, usize::MAX, round]);
            if rank == graph.seed as usize % comm.size() && choices.u8(..8) == 0 {
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
            pack(&mut buffers, &graph, round, rank, &mut choices)?;
            let sources = graph.sources(round, rank);
            let check = |mut message: Message<'_>| {
                let source = message.source();
                if let Some(values) = graph.values(round, source, rank) {
                    let read = message.get_slice::<u32>().unwrap();
                    assert!(values.eq(read.iter().copied()), "seed {}, round {round}", graph.seed);
                }
                assert!(message.is_empty());
                source
            };
            let Some(heard) = receive(buffers.send_all()?, &mut choices, check)? else { continue };
            assert_eq!(heard, sources, "seed {}, round {round}", graph.seed);

            let (counts, destinations) = (buffers.last_round(), graph.destinations(round, rank));
            let sent = destinations.iter().map(|&to| graph.bytes(round, rank, to) as u64);
            let received = sources.iter().map(|&from| graph.bytes(round, from, rank) as u64);
            assert_eq!(counts.messages_sent, destinations.len() as u64);
            assert_eq!(counts.messages_received, sources.len() as u64);
            assert_eq!((counts.bytes_sent, counts.bytes_received), (sent.sum(), received.sum()));
        }
    }
    Ok(())
}

fn pack(
    buffers: &mut BufferSystem,
    graph: &Graph,
    round: usize,
    rank: usize,
    choices: &mut Rng,
) -> Outcome {
    buffers.check_types(choices.u8(..6) == 0);
    for dest in graph.destinations(round, rank) {
        let mut buffer = buffers.to(dest)?;
        match graph.values(round, rank, dest) {
            Some(values) if choices.bool() => _ = buffer.put_slice(&Vec::from_iter(values)),
            // The filter hides the length, so the buffer grows step by step.
            Some(values) => _ = buffer.put_iter(values.filter(|_| true)),
            None => {}
        }
        if choices.u8(..4) == 0 && (graph.kind, round) != (Kind::Packed, 0) {
            buffers.send(dest)?;
        }
    }
    Ok(())
}

/// The sources in rank order, or `None` if the round was left early.
fn receive(
    mut round: Round<'_>,
    choices: &mut Rng,
    check: impl Fn(Message<'_>) -> usize,
) -> Result<Option<Vec<usize>>, hpc_bufsys::Error> {
    let mut heard = Vec::new();
    // Any way of receiving can follow on a message that was taken out of order.
    let first = if choices.bool() { round.recv()?.map(&check) } else { None };
    match choices.u8(..6) {
        0 => return Ok(None),
        1 => heard.extend(round.recv_all()?.map(&check)),
        2 => {
            while let Some(message) = round.recv_in_rank_order()? {
                heard.push(check(message));
            }
        }
        3 => loop {
            match round.try_recv()? {
                Poll::Ready(Some(message)) => heard.push(check(message)),
                Poll::Ready(None) => break heard.sort_unstable(),
                Poll::Pending => std::thread::yield_now(),
            }
        },
        _ => {
            while let Some(message) = round.recv()? {
                heard.push(check(message));
            }
            heard.sort_unstable();
        }
    }
    assert!(heard.is_sorted());
    heard.extend(first);
    heard.sort_unstable();
    Ok(Some(heard))
}
