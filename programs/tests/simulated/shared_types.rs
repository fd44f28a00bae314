//! One `ErrorKind` and one `Waitable` serve all crates.

use hpc_bufsys::{BufferSystem, Peers};
use hpc_collectives::{Collectives, Sum};
use hpc_comm::{AnyRequest, BoxError, ErrorKind, Sim, Waitable, wait_any};
use hpc_rma_aggr::{Config, Extent, Plan};
use hpc_strided::ndarray::Ix1;
use hpc_strided::{DistributedArray, Distribution, Ghosts, Window};

#[test]
fn every_crate_tells_the_kind_of_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let job = Sim::new(3).ranks_per_node(2).run(|comm| {
        let rank = comm.rank();
        let own_failure = if rank == 1 { Err("no") } else { Ok(()) };
        let mut window = Window::<u8>::new(comm, 1)?;
        let mut plan = Plan::new(comm, &Config::default(), &[Extent::new(rank as u64, 1)])?;
        std::fs::write(folder.path().join("short"), [0])?;
        let read = |plan: &mut Plan, name| plan.read(folder.path().join(name), &mut [&mut [0]]);
        Ok([
            comm.send(9, &[0_u8]).unwrap_err().kind(),
            comm.broadcast(&mut [0], if rank == 2 { 9 } else { 0 }).unwrap_err().kind(),
            window.epoch(|rma| Ok(rma.put(0, 5..6, &[1][..]).unwrap_err().kind()))?,
            comm.broadcast(&mut [0], rank).unwrap_err().kind(),
            BufferSystem::new(comm, Peers::symmetric([0])).unwrap_err().kind(),
            comm.agree(own_failure).unwrap_err().kind(),
            window.epoch(|_| Ok(own_failure?)).unwrap_err().kind(),
            read(&mut plan, "absent").unwrap_err().kind(),
            read(&mut plan, "short").unwrap_err().kind(),
            Window::<u8>::new(comm, if rank == 0 { 1 << 60 } else { 1 }).unwrap_err().kind(),
        ])
    });
    use ErrorKind::*;
    let expected = [
        InvalidInput,
        InvalidInput,
        InvalidInput,
        Disagreement,
        Disagreement,
        PeerFailed,
        PeerFailed,
        Io,
        InvalidData,
        OutOfMemory,
    ];
    assert_eq!(job.unwrap(), [expected; 3]);
}

fn poll_to_the_end<R: Waitable>(mut request: R) -> Result<R::Output, BoxError> {
    while !request.test()? {}
    Ok(request.wait()?)
}

#[test]
fn one_function_finishes_the_requests_of_every_crate() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let job = Sim::new(3).ranks_per_node(2).run(|comm| {
        let (rank, next) = (comm.rank(), (comm.rank() + 1) % 3);
        let mut seen = Vec::new();

        let sent = comm.isend(next, vec![rank])?;
        seen.extend(poll_to_the_end(comm.irecv::<usize>((rank + 2) % 3)?)?);
        poll_to_the_end(sent)?;
        seen.extend(poll_to_the_end(comm.iallreduce(vec![rank], Sum)?)?);

        let mut buffers = BufferSystem::new(comm, Peers::discover())?;
        buffers.to(next)?.put(&rank);
        seen.push(poll_to_the_end(buffers.send_all()?)?.recv()?.ok_or("no message")?.get()?);

        let mut window = Window::<usize>::new(comm, 1)?;
        window.local_mut()[0] = rank;
        seen.extend(window.epoch(|rma| poll_to_the_end(rma.iget(next, 0..1, vec![0])?))?);

        let (cells, ghosts) = (Distribution::new(&[3], 3)?, [Ghosts::Periodic(1)]);
        let mut array = DistributedArray::<usize, Ix1>::with_ghosts(comm, &cells, &ghosts)?;
        array.local_mut().fill(rank);
        poll_to_the_end(array.iupdate_ghosts()?)?;
        seen.push(array.local_with_ghosts()[2]);

        let mut plan = Plan::new(comm, &Config::default(), &[Extent::new(rank as u64, 1)])?;
        poll_to_the_end(plan.icreate(&path, &[&[rank as u8]])?)?;
        Ok(seen)
    });
    assert_eq!(job.unwrap(), [[2, 3, 2, 1, 1], [0, 3, 0, 2, 2], [1, 3, 1, 0, 0]]);
    assert_eq!(std::fs::read(path).unwrap(), [0, 1, 2]);
}

#[test]
fn wait_any_takes_the_requests_of_all_crates_at_once() {
    for (seed, mpi_windows) in (0..6).zip([false, true].into_iter().cycle()) {
        let job = Sim::new(3).ranks_per_node(2).seed(seed).mpi_windows(mpi_windows).run(|comm| {
            let (rank, next) = (comm.rank(), (comm.rank() + 1) % 3);
            let mut buffers = BufferSystem::new(comm, Peers::discover())?;
            buffers.to(next)?.put(&rank);
            let mut window = Window::<usize>::new(comm, 1)?;
            window.local_mut()[0] = rank;
            let (cells, ghosts) = (Distribution::new(&[3], 3)?, [Ghosts::Periodic(1)]);
            let mut array = DistributedArray::<usize, Ix1>::with_ghosts(comm, &cells, &ghosts)?;
            Ok(window.epoch(|rma| {
                let first =
                    |round: Result<hpc_bufsys::Round<'_>, _>| round.ok()?.recv().ok()??.get().ok();
                let mut requests = vec![
                    AnyRequest::new(comm.irecv((rank + 2) % 3)?, |data| data.ok()?.pop()),
                    AnyRequest::new(comm.isend(next, vec![rank + 10])?, |data| data.ok()?.pop()),
                    AnyRequest::new(comm.iallreduce(vec![rank], Sum)?, |sum| sum.ok()?.pop()),
                    AnyRequest::new(buffers.send_all()?, first),
                    AnyRequest::new(rma.iget(next, 0..1, vec![0])?, |data| data.ok()?.pop()),
                    AnyRequest::new(array.iupdate_ghosts()?, |done| done.ok().map(|()| 99)),
                ];
                let (mut order, mut results) = (Vec::from_iter(0..6), [None; 6]);
                while let Some((index, result)) = wait_any(&mut requests)? {
                    results[order.swap_remove(index)] = result;
                }
                Ok(results.map(Option::unwrap))
            })?)
        });
        assert_eq!(
            job.unwrap(),
            [[12, 10, 3, 2, 1, 99], [10, 11, 3, 0, 2, 99], [11, 12, 3, 1, 0, 99]]
        );
    }
}
