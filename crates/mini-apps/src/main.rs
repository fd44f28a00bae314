//! Runs one of the mini-apps, and says how it went.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand, value_parser};
use hpc_collectives::{Collectives, Max};
use hpc_comm::{BoxError, Comm, CostModel, Sim};
use mini_apps::{cg, fft, md};

/// Three small parallel programs. They run under mpirun, or on HPC_RANKS threads, and HPC_PROFILE=on
/// says where their time went
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    app: App,
    /// Predict the profile on so many nodes of a cluster, in the simulator
    #[arg(long, global = true, value_name = "NODES")]
    predict: Option<u16>,
    /// The ranks on each of those nodes
    #[arg(long, global = true, default_value = "64", requires = "predict")]
    ranks_per_node: u16,
}

#[derive(Subcommand)]
enum App {
    /// Conjugate gradients, for a solution of all ones
    Cg {
        /// A Matrix Market file [default: a 27-point problem]
        file: Option<PathBuf>,
        /// The points along each side of the 27-point problem
        #[arg(long, default_value = "32", conflicts_with = "file", value_parser = value_parser!(u16).range(1..=256))]
        edge: u16,
    },
    /// Lennard-Jones molecular dynamics of a flying droplet
    Md {
        /// The cells along each side of the box
        #[arg(long, default_value = "10", value_parser = value_parser!(u16).range(md::CELLS))]
        cells: u16,
        /// How many times ten steps to make
        #[arg(long, default_value = "50", value_parser = value_parser!(u16).range(1..))]
        epochs: u16,
        /// Write the atoms to this file at the end, as a GADGET snapshot
        #[arg(long, value_name = "FILE")]
        snapshot: Option<PathBuf>,
        /// Go on from such a snapshot, on any number of ranks
        #[arg(long, value_name = "FILE", conflicts_with = "cells")]
        restart: Option<PathBuf>,
    },
    /// A 3-D FFT on pencils
    Fft {
        /// The lengths along x, y and z
        #[arg(num_args = 3, default_values = ["64"; 3], value_parser = value_parser!(u16).range(1..))]
        shape: Vec<u16>,
    },
}

fn main() -> ExitCode {
    let Arguments { app, predict, ranks_per_node } = Arguments::parse();
    let program = |comm: &Comm| {
        if predict.is_some() {
            comm.start_profile()?;
        }
        let report = run(comm, &app)?;
        if comm.rank() == 0 {
            println!("{report}");
        }
        if predict.is_some() {
            comm.profile()?.inspect(|profile| println!("{profile}"));
        }
        Ok(())
    };
    let Some(nodes) = predict else { return hpc_comm::run(program) };
    let per_node = usize::from(ranks_per_node);
    let job = Sim::new(usize::from(nodes) * per_node).ranks_per_node(per_node);
    match job.predict(&CostModel::new(), program) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(comm: &Comm, app: &App) -> Result<String, BoxError> {
    Ok(match app {
        App::Cg { file, edge } => {
            let matrix = file
                .as_deref()
                .map_or(Ok(cg::Matrix::Stencil((*edge).into())), cg::Matrix::read)?;
            let solver = cg::run(comm, &matrix, comm)?;
            let error = solver.solution.iter().fold(0.0, |most: f64, x| most.max((x - 1.0).abs()));
            let (rows, error) = (matrix.rows(), comm.allreduce_one(error, Max)?);
            format!("{rows} rows, {} iterations, largest error {error:e}", solver.iterations)
        }
        App::Md { cells, epochs, snapshot, restart } => {
            let mut system = match restart {
                Some(path) => md::restore(comm, path, comm)?,
                None => md::System::new((*cells).into(), (comm.rank(), comm.size()), comm),
            };
            md::run(comm, &mut system, (*epochs).into())?;
            snapshot.iter().try_for_each(|path| md::save(comm, &system, path))?;
            let ([first, _], [last, atoms]) =
                (system.history[0], system.history[system.history.len() - 1]);
            format!("{atoms} atoms, energy from {first:.4} to {last:.4}")
        }
        App::Fft { shape } => {
            let mut transform = fft::Transform::new([0, 1, 2].map(|axis| shape[axis].into()), comm);
            format!(
                "largest error {:e}",
                comm.allreduce_one(fft::run(comm, &mut transform, 10)?, Max)?
            )
        }
    })
}
