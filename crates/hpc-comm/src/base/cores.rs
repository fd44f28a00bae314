//! The cores on which a rank may run.

use bytemuck::{Pod, Zeroable};

/// One bit for each core. None is set if the system does not tell.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Cores([u64; 16]);

impl Cores {
    #[cfg(target_os = "linux")]
    pub fn of_this_thread() -> Self {
        let allowed = rustix::thread::sched_getaffinity(None).unwrap_or_default();
        let bit = |word: usize, bit: usize| u64::from(allowed.is_set(64 * word + bit)) << bit;
        Self(std::array::from_fn(|word| (0..64).map(|index| bit(word, index)).sum()))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of_this_thread() -> Self {
        Self::zeroed()
    }

    /// How many cores are in any of the `sets`.
    pub fn count_together(sets: impl Iterator<Item = Self>) -> usize {
        let all =
            sets.fold([0; 16], |all, set| std::array::from_fn(|word| all[word] | set.0[word]));
        all.iter().map(|word: &u64| word.count_ones() as usize).sum()
    }
}
