//! Collects the states of all ranks, with a few messages for each (Chang's echo algorithm).
//!
//! A *leader* asks its neighbours, they ask theirs, and the states travel back the same way. Only an
//! idle rank takes a step, so a survey stands still, at no cost, for as long as any rank computes.
//! Nothing here sends or waits by itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stuck::{Status, is_stuck};

/// The number of one of this rank's endpoints, and an address there.
pub(super) type Neighbour = (usize, usize);

/// A leader's rank, and a random number: spawned processes count their ranks from 0 again.
pub(super) type Leader = (usize, u64);

const CHILDREN: usize = 4;

/// The neighbours of `address` in a tree over `size` addresses.
pub(super) fn tree_neighbours(address: usize, size: usize) -> impl Iterator<Item = usize> {
    let children = CHILDREN * address + 1..size.min(CHILDREN * (address + 1) + 1);
    address.checked_sub(1).map(|before| before / CHILDREN).into_iter().chain(children)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// With the number of the leader's survey.
    Question(Leader, u64),
    Answer(Leader, Vec<Status>),
}

/// This rank's part in one survey.
struct Part {
    /// `None` on the leader.
    asker: Option<Neighbour>,
    unanswered: Vec<Neighbour>,
    states: Vec<Status>,
}

#[derive(Default)]
pub(super) struct Surveys {
    /// Set for good on a rank that starts surveys.
    pub own_name: Option<Leader>,
    /// What has come since this rank was last idle.
    pub held: Vec<(Neighbour, Message)>,
    /// The number of the last survey of each leader that has come here.
    newest: BTreeMap<Leader, u64>,
    open: BTreeMap<Leader, Part>,
    last_result: Option<Vec<Status>>,
}

impl Surveys {
    /// Does what an idle rank can do. Returns the states of all ranks if the job is stuck.
    ///
    /// A rank that is no longer among `neighbours` is not waited for.
    pub fn step(
        &mut self,
        own: &Status,
        neighbours: &[Neighbour],
        mut send: impl FnMut(Neighbour, Message),
    ) -> Option<Vec<Status>> {
        let next = self.own_name.filter(|name| !self.open.contains_key(name));
        let started = next.map(|name| {
            (None, Message::Question(name, self.newest.get(&name).map_or(0, |last| last + 1)))
        });
        let held = self.held.drain(..).filter(|(from, _)| neighbours.contains(from));
        for (from, message) in held.map(|(from, message)| (Some(from), message)).chain(started) {
            match message {
                // Only the lowest leader's surveys end, so that only one rank reports.
                Message::Question(leader, _) if self.own_name.is_some_and(|own| own < leader) => {}
                Message::Question(leader, number) if self.newest.get(&leader) == Some(&number) => {
                    from.into_iter().for_each(|to| send(to, Message::Answer(leader, Vec::new())));
                }
                Message::Question(leader, number) => {
                    let others = neighbours.iter().copied().filter(|&other| Some(other) != from);
                    let unanswered = Vec::from_iter(others);
                    unanswered.iter().for_each(|&to| send(to, Message::Question(leader, number)));
                    self.newest.insert(leader, number);
                    self.open.insert(leader, Part { asker: from, unanswered, states: Vec::new() });
                }
                Message::Answer(leader, states) => {
                    if let Some(part) = self.open.get_mut(&leader) {
                        part.unanswered.retain(|&other| Some(other) != from);
                        part.states.extend(states);
                    }
                }
            }
        }
        let mut result = None;
        self.open.retain(|&leader, part| {
            if part.unanswered.iter().any(|other| neighbours.contains(other)) {
                return true;
            }
            let mut states = std::mem::take(&mut part.states);
            states.push(own.clone());
            match part.asker {
                Some(asker) if neighbours.contains(&asker) => {
                    send(asker, Message::Answer(leader, states));
                }
                Some(_) => {}
                None => result = Some(states),
            }
            false
        });
        let mut later = result?;
        later.sort_by_key(|state| state.rank);
        let earlier = self.last_result.replace(later.clone())?;
        is_stuck(&earlier, &later).then_some(later)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::report::Wait;

    /// Ranks pass tokens around. One that has a token is busy, and passes on none, one or two. So
    /// the job is stuck exactly when no token is left, which no single rank can see.
    struct Model {
        random: fastrand::Rng,
        ranks: Vec<ModelRank>,
        /// The destination of each token that is on its way.
        tokens: Vec<usize>,
        mail: Vec<(usize, Neighbour, Message)>,
        passes_left: usize,
    }

    #[derive(Default)]
    struct ModelRank {
        is_busy: bool,
        /// A token in shared memory, which no count shows.
        has_flag: bool,
        stamp: u64,
        surplus: i64,
        neighbours: Vec<Neighbour>,
        surveys: Surveys,
    }

    fn status(rank: usize, stamp: u64, surplus: i64) -> Status {
        Status { rank, stamp, surplus, wait: Wait::new("a test", Vec::new()), gone: None }
    }

    impl Model {
        /// The ranks form a grid with an endpoint for each row and each column.
        fn new(seed: u64) -> Self {
            let mut random = fastrand::Rng::with_seed(seed);
            let (rows, columns) = (random.usize(1..4), random.usize(1..8));
            let rank = |rank: usize| {
                let (row, column) = (rank / columns, rank % columns);
                let in_row = tree_neighbours(column, columns).map(|c| (0, row * columns + c));
                let in_column = tree_neighbours(row, rows).map(|r| (1, r * columns + column));
                let own_name = (row == 0 || column == 0).then_some((rank, 0));
                ModelRank {
                    is_busy: random.u8(..4) == 0,
                    neighbours: in_row.chain(in_column).collect(),
                    surveys: Surveys { own_name, ..Surveys::default() },
                    ..ModelRank::default()
                }
            };
            let ranks = (0..rows * columns).map(rank).collect();
            Self { passes_left: random.usize(..60), random, ranks, tokens: vec![], mail: vec![] }
        }

        fn is_stuck(&self) -> bool {
            self.tokens.is_empty() && self.ranks.iter().all(|rank| !rank.is_busy && !rank.has_flag)
        }

        /// Lets one thing happen. Tokens are slow, so that whole surveys pass them.
        fn step(&mut self, slowness: u32) -> Option<Vec<Status>> {
            let (size, random) = (self.ranks.len(), &mut self.random);
            let index = random.usize(..size);
            if !self.tokens.is_empty() && random.u32(..slowness * size as u32) == 0 {
                let dest = self.tokens.swap_remove(random.usize(..self.tokens.len()));
                let rank = &mut self.ranks[dest];
                (rank.is_busy, rank.surplus) = (true, rank.surplus - 1);
            } else if !self.mail.is_empty() && random.bool() {
                let (dest, from, message) = self.mail.swap_remove(random.usize(..self.mail.len()));
                self.ranks[dest].surveys.held.push((from, message));
            } else if std::mem::take(&mut self.ranks[index].has_flag) {
                self.ranks[index].is_busy = true;
            } else if !self.ranks[index].is_busy {
                let (rank, mail) = (&mut self.ranks[index], &mut self.mail);
                let own = status(index, rank.stamp, rank.surplus);
                let send = |(endpoint, to), message| mail.push((to, (endpoint, index), message));
                return rank.surveys.step(&own, &rank.neighbours, send);
            } else if random.u32(..8) == 0 {
                for _ in 0..[1, 1, 1, 0, 2][random.usize(..5)].min(self.passes_left) {
                    self.passes_left -= 1;
                    if random.bool() {
                        self.ranks[random.usize(..size)].has_flag = true;
                    } else {
                        self.tokens.push(random.usize(..size));
                        self.ranks[index].surplus += 1;
                    }
                }
                let rank = &mut self.ranks[index];
                (rank.is_busy, rank.stamp) = (false, rank.stamp + 1);
            }
            None
        }
    }

    #[test]
    fn a_job_is_reported_when_it_is_stuck_and_never_before() {
        for seed in 0..600 {
            let (mut model, slowness) = (Model::new(seed), [1, 10, 100][seed as usize % 3]);
            let states = (0..2_000_000).find_map(|_| model.step(slowness));
            let states = states.unwrap_or_else(|| panic!("no report with seed {seed}"));
            assert!(model.is_stuck(), "a false report with seed {seed}");
            assert!(states.iter().map(|state| state.rank).eq(0..model.ranks.len()), "seed {seed}");
        }
    }

    #[test]
    fn a_neighbour_that_has_gone_is_not_waited_for() {
        let own = status(0, 0, 0);
        let mut surveys = Surveys { own_name: Some((0, 0)), ..Surveys::default() };
        assert!((0..9).all(|_| surveys.step(&own, &[(0, 1)], |_, _| {}).is_none()));
        assert!((0..2).any(|_| surveys.step(&own, &[], |_, _| {}).is_some()));
    }
}
