//! Works out which entries travel between each pair of ranks. All of it is collective.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::Pod;
use hpc_collectives::{Collectives, SparseParts, Sum};
use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, agree, collective};
use hpc_comm::internal::errors::{agreed, failure_detail};
use serde::{Deserialize, Serialize};

use super::indices::Indices;
use crate::error::{Error, Result, check_rank, from_collective, invalid};
use crate::packing::{Message, Topic};
use crate::system::BufferSystem;

/// Indices take 32 bits, which makes a gather faster.
const MOST_ENTRIES: usize = u32::MAX as usize;

/// What travels between this rank and one peer.
#[derive(Default)]
pub(super) struct Route {
    /// The entries of this rank that the peer mirrors, and the ghosts that mirror the peer's.
    pub own: Indices,
    pub ghosts: Indices,
    /// The bytes of the peer's message that have not been read, and those after the next heading.
    pub unread: Option<usize>,
    pub after_heading: usize,
}

pub(super) struct Routes {
    pub owned: usize,
    pub ghosts: usize,
    /// Ascending, with a route for each.
    pub peers: Vec<usize>,
    pub each: Vec<Route>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Missing {
    rank: usize,
    owner: Option<usize>,
    index: u64,
    len: u64,
}

impl From<Missing> for Error {
    fn from(Missing { rank, owner, index, len }: Missing) -> Self {
        Self::NoSuchEntry { rank, owner, index, len }
    }
}

impl std::fmt::Display for Missing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Error::from(*self).fmt(f)
    }
}

/// Fails on all ranks if one has found an entry `missing`, or if `call` fails. Otherwise returns
/// whether any has passed the `flag`.
fn agree_on_entries(
    comm: &Comm,
    call: Signature,
    missing: Option<Missing>,
    flag: bool,
) -> Result<bool> {
    let (call, mut any) = (call.failing_with(missing.as_ref()), [u8::from(flag)]);
    let or = |ours: &mut [u8], theirs: &[u8]| ours[0] |= theirs[0];
    let agreement =
        collective(comm, call.name(), async |ctx| ctx.fold_in_place(&call, &mut any, or).await);
    agreement.map(|()| any[0] != 0).map_err(|error: hpc_comm::Error| {
        failure_detail::<Missing>(&error)
            .map_or(error.into(), |missing| agreed(comm, missing.into(), None))
    })
}

fn check_len(what: &str, len: usize) -> Result<()> {
    let refusal =
        || invalid(format!("{len} {what} are more than the {MOST_ENTRIES} that a rank may have"));
    (len <= MOST_ENTRIES).then_some(()).ok_or_else(refusal)
}

fn send<T: Pod>(
    comm: &Comm,
    parts: impl Iterator<Item = (usize, impl AsRef<[T]>)>,
) -> Result<SparseParts<T>> {
    comm.alltoall_sparse(parts).map_err(from_collective)
}

/// Sorts values by their ranks. Neighbouring pairs mostly have the same rank.
fn by_rank<T>(pairs: &[(usize, usize)], value: impl Fn(usize) -> T) -> BTreeMap<usize, Vec<T>> {
    let (mut lists, mut position) = (BTreeMap::<usize, Vec<T>>::new(), 0);
    for run in pairs.chunk_by(|a, b| a.0 == b.0) {
        lists.entry(run[0].0).or_default().extend((position..position + run.len()).map(&value));
        position += run.len();
    }
    lists
}

impl Routes {
    fn new(owned: usize, ghosts: usize, routes: BTreeMap<usize, Route>) -> Self {
        let (peers, each) = routes.into_iter().unzip();
        Self { owned, ghosts, peers, each }
    }

    /// `wanted` has the owner of each ghost, and its index there.
    pub fn from_owners(comm: &Comm, owned: usize, wanted: &[(usize, usize)]) -> Result<Self> {
        let call = Signature::new("GhostPlan::from_owners");
        let checked = check_len("entries", owned)
            .and(check_len("ghosts", wanted.len()))
            .and(wanted.iter().try_for_each(|&(rank, _)| check_rank(rank, comm.size())));
        agree(comm, &call.clone().failing(checked.err()))?;
        let ghosts = by_rank(wanted, |ghost| ghost as u32);
        let remote =
            |ghosts: &[u32]| Vec::from_iter(ghosts.iter().map(|&ghost| wanted[ghost as usize].1));
        let asked = send(comm, ghosts.iter().map(|(&owner, ghosts)| (owner, remote(ghosts))))?;
        let missing = asked.iter().find_map(|(rank, indices)| {
            let index = *indices.iter().find(|&&index| index >= owned)? as u64;
            Some(Missing { rank, owner: Some(comm.rank()), index, len: owned as u64 })
        });
        agree_on_entries(comm, call, missing, false)?;

        let mut routes = BTreeMap::<usize, Route>::new();
        for (owner, ghosts) in ghosts {
            routes.entry(owner).or_default().ghosts = Indices::new(&ghosts);
        }
        for (rank, indices) in asked.iter() {
            let narrow = Vec::from_iter(indices.iter().map(|&index| index as u32));
            routes.entry(rank).or_default().own = Indices::new(&narrow);
        }
        Ok(Self::new(owned, wanted.len(), routes))
    }

    /// `exports` has a rank and an index for each copy of an own entry. The routes are made only
    /// if `call` matches on all ranks. They keep the peers of the `old` ones if those suit all ranks.
    /// Returns them, and whether their peers need new links.
    pub fn from_exports(
        comm: &Comm,
        call: Signature,
        (owned, exports): (usize, &[(usize, usize)]),
        old: Option<(&Self, &mut BufferSystem)>,
    ) -> Result<(Self, bool)> {
        let own = by_rank(exports, |position| exports[position].1 as u32);
        let last = own.keys().next_back();
        let checked = check_len("entries", owned)
            .and(last.map_or(Ok(()), |&last| check_rank(last, comm.size())));
        let missing =
            exports.iter().find(|&&(_, index)| index >= owned).map(|&(_, index)| Missing {
                rank: comm.rank(),
                owner: Some(comm.rank()),
                index: index as u64,
                len: owned as u64,
            });
        let old = old.filter(|(old, _)| old.suit(&own));
        let needs_links =
            agree_on_entries(comm, call.failing(checked.err()), missing, old.is_none())?;
        let counts = match old.filter(|_| !needs_links) {
            Some((_, buffers)) => counts_from_peers(buffers, &own)?,
            None => {
                let counts =
                    send(comm, own.iter().map(|(&rank, indices)| (rank, [indices.len()])))?;
                counts.iter().map(|(owner, count)| (owner, count[0])).collect()
            }
        };
        let (mut routes, mut ghosts) = (BTreeMap::<usize, Route>::new(), 0);
        for (owner, count) in counts {
            routes.entry(owner).or_default().ghosts = Indices::run(ghosts..ghosts + count);
            ghosts += count;
        }
        for (rank, indices) in own {
            routes.entry(rank).or_default().own = Indices::new(&indices);
        }
        Ok((Self::new(owned, ghosts, routes), needs_links))
    }

    /// Whether `exports` go to these peers only. A peer is kept through one plan that does not need it.
    fn suit(&self, exports: &BTreeMap<usize, Vec<u32>>) -> bool {
        let is_used = |(peer, route): (&usize, &Route)| {
            exports.contains_key(peer) || !route.own.is_empty() || !route.ghosts.is_empty()
        };
        exports.keys().all(|rank| self.peers.binary_search(rank).is_ok())
            && self.peers.iter().zip(&self.each).all(is_used)
    }
}

/// One round, in which each peer learns how many of the `exports` are for it.
fn counts_from_peers(
    buffers: &mut BufferSystem,
    exports: &BTreeMap<usize, Vec<u32>>,
) -> Result<Vec<(usize, usize)>> {
    buffers.clear();
    for mut buffer in buffers.to_each() {
        let count = exports.get(&buffer.dest()).map_or(0, Vec::len);
        buffer.put_heading::<usize>(Topic::Planning).put(&count);
    }
    let count = |mut message: Message<'_>| {
        message.expect_heading::<usize>(Topic::Planning)?;
        Ok((message.source(), message.get()?))
    };
    buffers.send_all()?.recv_all()?.map(count).collect()
}

/// The owner of each `wanted` global index, and its index there.
///
/// No rank holds all ranks' ranges. The indices are cut into equal blocks, and the rank with a block's
/// number is its *directory*: it learns who owns that block, and tells those who ask.
pub(super) fn owners_of(comm: &Comm, owned: usize, wanted: &[u64]) -> Result<Vec<(usize, usize)>> {
    let first = comm.exclusive_scan_one(owned as u64, 0, Sum).map_err(from_collective)?;
    let len = comm.allreduce_one(owned as u64, Sum).map_err(from_collective)?;
    let outside = wanted.iter().find(|&&index| index >= len);
    let missing = outside.map(|&index| Missing { rank: comm.rank(), owner: None, index, len });
    let call = Signature::new("GhostPlan::from_global").failing(check_len("entries", owned).err());
    agree_on_entries(comm, call, missing, false)?;

    let (block, end) = (len.div_ceil(comm.size() as u64).max(1), first + owned as u64);
    let directories = if owned == 0 { 0..0 } else { first / block..end.div_ceil(block) };
    let starts = send(comm, directories.map(|directory| (directory as usize, [first])))?;

    let mut distinct = wanted.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let questions = distinct.chunk_by(|a, b| a / block == b / block);
    let asked = send(comm, questions.map(|indices| ((indices[0] / block) as usize, indices)))?;
    let answer = |(rank, indices): (usize, &[u64])| {
        let holder = |index: &u64| starts.as_flat().partition_point(|start| start <= index) - 1;
        let entry = |at: usize| [starts.as_flat()[at], starts.sources()[at] as u64];
        (
            rank,
            Vec::from_iter(BTreeSet::from_iter(indices.iter().map(holder)).into_iter().map(entry)),
        )
    };
    let known = send(comm, asked.iter().map(answer))?.into_flat();
    let locate = |&index: &u64| {
        let [start, owner] = known[known.partition_point(|&[start, _]| start <= index) - 1];
        (owner as usize, (index - start) as usize)
    };
    Ok(wanted.iter().map(locate).collect())
}
