//! When a link gets shm buffers, how large they are, and when it gives them up.

/// Links are reviewed once in this many rounds.
pub const REVIEW_PERIOD: u64 = 64;
const MOST_HEADROOM: usize = 64 << 20;
/// Two shm buffers for longer messages would double their memory, which a job's limit may not allow.
const LONGEST: usize = 256 << 20;
/// Shm buffers up to this size are not worth shrinking.
const SMALL: usize = 16 << 10;

/// The sizes that one link has seen since its last review.
#[derive(Default)]
pub(super) struct Sizing {
    longest: Option<usize>,
    /// The length of a message that found no shm buffer to fit it.
    miss: Option<usize>,
    /// Whether shm buffers could not be made. Trying again with every message would be slow.
    pub has_failed: bool,
}

impl Sizing {
    #[inline]
    pub fn note(&mut self, len: usize) {
        self.longest = self.longest.max(Some(len));
    }

    /// Notes a message that fitted no shm buffer, and returns the capacity of new shm buffers if
    /// they are due.
    ///
    /// A message of the declared size gets them at once. Otherwise it takes two misses, and the
    /// shorter one counts, so that a single huge round gets no huge shm buffers.
    pub fn missed(&mut self, len: usize, declared: Option<usize>) -> Option<usize> {
        if len > LONGEST || declared == Some(len) {
            return (len <= LONGEST).then_some(len);
        }
        let Some(earlier) = self.miss.take() else {
            self.miss = Some(len);
            return None;
        };
        let len = len.min(earlier);
        Some(len + (len / 2).min(MOST_HEADROOM))
    }

    pub fn is_idle(&self) -> bool {
        self.longest.is_none()
    }

    /// Whether shm buffers of `capacity` bytes have earned their memory.
    pub fn justifies(&self, capacity: usize) -> bool {
        self.longest.is_some_and(|longest| capacity <= SMALL || capacity / 4 <= longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `lens` miss their shm buffer, and the last capacity.
    fn replay(lens: impl IntoIterator<Item = usize>) -> (usize, Option<usize>) {
        let (mut sizing, mut capacity, mut misses) = (Sizing::default(), None, 0);
        for (round, len) in (1..).zip(lens) {
            sizing.note(len);
            if capacity.is_none_or(|capacity| len > capacity) {
                misses += 1;
                capacity = sizing.missed(len, None).or(capacity);
            }
            if round % REVIEW_PERIOD == 0 {
                let seen = std::mem::take(&mut sizing);
                capacity = capacity.filter(|&capacity| seen.justifies(capacity));
            }
        }
        (misses, capacity)
    }

    #[test]
    fn any_steady_size_misses_twice_and_keeps_its_shm_buffers() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in (0..500).map(|case| random.usize(..1 << (case % 29))) {
            let (misses, capacity) = replay([len; 300]);
            assert_eq!(misses, 2, "{len}");
            assert!((len..=2 * len).contains(&capacity.unwrap()), "{len}");
        }
    }

    #[test]
    fn huge_messages_get_no_shm_buffers() {
        assert_eq!(replay([LONGEST + 1; 10]), (10, None));
    }

    #[test]
    fn a_growing_size_misses_a_logarithmic_number_of_times() {
        assert!(replay((0..100_000).map(|round| 100 + 10 * round)).0 < 60);
    }

    #[test]
    fn a_single_huge_message_never_sets_the_size() {
        for place in 0..5 {
            let lens = (0..10).map(|round| if round == place { LONGEST } else { 100 });
            assert_eq!(replay(lens).1, Some(150));
        }
    }

    #[test]
    fn shm_buffers_shrink_within_two_reviews() {
        let lens = [LONGEST; 5].into_iter().chain([100; 2 * REVIEW_PERIOD as usize]);
        assert_eq!(replay(lens).1, Some(150));
    }
}
