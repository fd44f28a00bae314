//! A lid-driven cavity with tracer particles, on all five crates.
//!
//! Run it with `cargo xtask demo`. Its results have the same bits on any number of ranks.

mod checkpoint;
mod lattice;
mod options;
mod output;
mod picture;
mod tracers;

use std::process::ExitCode;

use clap::Parser;
use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::lattice::Lattice;
use crate::options::Options;
use crate::tracers::Tracers;

const STEPS_BETWEEN_CHECKS: u64 = 200;
/// The region of the time loop.
const STEPS: &str = "steps";

/// Solves the lid-driven cavity by the lattice Boltzmann method
#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    let options = CommandLine::parse().options;
    hpc_comm::run(|comm| simulate(comm, &options))
}

fn simulate(comm: &Comm, options: &Options) -> Result<(), BoxError> {
    let (mut lattice, mut tracers) = match &options.restart {
        Some(from) => checkpoint::restore(comm, from, options)?,
        None => {
            let lattice =
                Lattice::at_rest(comm, options.size.unwrap_or(128), options.re.unwrap_or(100.0))?;
            let tracers = Tracers::on_a_line(comm, &lattice)?;
            (lattice, tracers)
        }
    };
    output::prepare(comm, &options.out)?;
    report_gpus(comm)?;

    comm.start_profile()?;
    let (first, steps) = (lattice.step, comm.region(STEPS));
    let bar = progress_bar(comm, options)?.with_position(first);
    while lattice.step < options.steps {
        lattice.advance()?;
        if lattice.step.is_multiple_of(tracers::STEPS_PER_MOVE) {
            tracers.drift(&lattice)?;
        }
        if lattice.step.is_multiple_of(STEPS_BETWEEN_CHECKS) || lattice.step == options.steps {
            lattice.check_stability()?;
            bar.set_position(lattice.step);
        }
    }
    bar.finish_and_clear();
    drop(steps);
    let profile = comm.profile()?;

    let _output = comm.region("output");
    let mass = comm.sum_exact(&lattice.own_populations())?;
    let histogram = tracers.histogram(comm, lattice.size)?;
    let velocity = lattice.velocity()?;
    checkpoint::save(comm, &options.out, &lattice, tracers, &velocity)?;
    output::write_array(&options.out.join("velocity.npy"), &velocity)?;
    picture::save(&options.out.join("flow.png"), velocity, &histogram)?;

    if let Some(profile) = profile {
        let steps = profile.regions.iter().find(|region| region.name == STEPS);
        let (seconds, waiting) =
            steps.map_or((0.0, 0.0), |all| (all.seconds.max, all.waiting.mean));
        let Lattice { size, reynolds, step, .. } = lattice;
        let cells = (size * size) as f64;
        let speed = cells * (step - first) as f64 / seconds / 1e6;
        let occupied = histogram.iter().filter(|&&count| count > 0).count();
        println!("Cavity   {size} x {size} cells at Re {reynolds}, on {} rank(s)", comm.size());
        println!("Steps    {first} to {step} in {seconds:.1} s: {speed:.0} million cells a second");
        println!(
            "Waiting  {:.0} % of that time; HPC_PROFILE=on says for whom",
            100.0 * waiting / seconds
        );
        println!("Mass     {mass}, off by {:.1e} of the first", mass / cells - 1.0);
        println!("Tracers  {} in {occupied} cells", histogram.iter().sum::<u32>());
        println!(
            "Wrote    {}, velocity.npy and flow.png to {}",
            checkpoint::FILE,
            options.out.display()
        );
    }
    Ok(())
}

fn report_gpus(comm: &Comm) -> Result<(), BoxError> {
    let gpu = match hpc_gpu_env::find_private_gpu(comm) {
        Ok(gpu) => gpu.map_or("no GPU".to_owned(), |gpu| gpu.to_string()),
        // All ranks get this error, and the solver needs no driver.
        Err(error) => format!("no GPU ({error})"),
    };
    if let Some(gpus) = comm.gather_values(&gpu, 0)? {
        gpus.iter().enumerate().for_each(|(rank, gpu)| println!("Rank {rank}: {gpu}"));
        println!("The solver runs on the CPU.");
    }
    Ok(())
}

fn progress_bar(comm: &Comm, options: &Options) -> Result<ProgressBar, BoxError> {
    let target = match (comm.rank(), options.progress) {
        (0, true) => ProgressDrawTarget::term_like_with_hz(Box::new(console::Term::stderr()), 10),
        (0, false) => ProgressDrawTarget::stderr(),
        _ => ProgressDrawTarget::hidden(),
    };
    let style = ProgressStyle::with_template("{bar:40} step {pos} of {len}, {eta} left")?;
    Ok(ProgressBar::with_draw_target(Some(options.steps), target).with_style(style))
}
