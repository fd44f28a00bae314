//! One rank's extents: checked, joined, and sorted into the direct and the aggregated.

use std::ops::Range;

use super::{Domains, Pattern};
use crate::Extent;

/// A call takes a step for each domain that an extent touches, so more than this many are refused.
const MOST_DOMAINS: u64 = 1 << 28;

/// A pattern, and where its bytes start in the rank's data.
#[derive(Debug)]
pub(crate) struct Placed {
    pub pattern: Pattern,
    pub start: u64,
}

/// Which bytes skip aggregation: those of pieces with `shortest_piece` bytes or more, as far as
/// they fill whole granules. A granule is the pages or stripes that only one node may write to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DirectRule {
    pub shortest_piece: u64,
    pub granule: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Declared {
    pub direct: Vec<Placed>,
    pub aggregated: Vec<Placed>,
    pub bytes: u64,
    /// Whether some piece is aggregated because it is short, rather than because it fills a
    /// granule only in part.
    pub has_short_pieces: bool,
}

impl Declared {
    pub fn new(
        extents: &[Extent],
        domain_size: u64,
        direct_rule: DirectRule,
    ) -> Result<Self, String> {
        let (mut all, mut bytes) = (Vec::<Placed>::new(), 0_u64);
        for (index, extent) in extents.iter().enumerate() {
            let pattern = extent.pattern().map_err(|cause| format!("extent {index} {cause}"))?;
            let Some(pattern) = pattern else { continue };
            let start = bytes;
            bytes += pattern.bytes();
            if bytes > isize::MAX as u64 {
                return Err(format!("extents 0 to {index} hold more bytes than memory can"));
            }
            let is_continued = |last: &&mut Pattern| {
                last.axes.is_empty() && pattern.axes.is_empty() && last.end() == pattern.offset
            };
            match all.last_mut().map(|last| &mut last.pattern).filter(is_continued) {
                Some(last) => last.len += pattern.len,
                None => all.push(Placed { pattern, start }),
            }
        }
        let mut declared = Self { bytes, ..Self::default() };
        all.into_iter().for_each(|placed| declared.add(placed, direct_rule));
        // A strided extent without a gap of a whole domain is planned in one step, so only the
        // longest of those counts. The others are walked domain by domain, so they add up.
        let (mut longest, mut walked) = (0, 0);
        for Placed { pattern, .. } in &declared.aggregated {
            let touched = Domains::touched(domain_size, pattern);
            match *pattern.axes {
                [axis] if axis.stride - pattern.len < domain_size => longest = touched.max(longest),
                _ => walked += touched,
            }
        }
        if longest.max(walked) > MOST_DOMAINS {
            return Err(format!("its extents touch more than 2^28 domains of {domain_size} bytes"));
        }
        Ok(declared)
    }

    fn add(&mut self, placed: Placed, DirectRule { shortest_piece, granule }: DirectRule) {
        let Placed { pattern: Pattern { offset, len, ref axes }, start } = placed;
        let mut steps = axes.iter().map(|axis| axis.stride).chain([offset, len]);
        let is_long = len >= shortest_piece;
        let is_whole = steps.all(|step| step.is_multiple_of(granule));
        // A pattern that overlaps itself cannot be aggregated: its offsets do not keep rising.
        if (is_long && is_whole) || placed.pattern.own_overlap().is_some() {
            return self.direct.push(placed);
        }
        self.has_short_pieces |= !is_long;
        let (end, middle) = (offset + len, offset.next_multiple_of(granule));
        let middle = middle..end - end % granule;
        if !is_long || !axes.is_empty() || middle.is_empty() {
            return self.aggregated.push(placed);
        }
        let part = |part: Range<u64>| Placed {
            pattern: Pattern { offset: part.start, len: part.end - part.start, axes: [].into() },
            start: start + part.start - offset,
        };
        let ends = [offset..middle.start, middle.end..end];
        self.aggregated.extend(ends.into_iter().filter(|end| !end.is_empty()).map(part));
        self.direct.push(part(middle));
    }

    /// From the first byte to the last, or `None` if there are none.
    pub fn span(&self) -> Option<Range<u64>> {
        let patterns = self.direct.iter().chain(&self.aggregated).map(|placed| &placed.pattern);
        let start = patterns.clone().map(|pattern| pattern.offset).min()?;
        Some(start..patterns.map(Pattern::end).max()?)
    }
}
