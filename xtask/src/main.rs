//! The demo, test and benchmark commands of this workspace. It builds without MPI.

mod armci;
mod bench;
mod cargo;
mod demo;
mod mpi_test;
mod outsider;
mod sanitize;
mod scaling;
mod semver;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Solve the lid-driven cavity with all five crates, on MPI if one is installed
    Demo(demo::Options),
    /// Run every check: format, lints, docs, the public API, and the tests on threads, Open MPI and MPICH
    Test(test::Options),
    /// Run the multi-rank tests under a real launcher
    MpiTest(mpi_test::Options),
    /// Run the multi-rank tests under ThreadSanitizer and AddressSanitizer, and for Arm under qemu
    Sanitize(sanitize::Options),
    /// Compare the public API with that of the last release
    Semver,
    /// Run the benchmarks across ranks, each beside its MPI peer
    Bench(bench::Options),
    /// Predict large jobs in the simulator, or check its cost model against real runs
    #[command(subcommand)]
    Scaling(scaling::Options),
    /// Use each crate from an empty project, through git and as a package
    Outsider(outsider::Options),
    /// Install hpc-armci as a C library, for Global Arrays and NWChem
    Armci(armci::Options),
}

fn main() -> std::process::ExitCode {
    let result = match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Outsider(options) => outsider::run(&options),
        Task::Test(options) => test::run(&options),
        Task::MpiTest(options) => mpi_test::run(&options),
        Task::Sanitize(options) => sanitize::run(&options),
        Task::Scaling(options) => scaling::run(&options),
        Task::Semver => test_launch::Installation::find("openmpi")
            .and_then(|mpi| semver::run(&mpi))
            .map(|skipped| skipped.iter().for_each(|why| println!("{why}"))),
        Task::Bench(options) => bench::run(&options),
        Task::Armci(options) => armci::run(&options),
    };
    result.map_err(|error| eprintln!("error: {error:#}")).map_or(1, |()| 0).into()
}
