//! Carries a program out with the library.

use std::path::Path;

use hpc_bufsys::{BufferSystem, Peers, stream};
use hpc_collectives::{Collectives, Sum};
use hpc_comm::{BoxError, Comm, Request};
use hpc_rma_aggr::{Config, Extent, Plan};
use hpc_strided::ndarray::{ArrayView1, Ix1};
use hpc_strided::{DistributedArray, Distribution, Ghosts, Window};

use crate::program::{Action, Program, Step, absorb, data};

type Transfer = Request<Vec<u64>>;

type Result<T, E = BoxError> = std::result::Result<T, E>;

/// A `Comm`, and the buffer systems that stay with it from step to step.
struct Context {
    comm: Comm,
    /// Tells the files of different groups apart.
    name: String,
    buffers: [Option<BufferSystem>; 2],
}

struct Rank<'a> {
    contexts: Vec<Context>,
    /// The request with the result, and any send that goes with it.
    requests: Vec<(Transfer, Option<Transfer>)>,
    folder: &'a Path,
}

impl Program {
    /// Returns this rank's final number. It leaves out the `skipped` step, which makes the program
    /// wrong. All ranks must see `folder`.
    pub fn run(&self, world: &Comm, folder: &Path, skipped: Option<usize>) -> Result<u64> {
        let context = Context { comm: world.clone(), name: String::new(), buffers: [None, None] };
        let mut rank = Rank { contexts: vec![context], requests: Vec::new(), folder };
        let mut state = world.rank() as u64;
        for (_, &step) in self.steps.iter().enumerate().filter(|&(at, _)| Some(at) != skipped) {
            state = absorb(state, &rank.take_step(step, data(state, step.len))?);
        }
        while !rank.requests.is_empty() {
            state = absorb(state, &rank.finish(0, false)?);
        }
        Ok(state)
    }
}

impl Rank<'_> {
    fn finish(&mut self, index: usize, polls: bool) -> Result<Vec<u64>> {
        let (request, send) = self.requests.remove(index);
        while polls && !request.test()? {}
        let result = request.wait()?;
        send.map(Request::wait).transpose()?;
        Ok(result)
    }

    /// Returns what has arrived.
    fn take_step(&mut self, step: Step, mut own: Vec<u64>) -> Result<Vec<u64>> {
        let count = self.contexts.len();
        let context = &mut self.contexts[step.choice % count];
        let comm = &context.comm.clone();
        let (rank, size) = (comm.rank(), comm.size());
        let (dest, source) =
            ((rank + step.number) % size, (rank + size - step.number % size) % size);
        match step.action {
            Action::Split => {
                let (colour, key) = step.colour_and_key(rank, size);
                let (comm, name) =
                    (comm.split(colour, key)?, format!("{}{count}-{colour}-", context.name));
                self.contexts.push(Context { comm, name, buffers: [None, None] });
            }
            Action::Barrier => comm.barrier()?,
            Action::Sum => return Ok(comm.allreduce(&mut own, Sum).map(|()| own)?),
            Action::Scan => return Ok(comm.inclusive_scan(&mut own, Sum).map(|()| own)?),
            Action::Broadcast => {
                return Ok(comm.broadcast(&mut own, step.number % size).map(|()| own)?);
            }
            Action::Allgather => return Ok(comm.allgather(&own)?),
            Action::Alltoall => {
                let parts =
                    Vec::from_iter((0..size).map(|to| own.get(to..).unwrap_or(&[]).to_vec()));
                return Ok(comm.alltoallv(&parts)?.into_flat());
            }
            Action::Shift => {
                let request = comm.irecv(source)?;
                comm.send(dest, &own)?;
                return Ok(request.wait()?);
            }
            Action::StartShift => {
                self.requests.push((comm.irecv(source)?, Some(comm.isend(dest, own)?)))
            }
            Action::StartSum => self.requests.push((comm.iallreduce(own, Sum)?, None)),
            Action::Finish if self.requests.is_empty() => {}
            Action::Finish => {
                return self.finish(step.choice % self.requests.len(), step.number % 2 == 1);
            }
            Action::DeclaredRound => {
                let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
                let peers = Peers::directed([next], [previous]);
                return rounds(comm, &mut context.buffers[0], peers, next, &own);
            }
            Action::DiscoveredRound => {
                return rounds(comm, &mut context.buffers[1], Peers::discover(), dest, &own);
            }
            Action::Stream => return streamed_sum(comm, &own),
            Action::Ghosts => return ghosts(comm, &own),
            Action::Accumulate | Action::Mutex | Action::Flag => {
                return epoch(comm, step.action, dest, &own);
            }
            Action::File => {
                return file(comm, &self.folder.join(format!("{}data", context.name)), &own);
            }
        }
        Ok(Vec::new())
    }
}

/// Enough rounds for a pair to move from messages to shared memory.
fn rounds(
    comm: &Comm,
    kept: &mut Option<BufferSystem>,
    peers: Peers,
    dest: usize,
    own: &[u64],
) -> Result<Vec<u64>> {
    let buffers = match kept {
        Some(buffers) => buffers,
        None => kept.insert(BufferSystem::new(comm, peers)?),
    };
    let mut arrived = Vec::new();
    for piece in own.chunks(own.len().div_ceil(4)) {
        buffers.to(dest)?.put_slice(piece);
        let mut round = buffers.send_all()?;
        while let Some(mut message) = round.recv()? {
            arrived.extend_from_slice(message.get_slice()?);
        }
    }
    Ok(arrived)
}

fn streamed_sum(comm: &Comm, own: &[u64]) -> Result<Vec<u64>> {
    let mut sums = vec![0; own.len()];
    let mut items = (0..comm.size()).flat_map(|to| (0..).zip(own).map(move |(i, &v)| (to, [i, v])));
    let add = |[index, value]: [u64; 2], _: &mut hpc_bufsys::Outbox<'_, _>| {
        *sums.get_mut(index as usize).ok_or("an item of another step")? += value;
        Ok(())
    };
    stream(
        comm,
        64 << 10,
        |outbox| Ok(items.try_for_each(|(to, item)| outbox.push(to, item))?),
        add,
    )?;
    Ok(sums)
}

fn ghosts(comm: &Comm, own: &[u64]) -> Result<Vec<u64>> {
    let distribution = Distribution::new(&[own.len() * comm.size()], comm.size())?;
    let mut array =
        DistributedArray::<u64, Ix1>::with_ghosts(comm, &distribution, &[Ghosts::Periodic(1)])?;
    array.update_ghosts()?;
    array.local_mut().assign(&ArrayView1::from(own));
    array.update_ghosts()?;
    let stored = array.local_with_ghosts();
    Ok(vec![stored[0], stored[own.len() + 1]])
}

fn epoch(comm: &Comm, action: Action, dest: usize, own: &[u64]) -> Result<Vec<u64>> {
    let (len, mut result) = (own.len(), own.to_vec());
    let mut window = Window::<u64>::with_mutexes(comm, len + 1, 1)?;
    window.epoch(|rma| {
        match action {
            Action::Accumulate => {
                rma.accumulate(dest, 0..len, own, 1)?;
                rma.accumulate(comm.rank(), 0..len, own, 1)?;
                rma.barrier()?;
            }
            Action::Mutex => {
                let guard = rma.lock(0, 0)?;
                rma.get(0, 0..len, &mut result[..])?;
                result.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
                rma.put(0, 0..len, &result[..])?;
                drop(guard);
                rma.barrier()?;
            }
            _ => {
                rma.put_with_flag(dest, 0..len, own, len, 1)?;
                rma.wait_until(len, |flag| flag == 1)?;
            }
        }
        let holder = if action == Action::Mutex { 0 } else { comm.rank() };
        Ok(rma.get(holder, 0..len, &mut result[..])?)
    })?;
    Ok(result)
}

/// The ranks' values alternate in the file, and each reads those of the rank before it.
fn file(comm: &Comm, path: &Path, own: &[u64]) -> Result<Vec<u64>> {
    let (rank, size, mut read) = (comm.rank() as u64, comm.size() as u64, own.to_vec());
    let plan = |of: u64| {
        let extent = Extent::strided(8 * of, 8, 8 * size, own.len() as u64);
        Plan::new(comm, &Config::default(), &[extent])
    };
    plan(rank)?.create(path, &[bytemuck::cast_slice(own)])?;
    plan((rank + size - 1) % size)?.read(path, &mut [bytemuck::cast_slice_mut(&mut read)])?;
    Ok(read)
}
