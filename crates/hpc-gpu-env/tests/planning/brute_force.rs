//! Plans of random small nodes, compared with a search through every possible answer.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hpc_gpu_env::{ComputeMode, Config, Error, Policy, View, plan_node};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use crate::common::{letters, uuid, view};

const GPUS: [char; 4] = ['A', 'B', 'C', 'D'];

/// Each of the CPUs 0 to 3 is a NUMA node, and each pair of them a socket.
#[derive(Debug, Clone)]
struct Node {
    /// What each rank sees, and its CPUs.
    ranks: Vec<(String, Vec<usize>)>,
    /// Each GPU's mode, and its NUMA node if that is known.
    gpus: [(ComputeMode, Option<usize>); 4],
    wanted: usize,
}

fn nodes() -> impl Strategy<Value = Node> {
    use ComputeMode::{Default, Exclusive, Prohibited};
    let seen = subsequence(GPUS.to_vec(), 0..=4).prop_shuffle().prop_map(String::from_iter);
    let rank = (seen, subsequence(vec![0, 1, 2, 3], 1..=3));
    let mode = select(vec![Default, Default, Default, Default, Exclusive, Exclusive, Prohibited]);
    let gpu = (mode, prop::option::weighted(0.8, 0..4_usize));
    (prop::collection::vec(rank, 1..=5), prop::array::uniform4(gpu), select(vec![1, 1, 2, 3]))
        .prop_map(|(ranks, gpus, wanted)| Node { ranks, gpus, wanted })
}

/// Less is better: the GPUs handed out, the unevenness of ranks and of GPUs, and the distance.
type Score = (Reverse<usize>, usize, usize, usize);

impl Node {
    fn gpu(&self, letter: char) -> (ComputeMode, Option<usize>) {
        self.gpus[letter as usize - 'A' as usize]
    }

    fn views(&self) -> Vec<View> {
        let rank = |(seen, cpus): &(String, Vec<usize>)| {
            let mut view = view(seen);
            view.cpus = cpus.iter().copied().collect();
            for (gpu, (mode, node)) in view.gpus.iter_mut().zip(seen.chars().map(|l| self.gpu(l))) {
                gpu.compute_mode = mode;
                gpu.near_cpus = node.map(|node| [node].into_iter().collect());
                gpu.socket_cpus = node.map(|node| [node, node ^ 1].into_iter().collect());
            }
            view
        };
        self.ranks.iter().map(rank).collect()
    }

    fn distance(&self, rank: usize, letter: char) -> usize {
        let (cpus, Some(node)) = (&self.ranks[rank].1, self.gpu(letter).1) else { return 2 };
        let steps = |width| match cpus.iter().filter(|&cpu| cpu / width == node / width).count() {
            0 => 2,
            near => usize::from(near < cpus.len()),
        };
        steps(1) + steps(2)
    }

    /// `None` for an answer that is not allowed.
    fn score(&self, policy: Policy, answer: &[String]) -> Option<Score> {
        let mut crowding = 0;
        for letter in GPUS {
            let load = answer.iter().filter(|held| held.contains(letter)).count();
            match (self.gpu(letter).0, load) {
                (_, 0) | (ComputeMode::Default | ComputeMode::Exclusive, 1) => {}
                (ComputeMode::Default, _) if policy == Policy::Share => {}
                _ => return None,
            }
            crowding += load * load;
        }
        let counts = answer.iter().map(String::len);
        let distances = answer.iter().enumerate();
        let distance =
            distances.flat_map(|(r, held)| held.chars().map(move |l| self.distance(r, l)));
        Some((Reverse(counts.clone().sum()), counts.map(|n| n * n).sum(), crowding, distance.sum()))
    }

    fn choices(&self, rank: usize) -> Vec<String> {
        let seen = &self.ranks[rank].0;
        let subset = |mask: u32| seen.char_indices().filter(move |(i, _)| mask >> i & 1 == 1);
        let masks =
            (0..1_u32 << seen.len()).filter(|mask| mask.count_ones() as usize <= self.wanted);
        masks.map(|mask| subset(mask).map(|(_, letter)| letter).collect()).collect()
    }

    fn best(&self, policy: Policy, answer: &mut Vec<String>) -> Option<Score> {
        let score = self.score(policy, answer)?;
        if answer.len() == self.ranks.len() {
            return Some(score);
        }
        let scores = self.choices(answer.len()).into_iter().filter_map(|choice| {
            answer.push(choice);
            let best = self.best(policy, answer);
            answer.pop();
            best
        });
        scores.min()
    }

    fn config(&self, policy: Policy) -> Config {
        Config::default().policy(policy).gpus_per_rank(self.wanted)
    }

    fn answer(&self, policy: Policy) -> Vec<String> {
        plan_node(&self.config(policy), &self.views()).unwrap().iter().map(letters).collect()
    }

    /// Gives the k-th of the ranks that see the same set its k-th GPU, as Arbor does.
    fn dealt_in_order(&self) -> Vec<String> {
        let set = |seen: &str| BTreeSet::from_iter(seen.chars());
        let deal = |(rank, (seen, _)): (usize, &(String, _))| {
            let turn = self.ranks[..rank].iter().filter(|(other, _)| set(other) == set(seen));
            seen.chars().nth(turn.count()).into_iter().collect()
        };
        self.ranks.iter().enumerate().map(deal).collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_answer_is_better(node in nodes(), policy in select(vec![Policy::Private, Policy::Share])) {
        let views = node.views();
        let plan = plan_node(&node.config(policy), &views).unwrap();
        let answer: Vec<_> = plan.iter().map(letters).collect();
        prop_assert_eq!(node.score(policy, &answer), node.best(policy, &mut Vec::new()));
        for (rank, assignment) in plan.iter().enumerate() {
            prop_assert!(node.choices(rank).contains(&answer[rank]));
            for gpu in &assignment.gpus {
                prop_assert_eq!(gpu.uuid, views[rank].gpus[gpu.ordinal].uuid);
                let sharers = answer.iter().filter(|held| held.contains(gpu.name.as_ref().unwrap()));
                prop_assert_eq!(gpu.sharers, sharers.count());
            }
        }
        prop_assert_eq!(plan_node(&node.config(policy), &views).unwrap(), plan);
    }

    #[test]
    fn dealing_in_order_is_kept_wherever_it_is_right(mut node in nodes(), lists in 1..=5_usize) {
        node.wanted = 1;
        node.gpus.iter_mut().for_each(|(mode, _)| *mode = ComputeMode::Default);
        for rank in lists..node.ranks.len() {
            node.ranks[rank].0 = node.ranks[rank % lists].0.clone();
        }
        let dealt = node.dealt_in_order();
        let is_right = node.score(Policy::Private, &dealt) == node.best(Policy::Private, &mut Vec::new());
        prop_assert_eq!(node.answer(Policy::Private) == dealt, is_right);
    }

    #[test]
    fn a_shortage_is_reported_exactly_when_there_is_one(node in nodes()) {
        let (Reverse(most), ..) = node.best(Policy::Private, &mut Vec::new()).unwrap();
        let missing = node.ranks.len() * node.wanted - most;
        match plan_node(&node.config(Policy::Require), &node.views()) {
            Ok(plan) => {
                prop_assert_eq!(missing, 0);
                prop_assert_eq!(Vec::from_iter(plan.iter().map(letters)), node.answer(Policy::Private));
            }
            Err(Error::TooFewGpus(shortage)) => {
                // The ranks that it names account for all that is missing.
                let ranks = Vec::from_iter(shortage.competitors.iter().flat_map(|group| &group.ranks));
                let seen = ranks.iter().flat_map(|&&rank| node.ranks[rank].0.chars());
                let usable = seen.filter(|&letter| node.gpu(letter).0 != ComputeMode::Prohibited);
                let usable = BTreeSet::from_iter(usable.map(uuid));
                prop_assert!(missing > 0);
                prop_assert_eq!(ranks.len() * node.wanted, usable.len() + missing);
                let named = shortage.competitors.iter().flat_map(|group| group.gpus.clone());
                prop_assert_eq!(BTreeSet::from_iter(named), usable);
            }
            Err(error) => prop_assert!(false, "{error}"),
        }
    }
}
