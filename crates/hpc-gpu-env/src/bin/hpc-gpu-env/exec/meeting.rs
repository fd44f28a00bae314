//! How the ranks of a node agree without MPI.
//!
//! They meet on an abstract Unix socket that is named after their user and job. Such a name is no
//! file, and vanishes with the process that holds it, so a killed job leaves nothing behind. The
//! first rank to come takes the name and *hosts*: in each *round* it hears all and answers all.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use hpc_gpu_env::hpc_comm::internal::collective::checksum;
use hpc_gpu_env::hpc_comm::internal::ranks::name_ranks;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::deadline::Deadline;
use super::failure::Failure;
use super::place::Place;
use super::system;
use super::wire::{self, Wire};

const PAUSE: Duration = Duration::from_millis(2);
/// A rank waits this much longer than the one that it waits for may need to give up and say why.
const GRACE: Duration = Duration::from_secs(2);

pub struct Meeting {
    timeout: Duration,
    role: Role,
}

enum Role {
    /// All ranks, by local rank. The host's own has no wire.
    Host(Vec<(Place, Option<Wire>)>),
    Guest(Wire),
}

impl Meeting {
    /// Returns once all ranks of the node have come.
    pub fn join(place: &Place, timeout: Duration) -> Result<Self, Failure> {
        let own = vec![(place.clone(), None)];
        if place.local_size == 1 {
            return Ok(Self { timeout, role: Role::Host(own) });
        }
        let failed = |error| format!("cannot meet the node's other ranks: {error}");
        let role = match open(&place.job, &Deadline::after(timeout)).map_err(failed)? {
            Door::Ours(listener) => Role::Host(welcome(listener, own, timeout)?),
            Door::Theirs(mut wire) => {
                ask::<()>(&mut wire, place, timeout, GRACE)?;
                Role::Guest(wire)
            }
        };
        Ok(Self { timeout, role })
    }

    /// Hands each rank its part of what `decide` makes of all ranks' numbers and values, which come
    /// by local rank. If a rank or `decide` fails, all get that failure.
    pub fn round<T: Serialize + DeserializeOwned, R: Serialize + DeserializeOwned>(
        &mut self,
        own: Result<T, Failure>,
        decide: impl FnOnce(&[usize], Vec<T>) -> Result<Vec<R>, Failure>,
    ) -> Result<R, Failure> {
        let timeout = self.timeout;
        let members = match &mut self.role {
            // The host may spend its time on its own driver, and then on a guest's.
            Role::Guest(wire) => return ask(wire, &own, timeout, timeout + 2 * GRACE),
            Role::Host(members) => members,
        };
        let (deadline, mut own) = (&Deadline::after(timeout + GRACE), Some(own));
        let hear = |(place, wire): &mut (Place, Option<Wire>)| {
            let value = match wire {
                Some(wire) => wire.receive(deadline).unwrap_or_else(|error| {
                    Err(format!("it {}", wire::explain(&error, timeout)).into())
                }),
                None => own.take().expect("there is one host"),
            };
            value.map_err(|failure: Failure| failure.of_rank(place.rank))
        };
        // All are heard even after a failure, so that none finds the host gone when it speaks.
        let values = Vec::from_iter(members.iter_mut().map(hear));
        let ranks = Vec::from_iter(members.iter().map(|(place, _)| place.rank));
        let answers = Result::from_iter(values).and_then(|values| decide(&ranks, values));
        tell(members, answers)
    }
}

enum Door {
    Ours(UnixListener),
    Theirs(Wire),
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn open(job: &str, deadline: &Deadline) -> std::io::Result<Door> {
    // The name has room for 107 bytes only.
    let hash = checksum(&Vec::from_iter(job.bytes().map(usize::from)));
    let name = format!("hpc-gpu-env/{}/{hash:x}", user());
    let address = SocketAddr::from_abstract_name(&name)?;
    loop {
        match UnixListener::bind_addr(&address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            bound => {
                let listener = bound?;
                return listener.set_nonblocking(true).map(|()| Door::Ours(listener));
            }
        }
        match UnixStream::connect_addr(&address) {
            // An abstract socket has no permissions, so each side checks who the other is.
            Ok(socket) if system::peer(&socket)?.uid != user() => {
                return Err(std::io::Error::other(format!("another user holds the socket {name}")));
            }
            // The host does not listen yet, or has just gone.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                if deadline.has_passed() {
                    return Err(error);
                }
                std::thread::sleep(PAUSE);
            }
            connected => return connected.map(Wire::new).map(Door::Theirs),
        }
    }
}

/// Adds the guests to the host, who is the only one of `members` so far.
fn welcome(
    listener: UnixListener,
    mut members: Vec<(Place, Option<Wire>)>,
    timeout: Duration,
) -> Result<Vec<(Place, Option<Wire>)>, Failure> {
    let (host, deadline) = (members[0].0.clone(), &Deadline::after(timeout));
    let mut trouble = Ok(());
    let is_incomplete = |members: &[(Place, _)]| {
        members.len() < host.local_size
            && members[members.len() - 1].0.local_size == host.local_size
    };
    while is_incomplete(&members) && !deadline.has_passed() && trouble.is_ok() {
        match listener.accept() {
            Ok((socket, _)) if system::peer(&socket).is_ok_and(|peer| peer.uid == user()) => {
                let mut wire = Wire::new(socket);
                // One that dies at the door is missed like one that never came.
                members.extend(wire.receive(deadline).ok().map(|place| (place, Some(wire))));
            }
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(PAUSE),
            Err(error) => trouble = Err(format!("cannot let the node's other ranks in: {error}")),
        }
    }
    // The name is free before any rank goes on, so that a job can run the wrapper again.
    drop(listener);
    members.sort_by_key(|(place, _)| place.local_rank);
    let places = Vec::from_iter(members.iter().map(|(place, _)| place));
    let verdict = trouble.and_then(|()| check_attendance(&host, &places, timeout));
    let answers = verdict.map(|()| vec![(); places.len()]).map_err(Failure::from);
    tell(&mut members, answers).map(|()| members)
}

fn check_attendance(host: &Place, places: &[&Place], timeout: Duration) -> Result<(), String> {
    let (size, job) = (host.local_size, &host.job);
    let advice = format!("if two jobs have the name {job:?}, give each its own HPC_GPU_JOB");
    if let Some(other) = places.iter().find(|place| place.local_size != size) {
        let other = other.local_size;
        return Err(format!("ranks count {size} and {other} ranks on this node; {advice}"));
    }
    if let Some(pair) = places.windows(2).find(|pair| pair[0].local_rank == pair[1].local_rank) {
        return Err(format!("two processes are local rank {}; {advice}", pair[0].local_rank));
    }
    let is_missing = |rank: &usize| places.binary_search_by_key(rank, |p| p.local_rank).is_err();
    match &Vec::from_iter((0..size).filter(is_missing))[..] {
        [] => Ok(()),
        missing => Err(format!(
            "local {} of {size} did not arrive {}; every rank of a node must run `hpc-gpu-env \
             exec`, in one network namespace",
            name_ranks(missing),
            wire::within(timeout)
        )),
    }
}

/// Sends each guest its answer or the failure, and returns the host's.
fn tell<R: Serialize>(
    members: &mut [(Place, Option<Wire>)],
    answers: Result<Vec<R>, Failure>,
) -> Result<R, Failure> {
    // A launcher ends the job when the first rank exits, so the cause must be out before that.
    let answers = answers.map_err(|failure| failure.report(None));
    let mut own = 0;
    for (index, (_, wire)) in members.iter_mut().enumerate() {
        let answer = answers.as_ref().map(|answers| &answers[index]);
        match wire {
            // A guest that has gone is missed in the next round, or else by its launcher.
            Some(wire) => _ = wire.send(&answer),
            None => own = index,
        }
    }
    answers.map(|mut answers| answers.swap_remove(own))
}

fn ask<R: DeserializeOwned>(
    host: &mut Wire,
    value: &impl Serialize,
    timeout: Duration,
    extra: Duration,
) -> Result<R, Failure> {
    // A host that has given up on this rank has left the reason, which is read below.
    _ = host.send(value);
    host.receive(&Deadline::after(timeout + extra)).unwrap_or_else(|error| {
        let what = wire::explain(&error, timeout);
        Err(format!("the rank that came first to this node's meeting {what}").into())
    })
}
