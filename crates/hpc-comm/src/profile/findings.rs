//! The sentences with which a profile ends.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::figures::{Lateness, Profile};
use super::wording::{counted, path, percent, time};
use crate::state::report::name_ranks;

/// A smaller share of the waiting, or of the run, gets no sentence.
const NOTABLE: f64 = 0.05;
const MOST_CAUSES: usize = 3;
/// A sentence names the fewest ranks that have caused this share of the waiting for a region.
const BULK: f64 = 0.8;

pub(super) fn findings(profile: &Profile) -> Vec<String> {
    let whole = &profile.regions[0];
    let (run, waiting) = (whole.seconds.mean, whole.waiting.mean);
    let mut sentences = vec![format!(
        "The ranks spent {} of their time waiting: {} of {}, on average.",
        percent(waiting, run),
        time(waiting),
        time(run)
    )];
    sentences.extend(late_ranks(profile, waiting * profile.nodes.len() as f64));
    let slowest_disk = whole.ranks.iter().find(|own| own.files == whole.files.max);
    sentences.extend(slowest_disk.filter(|own| own.files > NOTABLE * run).map(|own| {
        let (most, mean) = (time(own.files), time(whole.files.mean));
        format!("The file system took {most} on rank {}, and {mean} on average.", own.rank)
    }));
    let all_bytes: u64 = profile.block_traffic.iter().map(|pair| pair.bytes).sum();
    let heaviest = profile.traffic.iter().rev().max_by_key(|pair| pair.bytes);
    sentences.extend(heaviest.filter(|pair| pair.bytes > 0).map(|pair| {
        format!(
            "The heaviest traffic went from rank {} to rank {}: {} in {}, {} of all bytes.",
            pair.from,
            pair.to,
            ByteSize(pair.bytes),
            counted(pair.messages, "message"),
            percent(pair.bytes as f64, all_bytes as f64)
        )
    }));
    sentences
}

/// `waiting` is that of all ranks together.
fn late_ranks(profile: &Profile, waiting: f64) -> Vec<String> {
    let sum = |some: &[Lateness]| some.iter().map(|late| late.seconds).sum::<f64>();
    let mut by_place = BTreeMap::<_, Vec<Lateness>>::new();
    for late in &profile.lateness {
        by_place.entry((late.region, late.in_files)).or_default().push(*late);
    }
    let mut places =
        Vec::from_iter(by_place.into_values().filter(|all| sum(all) > NOTABLE * waiting));
    places.sort_by(|a, b| sum(b).total_cmp(&sum(a)));
    let describe = |all: &Vec<Lateness>| {
        let (mut missing, Lateness { region, in_files, .. }) = (BULK * sum(all), all[0]);
        let is_needed = |late: &&Lateness| {
            // A rank that was nearly as late as the latest is named too.
            let is_needed = missing > 0.0 || late.seconds > all[0].seconds / 2.0;
            missing -= late.seconds;
            is_needed
        };
        let named = &all[..all.iter().take_while(is_needed).count()];
        let mut ranks = Vec::from_iter(named.iter().map(|late| late.rank));
        ranks.sort_unstable();
        format!(
            "{} of the waiting was for {}, which {} {} {}.",
            percent(sum(named), waiting),
            name_ranks(&ranks),
            if ranks.len() == 1 { "was" } else { "were" },
            if in_files { "held up by the file system" } else { "late" },
            match region {
                0 => "outside any region".to_owned(),
                _ => format!("in \"{}\"", path(profile, region)),
            }
        )
    };
    let mut sentences = Vec::from_iter(places.iter().take(MOST_CAUSES).map(describe));
    let rest = waiting - sum(&profile.lateness);
    if rest > NOTABLE * waiting {
        sentences.push(format!(
            "{} of the waiting was for messages on their way, or for no rank in particular.",
            percent(rest, waiting)
        ));
    }
    sentences
}
