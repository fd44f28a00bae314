//! Slurm's host lists, such as `tux[001-128,200],login1`.
//!
//! No published crate will do. `hostlist-parser` and `hostlist_iter` lose the zeros of
//! `nid[0099-0100]`, `hostlist` forces an old `memchr` on the whole program, and `nodeset` expands
//! before it counts.

use std::ops::RangeInclusive;

/// As in the Domain Name System. It bounds the memory that a list can stand for.
const LONGEST_NAME: usize = 255;

/// One entry in the description of a network: names with commas between them.
pub(super) struct HostList<'a>(Vec<Name<'a>>);

/// Such as `rack[1-2]n[01-16]-ib`.
struct Name<'a> {
    /// Each pair of brackets, after the text before it.
    brackets: Vec<(&'a str, Numbers)>,
    tail: &'a str,
}

/// The ranges in one pair of brackets, each with the width of its first number.
type Numbers = Vec<(RangeInclusive<u32>, usize)>;

impl<'a> HostList<'a> {
    pub fn name(name: &'a str) -> Self {
        Self(vec![Name { brackets: Vec::new(), tail: name }])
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
        let names = text.split(is_separator).map(|name| parse_name(name.trim()));
        let cause = || format!("{text:?} is not a host list, such as tux[0-3,8],gpu1");
        names.collect::<Option<_>>().map(Self).ok_or_else(cause)
    }

    /// For what is not a host, and so may have any name.
    pub fn or_name(text: &'a str) -> Self {
        Self::parse(text).ok().filter(|_| text.contains('[')).unwrap_or(Self::name(text))
    }

    pub fn as_name(&self) -> Option<&'a str> {
        (self.0.len() == 1 && self.0[0].brackets.is_empty()).then_some(self.0[0].tail)
    }

    pub fn count(&self) -> usize {
        let count = |(_, ranges): &(&str, Numbers)| {
            ranges.iter().map(|(range, _)| range.size_hint().0).fold(0, usize::saturating_add)
        };
        let of_name =
            |name: &Name<'_>| name.brackets.iter().map(count).fold(1, usize::saturating_mul);
        self.0.iter().map(of_name).fold(0, usize::saturating_add)
    }

    /// The last number changes fastest.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for Name { brackets, tail } in &self.0 {
            let mut heads = vec![String::new()];
            for (text, ranges) in brackets {
                for head in std::mem::take(&mut heads) {
                    for (range, width) in ranges {
                        heads.extend(range.clone().map(|n| format!("{head}{text}{n:0width$}")));
                    }
                }
            }
            names.extend(heads.into_iter().map(|head| head + tail));
        }
        names
    }
}

fn parse_name(name: &str) -> Option<Name<'_>> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let numbers: RangeInclusive<u32> = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        (!numbers.is_empty()).then(|| (numbers, first.trim().len()))
    };
    let (mut brackets, mut rest, mut len) = (Vec::new(), name, 0);
    while let Some((text, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']').filter(|_| !text.contains(']'))?;
        let ranges = inside.split(',').map(range).collect::<Option<Vec<_>>>()?;
        len += text.len() + ranges.iter().map(|&(_, width)| width).max()?;
        brackets.push((text, ranges));
        rest = after;
    }
    let is_valid = !name.is_empty() && !rest.contains(']') && len + rest.len() <= LONGEST_NAME;
    is_valid.then_some(Name { brackets, tail: rest })
}
