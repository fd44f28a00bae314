//! Predicts large jobs with the simulator's cost model, and checks the model against real runs.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use test_launch::{Installation, Launcher, workspace};

use crate::bench::COLOURS;
use crate::cargo;

#[derive(clap::Subcommand)]
pub enum Options {
    /// Draw the mini-apps' predicted weak scaling
    Apps {
        /// The chart [default: target/scaling.svg]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print the predicted times of single calls
    Calls,
    /// Compare predictions with real runs on network namespaces
    Check {
        /// The number of nodes, each with one rank
        #[arg(long, default_value = "2")]
        nodes: NonZeroUsize,
        /// What each node can send, as tc takes it
        #[arg(long, default_value = "1gbit")]
        rate: String,
    },
}

/// An app, its ranks, and the microseconds of a step with our algorithms and with the textbook's.
type Point = (String, u32, [f64; 2]);

pub fn run(options: &Options) -> Result<()> {
    let mpi = Installation::find("openmpi")?;
    let arguments = "build --release --package hpc-benches --features mpi --bin scaling";
    let programs = cargo::build(&mut cargo::command(Some(&mpi), arguments))?;
    let program = &programs.first().context("nothing was built")?.path;
    match options {
        Options::Calls => cargo::succeed(Command::new(program).arg("calls")),
        Options::Apps { out } => {
            let output = Command::new(program).arg("apps").stderr(Stdio::inherit()).output()?;
            ensure!(output.status.success(), "the prediction failed");
            let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
            let points: Vec<Point> = lines.collect::<Result<_, _>>()?;
            for (app, ranks, [ours, textbook]) in &points {
                println!("{app} on {ranks} ranks: {ours:.1} µs, textbook {textbook:.1} µs");
            }
            draw(&points, &out.clone().unwrap_or(workspace().join("target/scaling.svg")))
        }
        Options::Check { nodes, rate } => {
            ensure!(nodes.get() > 1, "the check needs two nodes or more");
            let launcher = Launcher::new(mpi, nodes.get())?;
            let job = launcher.job(nodes.get(), program).env("HPC_TEST_LINK_RATE", rate);
            let outcome = job.time_limit(Some(Duration::from_secs(600))).run();
            ensure!(outcome.succeeded, "{outcome}");
            print!("{}", outcome.stdout);
            Ok(())
        }
    }
}

fn draw(points: &[Point], path: &Path) -> Result<()> {
    let area = SVGBackend::new(path, (1000, 360)).into_drawing_area();
    area.fill(&WHITE)?;
    let title = "Predicted communication in one step, with 64 ranks a node and equal work for each";
    let apps = Vec::from_iter(points.chunk_by(|a, b| a.0 == b.0));
    let panels = area.titled(title, ("sans-serif", 20))?.split_evenly((1, apps.len()));
    for (app, panel) in apps.iter().zip(&panels) {
        let slowest = app.iter().flat_map(|point| point.2).fold(0.0, f64::max);
        let mut chart = ChartBuilder::on(panel)
            .caption(&app[0].0, ("sans-serif", 17))
            .margin(14)
            .x_label_area_size(38)
            .y_label_area_size(52)
            .build_cartesian_2d(
                app[0].1.ilog2()..app[app.len() - 1].1.ilog2(),
                0.0..1.3 * slowest,
            )?;
        chart
            .configure_mesh()
            .x_desc("ranks")
            .y_desc("µs")
            .x_label_formatter(&|power| (1_u32 << power).to_string())
            .y_label_formatter(&|micros| format!("{micros:.0}"))
            .label_style(("sans-serif", 14))
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.08))
            .draw()?;
        for (side, name) in ["this library", "textbook algorithms"].into_iter().enumerate() {
            let line = app.iter().map(|point| (point.1.ilog2(), point.2[side]));
            let style = COLOURS[side].filled().stroke_width(2);
            chart
                .draw_series(LineSeries::new(line, style).point_size(3))?
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).draw()?;
    }
    area.present()?;
    println!("Wrote {}", path.display());
    Ok(())
}
