//! The mini-apps' predicted communication in a step, with the same work for each rank at every size.

use hpc_benches::Clock;
use hpc_comm::{BoxError, Comm, CostModel, Sim};
use mini_apps::{cg, fft, md};

const RANKS_PER_NODE: usize = 64;

type App = fn(&Comm, &Clock<'_>) -> Result<(), BoxError>;

/// The edge of a cube with so many points for each rank.
fn edge(comm: &Comm, points: f64) -> usize {
    (points * comm.size() as f64).cbrt().round() as usize
}

const APPS: [(&str, App); 3] = [
    ("Conjugate gradients", |comm, clock| {
        cg::run(comm, &cg::Matrix::Stencil(edge(comm, 216.0)), clock).map(drop)
    }),
    ("Molecular dynamics", |comm, clock| {
        md::run(comm, &mut md::System::new(edge(comm, 27.0), (comm.rank(), comm.size()), clock), 7)
    }),
    ("3-D FFT", |comm, clock| {
        fft::run(comm, &mut fft::Transform::new([edge(comm, 4096.0); 3], clock), 4).map(drop)
    }),
];

/// A line of JSON for each app and size: its name, the ranks, and microseconds with our algorithms and
/// with the textbook's.
pub fn print(filter: &str) {
    for (name, app) in APPS.into_iter().filter(|(name, _)| name.contains(filter)) {
        for ranks in [1, 2, 4, 8, 16].map(|nodes| nodes * RANKS_PER_NODE) {
            let micros = [true, false].map(|knows_nodes| {
                let job = Sim::new(ranks).ranks_per_node(RANKS_PER_NODE).shared_memory(knows_nodes);
                let prediction = job.step_budget(u64::MAX).predict(&CostModel::new(), |comm| {
                    let clock = Clock::of(comm);
                    app(comm, &clock).map(|()| clock.per_step())
                });
                let slowest = prediction.expect("the app runs").results.into_iter().max();
                1e6 * slowest.unwrap_or_default().as_secs_f64()
            });
            println!("{}", serde_json::json!([name, ranks, micros]));
        }
    }
}
