//! A panel for each layout, a line for each family of cases, and a dot for each MPI's mean speed-up.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::Run;
use super::row::Row;
use super::table::family;

/// Told apart by people with any common colour blindness.
pub const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];
const LINE_HEIGHT: usize = 16;
const LABEL_WIDTH: u32 = 250;
const PANEL_WIDTH: u32 = 380;
/// Empty lines above the families, for the legend.
const HEADROOM: usize = 4;
/// A ratio outside these is drawn at the edge.
const RATIOS: [f64; 2] = [0.5, 16.0];

/// Each of the `layouts` has a run for each MPI.
pub fn draw(layouts: &[&[Run]], path: &Path) -> Result<()> {
    let is_shown = |row: &&Row| row.speed_up.is_some() && row.target > 0.0;
    let rows = layouts.iter().flat_map(|runs| &runs[0].rows).filter(is_shown);
    let mut families = Vec::new();
    for family in rows.map(family) {
        if !families.contains(&family) {
            families.push(family);
        }
    }
    // The families that only a later layout has join their crate's.
    families.sort_by_key(|family| family.split('/').next());
    families.reverse();

    let lines = families.len() + HEADROOM;
    let size =
        (LABEL_WIDTH + PANEL_WIDTH * layouts.len() as u32, (lines * LINE_HEIGHT + 90) as u32);
    let area = SVGBackend::new(path, size).into_drawing_area();
    area.fill(&WHITE)?;
    let cuts = Vec::from_iter((1..layouts.len() as u32).map(|at| LABEL_WIDTH + PANEL_WIDTH * at));
    let panels = area.split_by_breakpoints(cuts, [0_u32; 0]);
    for (index, (panel, runs)) in panels.iter().zip(layouts).enumerate() {
        let (Run { ranks, nodes, rows, .. }, [low, high]) = (&runs[0], RATIOS);
        let mut chart = ChartBuilder::on(panel)
            .caption(format!("{ranks} ranks on {nodes} node(s)"), ("sans-serif", 20))
            .margin(10)
            .x_label_area_size(40)
            .y_label_area_size(if index == 0 { LABEL_WIDTH } else { 0 })
            .build_cartesian_2d(
                (low / 1.1..high * 1.1).log_scale().base(2.0),
                -1..lines as i32 - 1,
            )?;
        let name = |line: &i32| families.get(usize::try_from(*line).ok()?);
        chart
            .configure_mesh()
            .y_labels(lines + 1)
            .y_label_formatter(&|line| name(line).map_or(String::new(), ToString::to_string))
            .x_label_formatter(&|ratio| format!("{ratio}×"))
            .x_desc("Speed-up over plain MPI")
            .label_style(("sans-serif", 14))
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.08))
            .draw()?;
        chart.draw_series([PathElement::new([(1.0, -1), (1.0, families.len() as i32)], BLACK)])?;
        for (run, colour) in runs.iter().zip(COLOURS.into_iter().cycle()) {
            let dots = families.iter().zip(0..).filter_map(|(&name, line)| {
                let mean = run.mean_speed_up(rows.iter().filter(|row| family(row) == name))?;
                Some(Circle::new((mean.clamp(low, high), line), 4, colour.mix(0.85).filled()))
            });
            chart
                .draw_series(dots)?
                .label(&run.mpi)
                .legend(move |(x, y)| Circle::new((x + 10, y), 4, colour.filled()));
        }
        chart.configure_series_labels().position(SeriesLabelPosition::UpperRight).draw()?;
    }
    Ok(area.present()?)
}
