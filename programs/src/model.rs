//! What a program computes, worked out with plain loops and no ranks.

use std::collections::BTreeMap;

use crate::program::{Action, Program, Step, absorb, data};

/// The groups that one call makes of all ranks, each in its own rank order.
type Groups = Vec<Vec<usize>>;

impl Program {
    /// The final number of each of `ranks` ranks.
    pub fn expected(&self, ranks: usize) -> Vec<u64> {
        let mut states = Vec::from_iter(0..ranks as u64);
        let mut comms: Vec<Groups> = vec![vec![(0..ranks).collect()]];
        let mut requests: Vec<Vec<Vec<u64>>> = Vec::new();
        for &step in &self.steps {
            let groups = &comms[step.choice % comms.len()];
            let mut arrived = vec![Vec::new(); ranks];
            for group in groups {
                let sent = Vec::from_iter(group.iter().map(|&rank| data(states[rank], step.len)));
                for (index, &rank) in group.iter().enumerate() {
                    arrived[rank] = received(step, &sent, index);
                }
            }
            match step.action {
                Action::Split => comms.push(groups.iter().flat_map(|g| split(step, g)).collect()),
                Action::StartShift | Action::StartSum => {
                    requests.push(std::mem::replace(&mut arrived, vec![Vec::new(); ranks]));
                }
                Action::Finish if !requests.is_empty() => {
                    arrived = requests.remove(step.choice % requests.len());
                }
                _ => {}
            }
            states.iter_mut().zip(&arrived).for_each(|(state, new)| *state = absorb(*state, new));
        }
        for arrived in requests {
            states.iter_mut().zip(&arrived).for_each(|(state, new)| *state = absorb(*state, new));
        }
        states
    }
}

fn split(step: Step, group: &[usize]) -> Groups {
    let mut colours = BTreeMap::<usize, BTreeMap<usize, usize>>::new();
    for (index, &rank) in group.iter().enumerate() {
        let (colour, key) = step.colour_and_key(index, group.len());
        colours.entry(colour).or_default().insert(key, rank);
    }
    colours.into_values().map(|by_key| by_key.into_values().collect()).collect()
}

/// What the member at `index` gets, given what all members of its group send.
fn received(step: Step, sent: &[Vec<u64>], index: usize) -> Vec<u64> {
    let size = sent.len();
    let sum =
        |parts: &[Vec<u64>]| (0..step.len).map(|i| parts.iter().map(|p| p[i]).sum()).collect();
    let (previous, next) = ((index + size - 1) % size, (index + 1) % size);
    let source = (index + size - step.number % size) % size;
    match step.action {
        Action::Split | Action::Barrier | Action::Finish => Vec::new(),
        Action::Sum | Action::StartSum | Action::Stream | Action::Mutex => sum(sent),
        Action::Scan => sum(&sent[..=index]),
        Action::Broadcast => sent[step.number % size].clone(),
        Action::Allgather => sent.concat(),
        Action::Alltoall => sent.iter().flat_map(|part| part.iter().skip(index)).copied().collect(),
        Action::Shift | Action::StartShift | Action::DiscoveredRound | Action::Flag => {
            sent[source].clone()
        }
        Action::DeclaredRound | Action::File => sent[previous].clone(),
        Action::Ghosts => vec![sent[previous][step.len - 1], sent[next][0]],
        Action::Accumulate => sum(&[sent[source].clone(), sent[index].clone()]),
    }
}
