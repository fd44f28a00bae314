//! A profile as one web page. It has no script, and its policy forbids the browser to fetch anything.

use std::io::{self, Write};

use bytesize::ByteSize;

use super::figures::{PairTraffic, Profile, RankTimes};
use super::table::{HEADINGS, cells};
use super::wording::{counted, path, printable, time, title};
use crate::record::scopes::RegionKind;

const MOST_ROWS: usize = 200;
const MOST_LABELS: usize = 8;
/// The side of the traffic matrix, and the room for its labels, in pixels.
const SIDE: f64 = 640.0;
const MARGIN: f64 = 64.0;
/// The colours of the traffic matrix span this many powers of ten.
const DECADES: f64 = 4.0;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// From pale at 0 to dark at 1.
fn shade(share: f64) -> String {
    format!("hsl(214,70%,{:.0}%)", 94.0 - 70.0 * share.clamp(0.0, 1.0))
}

struct Page<'a> {
    profile: &'a Profile,
    /// The ranks node by node, and each rank's place among those.
    order: Vec<usize>,
    places: Vec<usize>,
    blocks: usize,
}

pub(super) fn write(file: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut order = Vec::from_iter(0..profile.nodes.len());
    order.sort_by_key(|&rank| profile.nodes[rank]);
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &rank)| places[rank] = place);
    let page =
        Page { profile, blocks: order.len().div_ceil(profile.ranks_per_block), order, places };

    let (title, style) = (title(profile), include_str!("page.css"));
    write!(
        file,
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n<ul>\n"
    )?;
    profile
        .findings
        .iter()
        .try_for_each(|sentence| writeln!(file, "<li>{}</li>", escape(sentence)))?;
    writeln!(file, "</ul>")?;
    let shown = profile.longest(MOST_ROWS);
    page.table(file, &shown)?;
    page.time_by_rank(file, &shown)?;
    page.traffic(file)?;
    writeln!(file, "</html>")
}

impl Page<'_> {
    fn row_heading(&self, index: usize) -> String {
        let region = &self.profile.regions[index];
        format!(
            r#"<th class="{}" style="padding-left:{}px" title="{}">{}</th>"#,
            if region.kind == RegionKind::Call { "call" } else { "region" },
            14 * self.profile.chain(index).len(),
            escape(&path(self.profile, index)),
            escape(&printable(&region.name))
        )
    }

    fn table(&self, file: &mut dyn Write, shown: &[usize]) -> io::Result<()> {
        write!(
            file,
            "<h2>Regions and calls</h2>\n<p>Each rank's total time, with all that is inside. Waiting, \
             copying and files are parts of the mean. The library's calls are in italics."
        )?;
        if shown.len() < self.profile.regions.len() {
            write!(
                file,
                " {} shorter ones are left out.",
                self.profile.regions.len() - shown.len()
            )?;
        }
        let headings = HEADINGS.join("<th>");
        writeln!(file, "</p>\n<table id=\"regions\"><thead><tr><th><th>{headings}<tbody>")?;
        for &index in shown {
            let cells = cells(&self.profile.regions[index]).join("<td>");
            writeln!(file, "<tr>{}<td>{cells}", self.row_heading(index))?;
        }
        writeln!(file, "</table>")
    }

    /// The blocks that get a label, each with its first rank.
    fn labels(&self) -> impl Iterator<Item = (usize, usize)> {
        let blocks = (0..self.blocks).step_by(self.blocks.div_ceil(MOST_LABELS));
        blocks.map(|block| (block, self.order[block * self.profile.ranks_per_block]))
    }

    fn time_by_rank(&self, file: &mut dyn Write, shown: &[usize]) -> io::Result<()> {
        write!(
            file,
            "<h2>Time by rank</h2>\n<p>Each row is darkest at its own greatest time, which stands on the right."
        )?;
        if self.profile.ranks_per_block > 1 {
            write!(
                file,
                " A column shows the greatest of {} ranks.",
                self.profile.ranks_per_block
            )?;
        }
        write!(
            file,
            " Point at a cell for its rank and time.</p>\n<table id=\"ranks\"><thead><tr><th>rank<td><svg>"
        )?;
        for (block, rank) in self.labels() {
            write!(
                file,
                r#"<text x="{:.2}%" y="13">{rank}</text>"#,
                100.0 * block as f64 / self.blocks as f64
            )?;
        }
        writeln!(file, "</svg><td><tbody>")?;
        let whole = &self.profile.regions[0].ranks;
        let mut caused = vec![0.0; self.order.len()];
        self.profile.lateness.iter().for_each(|late| caused[late.rank] += late.seconds);
        self.strip(file, "<th>kept the others waiting</th>", caused.into_iter().enumerate())?;
        self.strip(file, "<th>waited</th>", whole.iter().map(|own| (own.rank, own.waiting)))?;
        for &index in &shown[1..] {
            let times = self.profile.regions[index].ranks.iter();
            self.strip(
                file,
                &self.row_heading(index),
                times.map(|&RankTimes { rank, seconds, .. }| (rank, seconds)),
            )?;
        }
        writeln!(file, "</table>")
    }

    /// One row of the time by rank.
    fn strip(
        &self,
        file: &mut dyn Write,
        heading: &str,
        times: impl Iterator<Item = (usize, f64)>,
    ) -> io::Result<()> {
        let mut slowest = vec![(0, 0.0); self.blocks];
        for (rank, seconds) in times {
            let block = &mut slowest[self.places[rank] / self.profile.ranks_per_block];
            *block = if seconds > block.1 { (rank, seconds) } else { *block };
        }
        let most = slowest.iter().fold(0.0, |most, &(_, seconds)| seconds.max(most));
        write!(
            file,
            r#"<tr>{heading}<td><svg viewBox="0 0 {} 1" preserveAspectRatio="none">"#,
            self.blocks
        )?;
        for (block, &(rank, seconds)) in
            slowest.iter().enumerate().filter(|(_, block)| block.1 > 0.0)
        {
            let (fill, time) = (shade(seconds / most), time(seconds));
            write!(
                file,
                r#"<rect x="{block}" width="1" height="1" fill="{fill}"><title>rank {rank}: {time}</title></rect>"#
            )?;
        }
        writeln!(file, "</svg><td>{}", time(most))
    }

    fn name_block(&self, block: usize) -> String {
        let ranks = self.order.chunks(self.profile.ranks_per_block).nth(block).unwrap_or_default();
        match *ranks {
            [rank] => format!("rank {rank} (node {})", self.profile.nodes[rank]),
            _ => format!(
                "{} ranks from {} on (node {})",
                ranks.len(),
                ranks[0],
                self.profile.nodes[ranks[0]]
            ),
        }
    }

    fn traffic(&self, file: &mut dyn Write) -> io::Result<()> {
        let (profile, cell) = (self.profile, SIDE / self.blocks as f64);
        let most = profile.block_traffic.iter().map(|pair| pair.bytes).max().unwrap_or(0).max(1);
        write!(
            file,
            "<h2>Traffic</h2>\n<p>The bytes from the rank of a row to the rank of a column. The ranks \
             stand node by node, and an orange square marks each node."
        )?;
        if profile.ranks_per_block > 1 {
            write!(file, " A cell adds up {0} by {0} ranks.", profile.ranks_per_block)?;
        }
        let (width, height) = (SIDE + MARGIN + 130.0, SIDE + 26.0);
        writeln!(
            file,
            r##"</p><svg id="traffic" width="{width}" viewBox="-{MARGIN} -22 {width} {height}">
<rect width="{SIDE}" height="{SIDE}" fill="#f9fafb" stroke="#d5dae1"/>"##
        )?;
        for (block, rank) in self.labels() {
            let at = block as f64 * cell;
            write!(file, r#"<text x="{at:.1}" y="-6">{rank}</text>"#)?;
            write!(file, r#"<text x="-6" y="{:.1}" text-anchor="end">{rank}</text>"#, at + 11.0)?;
        }
        let share = |bytes: f64| 1.0 + (bytes / most as f64).log10() / DECADES;
        for &PairTraffic { from, to, messages, bytes } in &profile.block_traffic {
            writeln!(
                file,
                r#"<rect class="pair" x="{:.2}" y="{:.2}" width="{cell:.2}" height="{cell:.2}" fill="{}"><title>{} to {}: {} in {}</title></rect>"#,
                to as f64 * cell,
                from as f64 * cell,
                shade(share(bytes as f64)),
                self.name_block(from),
                self.name_block(to),
                ByteSize(bytes),
                counted(messages, "message")
            )?;
        }
        let (mut at, scale) = (0.0, cell / profile.ranks_per_block as f64);
        for node in self.order.chunk_by(|&a, &b| profile.nodes[a] == profile.nodes[b]) {
            let side = node.len() as f64 * scale;
            write!(
                file,
                r#"<rect class="node" x="{at:.2}" y="{at:.2}" width="{side:.2}" height="{side:.2}"/>"#
            )?;
            at += side;
        }
        for decade in (0..=DECADES as u32).filter(|&decade| most >= 10_u64.pow(decade)) {
            let (bytes, x, y) = (most / 10_u64.pow(decade), SIDE + 16.0, 22 * decade);
            write!(
                file,
                r#"<rect x="{x}" y="{y}" width="16" height="16" fill="{}"/>"#,
                shade(share(bytes as f64))
            )?;
            write!(file, r#"<text x="{}" y="{}">{}</text>"#, x + 22.0, y + 13, ByteSize(bytes))?;
        }
        writeln!(file, "</svg>")
    }
}
