//! Messages between pairs of ranks. The first word of each counts the steps, and is checked.

use hpc_benches::{BoxError, Case, Comm, Handover, Side, Suite, by_hand, size_name};
use hpc_collectives::Collectives;
use hpc_comm::wait_any;

const SIZES: [usize; 6] = [8, 1 << 10, 16 << 10, 17 << 10, 256 << 10, 4 << 20];

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let limit = &mut Handover::new(suite.comm())?;
    SIZES.into_iter().try_for_each(|bytes| ping_pong(suite, limit, bytes, false))?;
    SIZES.into_iter().try_for_each(|bytes| sendrecv(suite, limit, bytes))?;
    isends(suite, limit, 64, false)?;
    isends(suite, limit, 1024, false)?;
    isends(suite, limit, 64, true)?;
    ping_pong(suite, limit, 8, true)?;
    master_and_workers(suite, limit)
}

/// The other rank of this one's pair. The last of an odd number is its own.
fn partner(comm: &Comm) -> usize {
    (comm.rank() ^ 1).min(comm.size() - 1)
}

/// With `probes`, the messages have a tag, and their receiver first asks for their length.
fn ping_pong(
    suite: &mut Suite<'_>,
    limit: &mut Handover<'_>,
    bytes: usize,
    probes: bool,
) -> Result<(), BoxError> {
    let (comm, len) = (suite.comm(), suite.scale() * bytes / 8);
    let name = format!(
        "comm/{}/{}",
        if probes { "probe and receive" } else { "ping-pong" },
        size_name(bytes)
    );
    let (peer, tagged, mut data) = (partner(comm), comm.tagged(7), vec![0_u64; len]);
    let turns: &[bool] = match peer.cmp(&comm.rank()) {
        std::cmp::Ordering::Greater => &[true, false],
        std::cmp::Ordering::Less => &[false, true],
        std::cmp::Ordering::Equal => &[],
    };
    let mut hops = 0;
    suite.measure(Case::new(&name, &["MPI_Send and MPI_Recv"], [1.0, 0.9]), |side, timer| {
        if side == Side::Limit {
            return limit.time(timer, 8 * len, true);
        }
        timer.repeat(|| {
            for &sends in turns {
                hops += 1;
                data[0] += u64::from(sends);
                match (side, sends, probes) {
                    (Side::Ours, true, false) => comm.send(peer, &data)?,
                    (Side::Ours, false, false) => _ = comm.recv_into(peer, &mut data)?,
                    (Side::Ours, true, true) => tagged.send(peer, &data)?,
                    (Side::Ours, false, true) => _ = tagged.recv_into(peer, &mut data[..tagged.probe(peer)?.len])?,
                    _ => by_hand! {
                        let (start, mut count, word) = (data.as_mut_ptr().cast(), len as i32, RSMPI_UINT64_T);
                        if probes && !sends {
                            let mut status = std::mem::zeroed();
                            MPI_Probe(peer as i32, 7, RSMPI_COMM_WORLD, &mut status);
                            MPI_Get_count(&status, word, &mut count);
                        }
                        match sends {
                            true => MPI_Send(start, count, word, peer as i32, 7, RSMPI_COMM_WORLD),
                            false => MPI_Recv(start, count, word, peer as i32, 7, RSMPI_COMM_WORLD, RSMPI_STATUS_IGNORE),
                        };
                    },
                }
                assert_eq!(data[0], hops);
            }
            Ok(())
        })
    })
}

fn sendrecv(suite: &mut Suite<'_>, limit: &mut Handover<'_>, bytes: usize) -> Result<(), BoxError> {
    let (comm, len, name) =
        (suite.comm(), suite.scale() * bytes / 8, format!("comm/sendrecv/{}", size_name(bytes)));
    let (peer, mut buffers) = (partner(comm), [vec![0_u64; len], vec![0; len]]);
    suite.measure(Case::new(&name, &["MPI_Sendrecv"], [1.0, 0.9]), |side, timer| {
        if side == Side::Limit {
            return limit.time(timer, 8 * len, false);
        }
        timer.repeat(|| {
            // What has come goes back next, so that every step moves fresh data.
            buffers.swap(0, 1);
            let [data, into] = &mut buffers;
            data[0] += 1;
            match side {
                Side::Ours => comm.sendrecv_into(data, peer, peer, into)?,
                _ => by_hand! {
                    let (from, to) = (data.as_ptr().cast(), into.as_mut_ptr().cast());
                    let (count, word, peer) = (len as i32, RSMPI_UINT64_T, peer as i32);
                    MPI_Sendrecv(from, count, word, peer, 0, to, count, word, peer, 0, RSMPI_COMM_WORLD, RSMPI_STATUS_IGNORE);
                },
            }
            assert_eq!(data[0], into[0]);
            Ok(())
        })
    })
}

/// Both ranks post `count` receives and as many sends, and wait for all, or for `any` at a time.
fn isends(
    suite: &mut Suite<'_>,
    limit: &mut Handover<'_>,
    count: usize,
    any: bool,
) -> Result<(), BoxError> {
    let name = format!("comm/{}/{count} of 8 B", if any { "wait_any" } else { "isends" });
    let (comm, count) = (suite.comm(), suite.scale() * count);
    let (peer, mut step) = (partner(comm), 0);
    let (mut spare, mut receives, mut sends) =
        (vec![vec![0_u64]; 2 * count], Vec::new(), Vec::new());
    suite.measure(Case::new(&name, &["MPI_Isend and MPI_Irecv"], [0.8, 0.95]), |side, timer| match side {
        Side::Limit => limit.time(timer, 8 * count, false),
        Side::Ours => timer.repeat(|| {
            step += 1;
            for into in spare.drain(count..) {
                receives.push(comm.irecv_into(peer, into)?);
            }
            for mut data in spare.drain(..) {
                data[0] = step;
                sends.push(comm.isend(peer, data)?);
            }
            while any && let Some((_, data)) = wait_any(&mut receives)? {
                spare.push(data);
            }
            for request in receives.drain(..).chain(sends.drain(..)) {
                spare.push(request.wait()?);
            }
            assert!(spare.iter().all(|data| data[0] == step));
            Ok(())
        }),
        Side::Peer(_) => by_hand! {
            let (mut words, mut requests) = (vec![0_u64; 2 * count], vec![RSMPI_REQUEST_NULL; 2 * count]);
            let (word, peer, world) = (RSMPI_UINT64_T, peer as i32, RSMPI_COMM_WORLD);
            timer.repeat(|| {
                step += 1;
                words[count..].fill(step);
                for (index, request) in requests.iter_mut().enumerate() {
                    let place = words.as_mut_ptr().add(index).cast();
                    match index < count {
                        true => MPI_Irecv(place, 1, word, peer, 0, world, request),
                        false => MPI_Isend(place, 1, word, peer, 0, world, request),
                    };
                }
                for _ in (0..count).filter(|_| any) {
                    MPI_Waitany(count as i32, requests.as_mut_ptr(), &mut 0, RSMPI_STATUS_IGNORE);
                }
                MPI_Waitall(2 * count as i32, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
                assert!(words.iter().all(|&word| word == step));
                Ok(())
            })
        },
    })
}

/// Each worker asks with a number, and rank 0 answers whoever has asked with the next.
fn master_and_workers(suite: &mut Suite<'_>, limit: &mut Handover<'_>) -> Result<(), BoxError> {
    let (comm, mut number) = (suite.comm(), [0_u64]);
    // The tag keeps the suite's own messages from the receive for any source.
    let work = comm.tagged(1);
    let case = Case::new("comm/master and workers/8 B", &["MPI_ANY_SOURCE"], [1.0, 0.9]);
    suite.measure(case, |side, timer| {
        let send = |dest: usize, number: u64| match side {
            Side::Ours => work.send(dest, &[number]),
            _ => by_hand! {
                MPI_Send((&raw const number).cast(), 1, RSMPI_UINT64_T, dest as i32, 0, RSMPI_COMM_WORLD);
                Ok(())
            },
        };
        let receive = |into: &mut [u64]| match side {
            Side::Ours if comm.rank() == 0 => work.recv_any_into(into).map(|(source, _)| source),
            Side::Ours => work.recv_into(0, into).map(|_| 0),
            _ => by_hand! {
                let (source, mut status) = (if comm.rank() == 0 { RSMPI_ANY_SOURCE } else { 0 }, std::mem::zeroed());
                MPI_Recv(into.as_mut_ptr().cast(), 1, RSMPI_UINT64_T, source, 0, RSMPI_COMM_WORLD, &mut status);
                Ok(status.MPI_SOURCE as usize)
            },
        };
        match side {
            Side::Limit => limit.time(timer, 8, true),
            _ if comm.rank() == 0 => timer.repeat(|| {
                Ok((1..comm.size()).try_for_each(|_| receive(&mut number).and_then(|worker| send(worker, number[0] + 1)))?)
            }),
            _ => timer.repeat(|| {
                let asked = number[0];
                send(0, asked).and_then(|()| receive(&mut number))?;
                assert_eq!(number[0], asked + 1);
                Ok(())
            }),
        }
    })
}
