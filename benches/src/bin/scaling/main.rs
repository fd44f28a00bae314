//! What the simulator's cost model predicts for large jobs, and how far it is from real runs.
//!
//! `cargo xtask scaling` runs this, and `docs/scaling.md` has the results.

mod apps;
mod calls;
mod check;
mod memory;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["apps"] => apps::print(""),
        ["apps", filter] => apps::print(filter),
        ["calls"] => calls::print(""),
        ["calls", filter] => calls::print(filter),
        ["memory", program, ranks, layout] => {
            memory::print(program, ranks.parse().expect("a number"), layout).expect("the job works")
        }
        _ => return hpc_comm::run(check::print),
    }
    ExitCode::SUCCESS
}
