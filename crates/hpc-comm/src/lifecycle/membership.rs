//! Who belongs to the `Comm`s that a split makes. This is pure planning.

use std::collections::BTreeMap;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use crate::base::group::{Group, Partition};
use crate::base::ranks::{Members, Ranks};
use crate::base::table::Table;

/// What one rank passes to a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Choice {
    pub colour: usize,
    pub key: usize,
    /// Whether its arena has no free slot.
    pub is_full: u8,
}

/// The ranks of one colour.
pub(super) struct Membership {
    /// The rank that each has in the parent.
    pub parent_ranks: Ranks,
    pub addresses: Ranks,
    pub nodes: Rc<Partition>,
    pub shm_groups: Rc<Partition>,
    pub is_any_full: bool,
}

/// The `Comm` that is split, and its shm groups.
pub(super) type Parent<'a> = (&'a Group, &'a Partition);

impl Membership {
    /// `sorted` has the key and the parent's rank of each member.
    fn new((group, shm_groups): Parent<'_>, choices: &[Choice], sorted: &[(usize, usize)]) -> Self {
        let ranks = || sorted.iter().map(|&(_, rank)| rank);
        let restrict = |parts: &Partition| {
            Rc::new(Partition::from_labels(ranks().map(|rank| parts.part_of(rank))))
        };
        let nodes = restrict(&group.nodes);
        Self {
            parent_ranks: Ranks::new(ranks()),
            addresses: Ranks::new(ranks().map(|rank| group.address(rank))),
            shm_groups: match shm_groups.count() == group.nodes.count() {
                true => Rc::clone(&nodes),
                false => restrict(shm_groups),
            },
            nodes,
            is_any_full: ranks().any(|rank| choices[rank].is_full != 0),
        }
    }

    /// That of this rank's colour, and this rank's number there.
    pub fn own(parent: Parent<'_>, choices: &[Choice]) -> (Self, usize) {
        let (rank, Choice { colour, key, .. }) = (parent.0.rank, choices[parent.0.rank]);
        let alike = choices.iter().zip(0..).filter(|(choice, _)| { choice.colour } == colour);
        let mut sorted = Vec::from_iter(alike.map(|(choice, rank)| (choice.key, rank)));
        sorted.sort_unstable();
        (Self::new(parent, choices, &sorted), sorted.partition_point(|&other| other < (key, rank)))
    }

    /// One table for all of `neighbours`. For each it has its new rank and the place of its colour's
    /// membership, and those follow.
    pub fn encode_for(parent: Parent<'_>, choices: &[Choice], neighbours: Members<'_>) -> Vec<u32> {
        let colour_of = |rank: usize| choices[rank].colour;
        let mut colours =
            BTreeMap::from_iter(neighbours.iter().map(|r| (colour_of(r), (0, vec![]))));
        for (rank, choice) in choices.iter().enumerate() {
            colours.entry(choice.colour).and_modify(|(_, all)| all.push((choice.key, rank)));
        }
        let mut words = vec![0; 2 * neighbours.len()];
        for (start, members) in colours.values_mut() {
            members.sort_unstable();
            *start = words.len() as u32;
            Self::new(parent, choices, members).encode(&mut words);
        }
        for (entry, rank) in words.chunks_exact_mut(2).zip(neighbours.iter()) {
            let (start, sorted) = &colours[&colour_of(rank)];
            let own = (choices[rank].key, rank);
            entry.copy_from_slice(&[sorted.partition_point(|&other| other < own) as u32, *start]);
        }
        words
    }

    fn encode(&self, words: &mut Vec<u32>) {
        let has_own_groups = !Rc::ptr_eq(&self.nodes, &self.shm_groups);
        words.extend([self.is_any_full, has_own_groups].map(u32::from));
        self.parent_ranks.encode(words);
        self.addresses.encode(words);
        self.nodes.encode(words);
        if has_own_groups {
            self.shm_groups.encode(words);
        }
    }

    /// What [`Membership::own`] returns, for the neighbour at `index` in such a table.
    pub fn decode(table: &Table<u32>, index: usize) -> (Self, usize) {
        let words = &mut table.part(table[2 * index + 1] as usize..table.len());
        let flags = words.take(2);
        let (parent_ranks, addresses) = (Ranks::decode(words), Ranks::decode(words));
        let nodes = Rc::new(Partition::decode(words));
        let shm_groups =
            if flags[1] != 0 { Rc::new(Partition::decode(words)) } else { Rc::clone(&nodes) };
        let membership =
            Self { parent_ranks, addresses, nodes, shm_groups, is_any_full: flags[0] != 0 };
        (membership, table[2 * index] as usize)
    }
}
