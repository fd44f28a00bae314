//! The results on one layout, as a Markdown table.

use std::time::Duration;

use super::Run;
use super::row::Row;

/// The times and the verdict are those of the first run. The others add their ratios.
pub fn markdown(runs: &[Run]) -> String {
    let Run { mpi, ranks, nodes, rows } = &runs[0];
    let names: Vec<_> = runs.iter().map(|run| run.mpi.as_str()).collect();
    let mut lines = vec![
        format!("{ranks} ranks on {nodes} node(s). Times are with {mpi}; the last columns are"),
        "speed-ups over the peer: median (lowest-highest).\n".to_owned(),
        format!("| Case | Ours | Peer | Limit | Of limit | Target | {} |", names.join(" | ")),
        format!("|---|{}", "--:|".repeat(5 + runs.len())),
    ];
    for members in rows.chunk_by(|a, b| family(a) == family(b)) {
        lines.extend(members.iter().map(|row| line(row, runs)));
        if members.len() > 2 {
            let means: Vec<_> = runs.iter().map(|run| mean(members, run)).collect();
            let name = family(&members[0]);
            lines.push(format!("| *{name}, geometric mean* | | | | | | {} |", means.join(" | ")));
        }
    }
    lines.join("\n") + "\n"
}

/// By how much our time, the limit's and our memory rise from the first run to the second.
pub fn growth(small: &Run, large: &Run) -> String {
    let mut lines = vec![
        "| Case | Ours | Ours, rise | Limit, rise | Peak memory | Peak memory, rise |".to_owned(),
        format!("|---|{}", "--:|".repeat(5)),
    ];
    for (small, large) in small.rows.iter().zip(&large.rows) {
        let rise = |figure: fn(&Row) -> Option<f64>| match (figure(small), figure(large)) {
            (Some(small), Some(large)) => format!("{:.1}", large / small),
            _ => "-".to_owned(),
        };
        lines.push(format!(
            "| {} | {:.1?} | {} | {} | {} | {} |",
            large.case,
            Duration::from_secs_f64(large.ours),
            rise(|row| Some(row.ours)),
            rise(|row| row.limit),
            large.peak_bytes.map_or("-".to_owned(), |bytes| format!("{} MiB", bytes >> 20)),
            rise(|row| Some(row.peak_bytes? as f64)),
        ));
    }
    lines.join("\n") + "\n"
}

pub fn family(row: &Row) -> &str {
    row.case.rsplit_once('/').map_or(&row.case, |(family, _)| family)
}

fn line(row: &Row, runs: &[Run]) -> String {
    let time = |seconds: Option<f64>| {
        seconds.map_or("-".to_owned(), |s| format!("{:.1?}", Duration::from_secs_f64(s)))
    };
    let ratio = |run: &Run| match run.speed_up(&row.case) {
        Some([low, median, high]) => format!("{median:.2} ({low:.1}-{high:.1})"),
        None => "-".to_owned(),
    };
    let (reached, unit) = match row.is_target_of_limit {
        true => (Some(row.of_limit), " of limit"),
        false => (row.speed_up.map(|[_, median, _]| median), ""),
    };
    let target = match reached {
        _ if row.target == 0.0 => "-".to_owned(),
        Some(reached) if reached < row.target => format!("{}{unit} **short**", row.target),
        _ => format!("{}{unit}", row.target),
    };
    format!(
        "| {} | {} | {:.2} | {target} | {} |",
        row.case,
        [Some(row.ours), row.peer, row.limit].map(time).join(" | "),
        row.of_limit,
        runs.iter().map(ratio).collect::<Vec<_>>().join(" | ")
    )
}

fn mean(members: &[Row], run: &Run) -> String {
    run.mean_speed_up(members).map_or("-".to_owned(), |mean| format!("*{mean:.2}*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_row_is_marked_and_a_missing_one_has_no_mean() {
        let row = |(size, ratio): (u32, f64)| Row {
            case: format!("crate/family/{size}"),
            ours: 1e-6,
            peer: Some(ratio * 1e-6),
            peer_name: None,
            limit: None,
            speed_up: Some([0.5, ratio, 20.0]),
            of_limit: 0.25,
            target: 2.0,
            is_target_of_limit: false,
            peak_bytes: None,
        };
        let run = |cases: &[(u32, f64)]| {
            let rows = cases.iter().copied().map(row).collect();
            Run { mpi: "MPI".to_owned(), ranks: 2, nodes: 1, rows }
        };
        let table = markdown(&[run(&[(1, 1.0), (2, 4.0), (3, 16.0)]), run(&[(2, 3.0)])]);
        let expected = "\
| crate/family/1 | 1.0µs | 1.0µs | - | 0.25 | 2 **short** | 1.00 (0.5-20.0) | - |
| crate/family/2 | 1.0µs | 4.0µs | - | 0.25 | 2 | 4.00 (0.5-20.0) | 3.00 (0.5-20.0) |
| crate/family/3 | 1.0µs | 16.0µs | - | 0.25 | 2 | 16.00 (0.5-20.0) | - |
| *crate/family, geometric mean* | | | | | | *4.00* | - |
";
        assert!(table.ends_with(expected), "{table}");
    }
}
