//! Folds what every rank waits for into a few lines.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

const MOST_LINES: usize = 40;
const MOST_RANGES: usize = 12;

/// What one rank waits for. Ranks are counted in the whole job.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub what: String,
    pub peers: Vec<usize>,
}

impl Wait {
    pub fn new(what: &str, mut peers: Vec<usize>) -> Self {
        peers.sort_unstable();
        peers.dedup();
        Self { what: what.to_owned(), peers }
    }
}

/// Why a rank starts nothing new until the others have caught up with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Gone {
    FromProgram,
    /// With the failure that the epoch will end in.
    FromEpoch(Option<String>),
}

/// One indented line for each group of ranks that wait alike. `absent` describes those with no wait.
pub(crate) fn summarize(waits: &BTreeMap<usize, Option<Wait>>, absent: &str) -> String {
    let size = waits.keys().next_back().map_or(1, |last| last + 1);
    let mut alike = BTreeMap::<Option<&Wait>, Vec<usize>>::new();
    for (&rank, wait) in waits {
        alike.entry(wait.as_ref()).or_default().push(rank);
    }
    // In a ring or a grid no two ranks wait for the same peer, but all wait at the same distance.
    let mut shifted = BTreeMap::<(&str, Vec<usize>), Vec<usize>>::new();
    let mut lines = Vec::new();
    for (wait, ranks) in alike {
        match (wait, &ranks[..]) {
            (None, _) => lines.push((ranks, absent.to_owned())),
            (Some(wait), &[rank]) => {
                let mut offsets: Vec<_> =
                    wait.peers.iter().map(|p| (p + size - rank) % size).collect();
                offsets.sort_unstable();
                shifted.entry((&wait.what, offsets)).or_default().push(rank);
            }
            (Some(wait), _) => lines.push((ranks, plainly(wait))),
        }
    }
    for ((what, offsets), mut ranks) in shifted {
        if ranks.len() > 2 && (1..=MOST_RANGES).contains(&offsets.len()) {
            ranks.sort_unstable();
            let signed = |&offset: &usize| {
                offset as isize - if offset > size / 2 { size as isize } else { 0 }
            };
            let peers: Vec<_> = offsets.iter().map(|o| format!("rank{:+}", signed(o))).collect();
            lines.push((ranks, format!("in {what}, waiting for {}", peers.join(", "))));
        } else {
            lines.extend(
                ranks.into_iter().filter_map(|r| Some((vec![r], plainly(waits[&r].as_ref()?)))),
            );
        }
    }
    // The odd ones out are the likely cause, so a long report keeps the rarest kinds of wait.
    let kind = |ranks: &[usize]| waits[&ranks[0]].as_ref().map(|wait| &wait.what);
    let mut population = BTreeMap::<_, usize>::new();
    lines.iter().for_each(|(ranks, _)| *population.entry(kind(ranks)).or_default() += ranks.len());
    lines.sort_by_key(|(ranks, _)| (population[&kind(ranks)], ranks[0]));
    let rest = lines.split_off(lines.len().min(MOST_LINES));
    let mut rest_by_kind = BTreeMap::<_, Vec<usize>>::new();
    rest.into_iter()
        .for_each(|(ranks, _)| rest_by_kind.entry(kind(&ranks)).or_default().extend(ranks));
    lines.sort();
    lines.extend(rest_by_kind.into_iter().map(|(kind, mut ranks)| {
        ranks.sort_unstable();
        (ranks, kind.map_or(absent.to_owned(), |what| format!("in {what}")))
    }));
    lines.iter().fold(String::new(), |mut text, (ranks, line)| {
        let _ = write!(text, "\n  {}: {line}", name_ranks(ranks));
        text
    })
}

fn plainly(wait: &Wait) -> String {
    match &wait.peers[..] {
        [] => format!("in {}", wait.what),
        peers => format!("in {}, waiting for {}", wait.what, name_ranks(peers)),
    }
}

/// Names ascending ranks: `rank 3`, or `ranks 0-2, 5`.
pub fn name_ranks(ranks: &[usize]) -> String {
    let runs: Vec<_> = ranks.chunk_by(|a, b| a + 1 == *b).collect();
    let shown = runs.iter().take(MOST_RANGES).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let list = shown.collect::<Vec<_>>().join(", ");
    match runs.iter().skip(MOST_RANGES).map(|run| run.len()).sum::<usize>() {
        0 if ranks.len() == 1 => format!("rank {list}"),
        0 => format!("ranks {list}"),
        more => format!("ranks {list} and {more} more"),
    }
}
