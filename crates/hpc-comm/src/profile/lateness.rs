//! Finds who was late, from what all ranks were doing at the same instants.

use std::collections::BTreeMap;

use super::figures::Lateness;
use super::share::Share;
use crate::record::samples::{Activity, Sample};

const ABSENT: Sample = Sample { scope: 0, activity: Activity::Absent };

/// `region_of` has the region of each rank's scopes. The samples must have one period.
pub(super) fn lateness(shares: &[Share], region_of: &[Vec<usize>]) -> Vec<Lateness> {
    if shares.iter().any(|share| share.aligned_by != shares[0].aligned_by) {
        return Vec::new();
    }
    let ranks =
        BTreeMap::from_iter(shares.iter().enumerate().map(|(rank, own)| (own.job_rank, rank)));
    // A rank's waiting is known exactly. The samples only divide it among the causes.
    let weight = |share: &Share| {
        let samples = share.samples.taken.iter().filter(|sample| sample.activity.is_waiting());
        share.scopes[0].times.waiting as f64 / 1e9 / samples.count().max(1) as f64
    };
    let weights = Vec::from_iter(shares.iter().map(weight));
    let mut caused = BTreeMap::<_, f64>::new();
    for instant in 0..shares.iter().map(|share| share.samples.taken.len()).max().unwrap_or(0) {
        let sample =
            |rank: usize| shares[rank].samples.taken.get(instant).copied().unwrap_or(ABSENT);
        let in_comm = |rank| match sample(rank).activity {
            Activity::WaitingFor(peer) => ranks
                .get(&(peer as usize))
                .map_or(Activity::Waiting, |&peer| Activity::WaitingFor(peer as u32)),
            activity => activity,
        };
        let activities = Vec::from_iter((0..shares.len()).map(in_comm));
        for (rank, cause) in causes(&activities).into_iter().enumerate() {
            let Some(cause) = cause.filter(|&cause| cause != rank) else { continue };
            let Sample { scope, activity } = sample(cause);
            let key = (cause, region_of[cause][scope as usize], activity == Activity::Files);
            *caused.entry(key).or_default() += weights[rank];
        }
    }
    let late = |((rank, region, in_files), seconds)| Lateness { rank, region, in_files, seconds };
    let mut all = Vec::from_iter(caused.into_iter().map(late));
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}

/// For each rank, the busy one at the end of its chain of waits. A busy rank is its own.
///
/// A chain that runs in a circle waits for a message in flight. It has no cause, and nor has one that ends
/// in a wait for any rank, unless only one rank of all is busy.
fn causes(activities: &[Activity]) -> Vec<Option<usize>> {
    let is_busy = |&rank: &usize| matches!(activities[rank], Activity::Working | Activity::Files);
    let mut busy = (0..activities.len()).filter(is_busy);
    let only_busy = busy.next().filter(|_| busy.next().is_none());
    let (mut causes, mut is_seen) = (vec![None; activities.len()], vec![false; activities.len()]);
    let mut chain = Vec::new();
    for first in (0..activities.len()).filter(|&rank| activities[rank] != Activity::Absent) {
        let mut rank = first;
        let cause = loop {
            if std::mem::replace(&mut is_seen[rank], true) {
                break causes[rank].or(only_busy);
            }
            match activities[rank] {
                Activity::Absent => break only_busy,
                _ => chain.push(rank),
            }
            match activities[rank] {
                Activity::WaitingFor(peer) => rank = peer as usize,
                Activity::Working | Activity::Files => break Some(rank),
                _ => break only_busy,
            }
        };
        chain.drain(..).for_each(|rank| causes[rank] = cause);
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::Activity::{Absent, Files, Waiting, WaitingFor, Working};
    use super::causes;

    #[test]
    fn a_chain_of_waits_ends_at_the_rank_that_is_busy() {
        let ranks = [WaitingFor(1), WaitingFor(4), Working, WaitingFor(0), Files, WaitingFor(2)];
        assert_eq!(causes(&ranks), [4, 4, 2, 4, 4, 2].map(Some));
    }

    #[test]
    fn a_circle_or_an_open_end_has_a_cause_only_if_one_rank_is_busy() {
        let mut ranks = vec![WaitingFor(1), WaitingFor(0), Waiting, WaitingFor(4), Absent, Working];
        assert_eq!(causes(&ranks), [Some(5), Some(5), Some(5), Some(5), None, Some(5)]);
        ranks.push(Working);
        assert_eq!(causes(&ranks), [None, None, None, None, None, Some(5), Some(6)]);
    }
}
