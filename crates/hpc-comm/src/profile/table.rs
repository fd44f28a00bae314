//! A profile as a table of text.

use std::fmt;

use super::figures::{Profile, RegionTimes};
use super::wording::{printable, time, title};
use crate::record::scopes::RegionKind;

const MOST_LINES: usize = 60;
const WIDEST_NAME: usize = 48;

pub(super) const HEADINGS: [&str; 8] =
    ["count", "least", "mean", "greatest", "slowest rank", "waiting", "copying", "files"];

/// What stands under the [`HEADINGS`]. The last three are parts of the mean.
pub(super) fn cells(region: &RegionTimes) -> [String; 8] {
    let RegionTimes { seconds, waiting, files, .. } = region;
    let part = |seconds: f64| if seconds > 0.0 { time(seconds) } else { String::new() };
    let copying = seconds.mean - waiting.mean - files.mean;
    [
        region.calls.to_string(),
        time(seconds.min),
        time(seconds.mean),
        time(seconds.max),
        region.slowest_rank.to_string(),
        part(waiting.mean),
        part(if region.kind == RegionKind::Call { copying } else { 0.0 }),
        part(files.mean),
    ]
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |&index: &usize| {
            let (region, indent) = (&self.regions[index], "  ".repeat(self.chain(index).len()));
            (indent + &printable(&region.name), cells(region))
        };
        let (shown, heading) =
            (self.longest(MOST_LINES), (String::new(), HEADINGS.map(str::to_owned)));
        let lines = Vec::from_iter([heading].into_iter().chain(shown.iter().map(line)));
        let name_width = lines.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let width =
            |column: usize| lines.iter().map(|(_, cells)| cells[column].len()).max().unwrap_or(0);
        writeln!(f, "{}", title(self))?;
        for (name, cells) in &lines {
            let mut text = format!("{name:0$}", name_width.min(WIDEST_NAME));
            for (column, cell) in cells.iter().enumerate() {
                text += &format!("  {cell:>0$}", width(column));
            }
            writeln!(f, "{}", text.trim_end())?;
        }
        if shown.len() < self.regions.len() {
            writeln!(f, "({} shorter ones are left out)", self.regions.len() - shown.len())?;
        }
        f.write_str(&self.findings.join("\n"))
    }
}
