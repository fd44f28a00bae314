//! The memory of `ARMCI_Malloc`, and the way from an address to its window.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_int;

use hpc_collectives::{Collectives, Max};
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::ranks::{Partition, has_same_ranks};
use hpc_strided::internal::{address_of, untyped_window};
use hpc_strided::{OpenWindow, Rma};
use slab::Slab;

use crate::error::{Result, ensure, refusal};
use crate::groups::Team;

/// One rank's share of an allocation.
#[derive(Clone, Copy, Default)]
pub struct Part {
    /// The address that the program was given.
    pub start: usize,
    pub len: usize,
    /// The allocation's key.
    pub slot: usize,
    /// The owner's rank in the allocation's group.
    pub target: usize,
    /// 0 or 1. The padding after a `bool` stalls each copy of a part, for a tenth of a small put's time.
    mapped: usize,
}

impl Part {
    /// Whether `start` is an address of this process.
    #[inline]
    pub fn is_mapped(&self) -> bool {
        self.mapped != 0
    }

    #[inline]
    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.len
    }
}

/// The parts that one rank owns.
#[derive(Clone, Default)]
struct Parts {
    last_hit: Part,
    by_start: BTreeMap<usize, Part>,
}

impl Parts {
    /// Makes the part that holds `address` the last hit, if there is one.
    #[inline(never)]
    fn search(&mut self, address: usize) -> bool {
        let below = self.by_start.range(..=address).next_back().map(|(_, part)| *part);
        below.filter(|part| part.holds(address)).map(|part| self.last_hit = part).is_some()
    }
}

struct Allocation {
    /// It is boxed, since requests refer to it while the slab grows.
    window: Box<OpenWindow<u8>>,
    /// It is the same on all ranks of the group, and none of them has two allocations with one.
    serial: u64,
    /// The absolute rank and the start of each part that has bytes.
    starts: Vec<(usize, usize)>,
}

pub struct Allocations {
    slots: Slab<Allocation>,
    slot_of_serial: BTreeMap<u64, usize>,
    last_serial: u64,
    /// For each absolute rank.
    parts: Vec<Parts>,
}

impl Allocations {
    pub fn new(ranks: usize) -> Self {
        let (slots, slot_of_serial) = Default::default();
        Self { slots, slot_of_serial, last_serial: 0, parts: vec![Parts::default(); ranks] }
    }

    /// Checks an absolute rank.
    #[inline]
    pub fn rank(&self, rank: c_int) -> Result<usize> {
        let ranks = self.parts.len();
        ensure!((rank as usize) < ranks, "there is no rank {rank} among {ranks} ranks");
        Ok(rank as usize)
    }

    /// Collective. Returns the address of each member's part, or 0 if that is empty.
    pub fn create(&mut self, team: &Team, len: usize, nodes: &Partition) -> Result<Vec<usize>> {
        let (comm, slot) = (&team.comm, self.slots.vacant_key());
        let window = untyped_window(comm, Signature::new("ARMCI_Malloc"), len, 0)?;
        let mapping = |rank| address_of(&window.rma(), rank).map(<*mut u8>::expose_provenance);
        let own = mapping(comm.rank()).expect("a rank maps its own bytes");
        let rows = comm.allgather(&[[own as u64, self.last_serial]])?;
        let serial = 1 + rows.iter().fold(0, |highest, [_, serial]| highest.max(*serial));

        let own_node = nodes.part_of(team.absolute_ranks[comm.rank()] as usize);
        let (mut addresses, mut starts) = (vec![0; comm.size()], Vec::new());
        for (target, &rank) in team.absolute_ranks.iter().enumerate() {
            let Some(len @ 1..) = window.len_of(target) else { continue };
            let (rank, mapping) = (rank as usize, mapping(target));
            // `ARMCI_Same_node` has promised that plain loads work.
            ensure!(
                mapping.is_some() || nodes.part_of(rank) != own_node,
                "the memory cannot be shared with rank {rank}: with HPC_SHM=off none is"
            );
            let start = mapping.unwrap_or(rows[target][0] as usize);
            let part = Part { start, len, slot, target, mapped: mapping.is_some().into() };
            self.parts[rank].by_start.insert(start, part);
            starts.push((rank, start));
            addresses[target] = start;
        }
        if starts.is_empty() {
            // No rank could name it to `ARMCI_Free`.
            window.close()?;
        } else {
            self.last_serial = serial;
            self.slot_of_serial.insert(serial, slot);
            self.slots.insert(Allocation { window: Box::new(window), serial, starts });
        }
        Ok(addresses)
    }

    /// Collective. `address` is the start of this rank's part, or 0 to leave the choice to the others.
    ///
    /// # Safety
    /// Nothing that [`Allocations::detached`] has returned may be left.
    pub unsafe fn free(&mut self, team: &Team, address: usize) -> Result {
        let own = &self.parts[team.absolute_ranks[team.comm.rank()] as usize];
        let named = own.by_start.get(&address).map(|part| self.slots[part.slot].serial);
        ensure!(
            named.is_some() || address == 0,
            "{address:#x} is not the start of this rank's part of an allocation"
        );
        let serial @ 1.. = team.comm.allreduce_one(named.unwrap_or(0), Max)? else { return Ok(()) };
        ensure!(named.is_none_or(|ours| ours == serial), "the ranks name different allocations");
        let is_of_team = |slot: &usize| has_same_ranks(self.slots[*slot].window.comm(), &team.comm);
        let slot = self.slot_of_serial.remove(&serial).filter(is_of_team);
        let allocation = self.slots.remove(slot.ok_or("the allocation is another group's")?);
        for (rank, start) in allocation.starts {
            self.parts[rank].by_start.remove(&start);
            self.parts[rank].last_hit = Part::default();
        }
        Ok(allocation.window.close().map(drop)?)
    }

    /// The part of `rank` that holds `address`, if there is one.
    #[inline(always)]
    pub fn find(&mut self, rank: usize, address: usize) -> Option<Part> {
        let parts = &mut self.parts[rank];
        (parts.last_hit.holds(address) || parts.search(address)).then_some(parts.last_hit)
    }

    /// The part of `rank` that holds all `len` bytes at `address`, and their offset in it.
    #[inline(always)]
    pub fn locate(&mut self, rank: usize, address: usize, len: usize) -> Result<(Part, usize)> {
        let part = self.find(rank, address).ok_or_else(|| {
            refusal(format_args!("the address {address:#x} is in no allocation of rank {rank}"))
        })?;
        let (offset, size) = (address - part.start, part.len);
        ensure!(
            len <= size - offset,
            "{len} bytes from offset {offset} reach past the {size} that rank {rank} has allocated"
        );
        Ok((part, offset))
    }

    #[inline]
    pub fn rma(&self, slot: usize) -> Rma<'_, u8> {
        self.slots[slot].window.rma()
    }

    /// For a request that outlives its call.
    ///
    /// # Safety
    /// The result, and all that is made from it, must be gone before the allocation is.
    #[inline]
    pub unsafe fn detached(&self, slot: usize) -> Rma<'static, u8> {
        // SAFETY: the window stays in its box until the allocation is freed.
        unsafe { &*std::ptr::from_ref(&*self.slots[slot].window) }.rma()
    }
}
