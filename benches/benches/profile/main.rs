//! What recording a profile costs each mini-app.
//!
//! A profile cannot be stopped, so each sample is a job of its own, on two threads. The limit is the
//! same job without a profile.

use std::time::Instant;

use hpc_benches::{BoxError, Case, Comm, Side, Suite};
use hpc_comm::Threads;
use mini_apps::{cg, fft, md};

type App = fn(&Comm) -> Result<(), BoxError>;

const APPS: [(&str, App); 3] = [
    ("conjugate gradients, 24^3", |comm| cg::run(comm, &cg::Matrix::Stencil(24), comm).map(drop)),
    ("molecular dynamics, 1,400 atoms", |comm| {
        md::run(comm, &mut md::System::new(8, (comm.rank(), comm.size()), comm), 50)
    }),
    ("FFT, 48^3", |comm| fft::run(comm, &mut fft::Transform::new([48; 3], comm), 20).map(drop)),
];

fn main() -> std::process::ExitCode {
    hpc_benches::run_alone(cases)
}

fn cases(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    suite.aims_at_limit = true;
    for (name, app) in APPS {
        let name = format!("profile/recording/{name}");
        suite.measure(Case::new(&name, &[], [0.97; 2]), |side, timer| {
            timer.add_up(|| {
                let times = Threads::new(2).run(|comm| {
                    (side == Side::Ours).then(|| comm.start_profile()).transpose()?;
                    comm.barrier()?;
                    let start = Instant::now();
                    app(comm).map(|()| start.elapsed())
                })?;
                Ok(times[0].max(times[1]))
            })
        })?;
    }
    Ok(())
}
