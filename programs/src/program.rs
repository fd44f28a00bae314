//! What a program is, and how a seed makes one.

/// The same steps for every rank.
#[derive(Debug, Clone)]
pub struct Program {
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub action: Action,
    /// Picks one of the `Comm`s made so far, and for `Finish` one of the requests.
    pub choice: usize,
    /// A distance, a root or a number of colours, to be taken modulo the size.
    pub number: usize,
    /// How many values a rank sends.
    pub len: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Split,
    Barrier,
    Sum,
    Scan,
    Broadcast,
    Allgather,
    Alltoall,
    Shift,
    StartShift,
    StartSum,
    /// Waits for a request, or polls it if the number is odd.
    Finish,
    DeclaredRound,
    DiscoveredRound,
    Stream,
    Ghosts,
    Accumulate,
    Mutex,
    Flag,
    File,
}

const ACTIONS: [Action; 22] = {
    use Action::*;
    [
        Split,
        Barrier,
        Sum,
        Scan,
        Broadcast,
        Allgather,
        Alltoall,
        Shift,
        StartShift,
        StartShift,
        StartSum,
        StartSum,
        Finish,
        Finish,
        DeclaredRound,
        DiscoveredRound,
        Stream,
        Ghosts,
        Accumulate,
        Mutex,
        Flag,
        File,
    ]
};

impl Program {
    /// The program of `seed`, which is correct on any number of ranks.
    pub fn random(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(4..20);
        let step = |_| Step {
            action: ACTIONS[random.usize(..ACTIONS.len())],
            choice: random.usize(..60),
            number: random.usize(..60),
            len: [1, 3, 200, 2500][random.usize(..4)],
        };
        Self { steps: (0..count).map(step).collect() }
    }

    /// The number of steps.
    pub fn step_count(&self) -> usize {
        self.steps.len()
    }
}

impl Step {
    /// The colour and the key of `rank` in a `Split`.
    pub fn colour_and_key(self, rank: usize, size: usize) -> (usize, usize) {
        (
            rank % (1 + self.number % 3),
            if self.number.is_multiple_of(2) { rank } else { size - rank },
        )
    }
}

pub(crate) fn mix(state: u64, value: u64) -> u64 {
    (state.rotate_left(17) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// What a rank with the number `state` sends. Sums of these cannot overflow.
pub(crate) fn data(state: u64, len: usize) -> Vec<u64> {
    (0..len as u64).map(|index| mix(state, index) >> 20).collect()
}

pub(crate) fn absorb(state: u64, values: &[u64]) -> u64 {
    values.iter().fold(mix(state, 1), |state, &value| mix(state, value))
}
