//! Sizes that no machine could hold are refused at once, and the system goes on.

use hpc_bufsys::ndarray::aview0;
use hpc_bufsys::{BufferSystem, Error, Peers, Ranks, SendBuffer, stream};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::{Outcome, check_next_round, exchange, ring, ring_peers};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        endless_sets_of_peers_are_refused_on_every_rank,
        a_reservation_without_memory_says_so,
        an_item_without_memory_stops_the_next_send,
        a_declared_size_or_a_budget_takes_no_memory,
    ]
}

fn endless_sets_of_peers_are_refused_on_every_rank(comm: &Comm) -> Outcome {
    let mut buffers = BufferSystem::new(comm, ring_peers(comm))?;
    let on_last = |peers| if comm.rank() + 1 == comm.size() { peers } else { ring_peers(comm) };
    let unforeseen = (0..).step_by(1 << 12).filter(|_| true);
    for (peers, phrase) in [
        (Peers::symmetric(0..usize::MAX), "peers is too long"),
        (Peers::directed(Ranks::none(), std::iter::repeat(0)), "peers is too long"),
        (Peers::symmetric(unforeseen), "there is no rank 16777216"),
    ] {
        let made = BufferSystem::new(comm, on_last(peers.clone())).map(drop);
        for outcome in [made, buffers.set_peers(on_last(peers))] {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains(phrase), "{message}");
        }
    }
    check_next_round(comm, &mut buffers, 1)
}

fn a_reservation_without_memory_says_so(comm: &Comm) -> Outcome {
    let mut buffers = BufferSystem::new(comm, ring_peers(comm))?;
    for len in [1 << 45, 1 << 61, usize::MAX] {
        let mut buffer = buffers.to(ring(comm).0)?;
        let place = buffer.reserve_slice::<f64>(len);
        let message = buffer.reserved_mut(&place).unwrap_err().to_string();
        let expected = format!("there is no memory to pack a slice of f64 with a length of {len}");
        assert_eq!(message, expected);
        check_next_round(comm, &mut buffers, len)?;
    }
    Ok(())
}

fn an_item_without_memory_stops_the_next_send(comm: &Comm) -> Outcome {
    let (mut buffers, (next, previous)) = (BufferSystem::new(comm, ring_peers(comm))?, ring(comm));
    let items: [fn(&mut SendBuffer<'_>); 4] = [
        |buffer| _ = buffer.reserve_slice::<u64>(1 << 45),
        |buffer| _ = buffer.put_iter(0..usize::MAX),
        |buffer| _ = buffer.put_iter(std::iter::repeat(0_u8)),
        |buffer| _ = buffer.put_array(aview0(&1.0).broadcast([1 << 25, 1 << 25]).unwrap()),
    ];
    for (index, pack) in items.into_iter().enumerate() {
        pack(buffers.to(next)?.put(&index));
        let sent = if index % 2 == 0 { buffers.send(next) } else { buffers.send_all().map(drop) };
        assert!(matches!(sent, Err(Error::NoMemory { .. })), "{sent:?}");
        assert_eq!(exchange(&mut buffers)?, [(previous, vec![index])]);
    }
    items[0](&mut buffers.to(next)?);
    let message = buffers.set_peers(Peers::discover()).unwrap_err().to_string();
    assert!(message.contains("there is no memory to pack"), "{message}");
    items[0](&mut buffers.to(next)?);
    buffers.clear();
    check_next_round(comm, &mut buffers, 1)
}

fn a_declared_size_or_a_budget_takes_no_memory(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    let mut buffers = BufferSystem::new(comm, ring_peers(comm).expecting(previous, 1 << 45))?;
    assert!(matches!(buffers.send_all()?.finish(), Err(Error::WrongSize { .. })));
    let stats = stream(comm, usize::MAX, |outbox| Ok(outbox.push(next, 1_u8)?), |_, _| Ok(()))?;
    assert_eq!(stats.items_handled, 1);
    Ok(())
}
