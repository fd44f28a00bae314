//! Slurm's host lists, such as `tux[001-128,200],login1`.
//!
//! No published crate will do. `hostlist-parser` and `hostlist_iter` lose the zeros of
//! `nid[0099-0100]`, `hostlist` forces an old `memchr` on the whole program, and `nodeset` expands
//! before it counts.

use std::ops::RangeInclusive;

/// As in the Domain Name System. It bounds the memory that a list can stand for.
const LONGEST_NAME: usize = 255;

/// One entry in the description of a network: names, each of which is a row of parts.
pub(super) struct HostList<'a>(Vec<Vec<Part<'a>>>);

enum Part<'a> {
    Text(&'a str),
    /// Each range has the width of its first number.
    Numbers(Vec<(RangeInclusive<u32>, usize)>),
}

impl<'a> HostList<'a> {
    pub fn name(name: &'a str) -> Self {
        Self(vec![vec![Part::Text(name)]])
    }

    pub fn parse(text: &'a str) -> Result<Self, String> {
        if !text.contains(['[', ']', ',']) {
            return Ok(Self::name(text));
        }
        let mut is_inside = false;
        let is_separator = |character| {
            is_inside = character == '[' || (is_inside && character != ']');
            character == ',' && !is_inside
        };
        let names = text.split(is_separator).map(|name| parts(name.trim())).collect::<Option<_>>();
        names
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a host list, such as tux[0-3,8],gpu1"))
    }

    /// For what is not a host, and so may have any name.
    pub fn or_name(text: &'a str) -> Self {
        Self::parse(text).ok().filter(|_| text.contains('[')).unwrap_or(Self::name(text))
    }

    pub fn as_name(&self) -> Option<&'a str> {
        match (self.0.len(), &*self.0[0]) {
            (1, &[Part::Text(name)]) => Some(name),
            _ => None,
        }
    }

    pub fn count(&self) -> usize {
        let of_name = |parts: &Vec<_>| parts.iter().map(Part::count).fold(1, usize::saturating_mul);
        self.0.iter().map(of_name).fold(0, usize::saturating_add)
    }

    /// The last part changes fastest.
    pub fn names(&self) -> Vec<String> {
        let append = |heads: Vec<String>, part: &Part<'_>| {
            let tails = part.texts();
            heads
                .iter()
                .flat_map(|head| tails.iter().map(move |tail| head.clone() + tail))
                .collect()
        };
        self.0.iter().flat_map(|parts| parts.iter().fold(vec![String::new()], append)).collect()
    }
}

impl Part<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Text(_) => 1,
            Self::Numbers(ranges) => {
                ranges.iter().map(|(range, _)| range.size_hint().0).fold(0, usize::saturating_add)
            }
        }
    }

    fn texts(&self) -> Vec<String> {
        match self {
            Self::Text(text) => vec![(*text).to_owned()],
            Self::Numbers(ranges) => (ranges.iter().cloned())
                .flat_map(|(range, width)| range.map(move |number| format!("{number:0width$}")))
                .collect(),
        }
    }
}

fn parts(name: &str) -> Option<Vec<Part<'_>>> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let numbers: RangeInclusive<u32> = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        (!numbers.is_empty()).then(|| (numbers, first.trim().len()))
    };
    let (mut parts, mut rest, mut len) = (Vec::new(), name, 0);
    while let Some((text, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']').filter(|_| !text.contains(']'))?;
        let ranges = inside.split(',').map(range).collect::<Option<Vec<_>>>()?;
        len += text.len() + ranges.iter().map(|&(_, width)| width).max()?;
        parts.extend([Part::Text(text), Part::Numbers(ranges)]);
        rest = after;
    }
    parts.push(Part::Text(rest));
    (!name.is_empty() && !rest.contains(']') && len + rest.len() <= LONGEST_NAME).then_some(parts)
}
