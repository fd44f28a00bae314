//! One line for each case, with a dot for each MPI's speed-up and a tick for the target.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::Run;

/// Told apart by people with any common colour blindness.
pub const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];
const LINE_HEIGHT: usize = 16;
/// Empty lines above the cases, for the legend.
const HEADROOM: usize = 5;

pub fn draw(runs: &[Run], path: &Path) -> Result<()> {
    let Run { ranks, nodes, rows, .. } = &runs[0];
    let medians = runs.iter().flat_map(|run| &run.rows).filter_map(|row| Some(row.speed_up?[1]));
    let shown = medians.chain(rows.iter().map(|row| row.target)).filter(|&ratio| ratio > 0.0);
    let (low, high) = shown.fold((0.5, 4.0), |(low, high), x| (x.min(low), x.max(high)));
    let (left, right, lines) = (low / 1.3, high * 1.3, rows.len() + HEADROOM);

    let area = SVGBackend::new(path, (1000, (lines * LINE_HEIGHT + 90) as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let title = format!("Speed-up over hand-written MPI, {ranks} ranks on {nodes} node(s)");
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 22))
        .margin(10)
        .x_label_area_size(30)
        .y_label_area_size(380)
        .build_cartesian_2d((left..right).log_scale().base(2.0), -1..lines as i32 - 1)?;
    let case = |line: &i32| rows.iter().rev().nth(usize::try_from(*line).ok()?);
    chart
        .configure_mesh()
        .y_labels(lines + 1)
        .y_label_formatter(&|line| case(line).map_or(String::new(), |row| row.case.clone()))
        .x_label_formatter(&|ratio| format!("{ratio}×"))
        .label_style(("sans-serif", 14))
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.08))
        .draw()?;
    chart.draw_series([PathElement::new([(1.0, -1), (1.0, rows.len() as i32)], BLACK)])?;

    let placed = || rows.iter().rev().zip(0..);
    let aimed = placed().filter(|(row, _)| row.target > 0.0 && !row.is_target_of_limit);
    let tick = |at| EmptyElement::at(at) + Rectangle::new([(-1, -6), (1, 6)], BLACK.filled());
    chart
        .draw_series(aimed.map(|(row, line)| tick((row.target, line))))?
        .label("target")
        .legend(|(x, y)| Rectangle::new([(x + 9, y - 6), (x + 11, y + 6)], BLACK.filled()));
    for (run, colour) in runs.iter().zip(COLOURS.into_iter().cycle()) {
        let dots = placed().filter_map(|(row, line)| Some((run.speed_up(&row.case)?[1], line)));
        chart
            .draw_series(dots.map(|at| Circle::new(at, 4, colour.mix(0.85).filled())))?
            .label(&run.mpi)
            .legend(move |(x, y)| Circle::new((x + 10, y), 4, colour.filled()));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperRight).draw()?;
    Ok(area.present()?)
}
