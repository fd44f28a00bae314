//! Reads UUIDs and sets of CPUs from text, for `parse` and for serde.

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::cpus::LAST_CPU;
use crate::{CpuSet, Error, Uuid};

/// The hexadecimal digits between a UUID's hyphens.
const GROUP_LENGTHS: [usize; 5] = [8, 4, 4, 4, 12];

/// Letter case and surrounding spaces do not matter, and the prefix may be left out.
impl FromStr for Uuid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let mig = lower.strip_prefix("mig-");
        let groups = mig.or(lower.strip_prefix("gpu-")).unwrap_or(&lower).split('-');
        let hex: String = groups.clone().collect();
        let is_whole =
            groups.map(str::len).eq(GROUP_LENGTHS) && hex.bytes().all(|b| b.is_ascii_hexdigit());
        match u128::from_str_radix(&hex, 16) {
            Ok(number) if is_whole => {
                let uuid = Self::from_bytes(number.to_be_bytes());
                Ok(if mig.is_some() { uuid.as_mig() } else { uuid })
            }
            _ => Err(Error::InvalidArgument(format!(
                "{text:?} is not a whole UUID, such as GPU-01234567-89ab-cdef-0123-456789abcdef"
            ))),
        }
    }
}

/// Spaces do not matter, and an empty list is the empty set.
impl FromStr for CpuSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let range = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            let first: usize = first.trim().parse().ok()?;
            let last: usize = last.trim().parse().ok()?;
            (first <= last && last <= LAST_CPU).then_some((first, last))
        };
        let invalid = |run| {
            format!("{run:?} is not a CPU from 0 to {LAST_CPU}, or a rising range such as 0-3")
        };
        let mut ranges = Vec::new();
        for run in text.split(',').filter(|run| !run.trim().is_empty()) {
            ranges.push(range(run).ok_or_else(|| Error::InvalidArgument(invalid(run)))?);
        }
        // Each CPU is visited once, however many ranges hold it.
        ranges.sort_unstable();
        let mut cpus = BTreeSet::new();
        for (first, last) in ranges {
            cpus.extend(first.max(cpus.last().map_or(0, |highest| highest + 1))..=last);
        }
        Ok(Self(cpus))
    }
}

/// The conversions through which serde writes and reads a type as its text.
macro_rules! serde_as_text {
    ($($type:ty),*) => {$(
        #[doc(hidden)]
        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }

        #[doc(hidden)]
        impl TryFrom<String> for $type {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                text.parse()
            }
        }
    )*};
}
serde_as_text!(Uuid, CpuSet);
