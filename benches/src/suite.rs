//! Runs one case: the sides in alternation, under criterion's lead.

use std::io::Write;
use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use hpc_comm::{BoxError, Comm};

use crate::Timer;
use crate::row::{OUTPUT_VARIABLE, Row, SCALE_VARIABLE};

const SAMPLES: usize = 15;
/// A peer whose one iteration takes more seconds than this is timed in every third sample only.
const SLOW_PEER: f64 = 0.08;

/// Whose turn it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// Our crate.
    Ours,
    /// The hand-written MPI at this index of [`Case::peers`].
    Peer(usize),
    /// The same job by hand, with no checks.
    Limit,
}

/// What is measured.
#[derive(Debug, Clone, Copy)]
pub struct Case<'a> {
    /// Such as `collectives/dense sum/1024 f64`: the crate, the family, the size.
    pub name: &'a str,
    /// The peers' names. The fastest one counts.
    pub peers: &'a [&'a str],
    /// The speed-up aimed for on one node.
    pub target: f64,
    /// The speed-up aimed for on two nodes.
    pub target_on_two_nodes: f64,
}

impl<'a> Case<'a> {
    /// `targets` are those for one node and for two.
    pub fn new(
        name: &'a str,
        peers: &'a [&'a str],
        [target, target_on_two_nodes]: [f64; 2],
    ) -> Self {
        Self { name, peers, target, target_on_two_nodes }
    }
}

/// The cases of one benchmark target, on one rank.
pub struct Suite<'a> {
    comm: &'a Comm,
    filter: Option<String>,
    scale: Option<usize>,
    /// Whether the targets on one node are shares of the limit's speed.
    pub aims_at_limit: bool,
}

type Body<'a> = dyn FnMut(Side, &mut Timer<'_>) -> Result<(), BoxError> + 'a;

impl<'a> Suite<'a> {
    pub(crate) fn new(comm: &'a Comm, filter: Option<String>) -> Result<Self, BoxError> {
        let scale = std::env::var(SCALE_VARIABLE).ok().map(|text| text.parse()).transpose()?;
        Ok(Self { comm, filter, scale, aims_at_limit: false })
    }

    /// Whether peers are timed: not without MPI, nor when growth is measured.
    pub fn has_peers(&self) -> bool {
        cfg!(feature = "mpi") && self.scale.is_none()
    }

    /// What to multiply the size of each case by: 1, except when growth is measured.
    pub fn scale(&self) -> usize {
        self.scale.unwrap_or(1)
    }

    /// All ranks, in the order of `MPI_COMM_WORLD`.
    pub fn comm(&self) -> &'a Comm {
        self.comm
    }

    /// Whether the filter lets the case through. Ask before a costly set-up.
    pub fn wants(&self, name: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.split('|').any(|part| name.contains(part)))
    }

    /// Calls `body` for each side of each sample. It checks its result outside the timed steps.
    pub fn measure(
        &mut self,
        case: Case<'_>,
        mut body: impl FnMut(Side, &mut Timer<'_>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        if !self.wants(case.name) {
            return Ok(());
        }
        if self.comm.rank() != 0 {
            return self.follow(&mut body);
        }
        let peers = if self.has_peers() { case.peers.len() } else { 0 };
        // This resets the peak to the memory held now.
        let knows_peak = std::fs::write("/proc/self/clear_refs", "5").is_ok();
        let mut times = vec![Vec::new(); 2 + peers];
        let mut criterion = Criterion::default()
            .sample_size(SAMPLES)
            .nresamples(2000)
            .warm_up_time(Duration::from_millis(30))
            .measurement_time(Duration::from_millis(150));
        let mut group = criterion.benchmark_group(case.name);
        group.sampling_mode(SamplingMode::Flat).bench_function("ours", |bencher| {
            bencher.iter_custom(|iterations| {
                self.sample(iterations, &mut times, &mut body)
                    .unwrap_or_else(|error| self.comm.abort(error))
            });
        });
        group.finish();
        self.order([0, 0])?;
        let nodes = self.comm.node_count();
        report(&case, (nodes, self.aims_at_limit), &times, knows_peak.then(peak_bytes).flatten())
    }

    /// Times every side once, in rotating order. `times` holds each side's seconds for one iteration,
    /// or `None` where it was left out.
    fn sample(
        &self,
        iterations: u64,
        times: &mut [Vec<Option<f64>>],
        body: &mut Body<'_>,
    ) -> Result<Duration, BoxError> {
        let round = times[0].len();
        let latest = |times: &[Option<f64>]| times.iter().rev().find_map(|&time| time);
        for turn in 0..times.len() {
            let index = (turn + round) % times.len();
            if index >= 2 && !round.is_multiple_of(3) && latest(&times[index]) > Some(SLOW_PEER) {
                times[index].push(None);
                continue;
            }
            // A slower side makes fewer iterations, so that all take about as long.
            let share = latest(&times[0])
                .zip(latest(&times[index]))
                .map_or(1.0, |(ours, theirs)| ours / theirs);
            let count = (iterations as f64 * share.min(1.0)).ceil().max(1.0) as u64;
            self.order([index as u64, count])?;
            let mut slowest = self.time(index as u64, count, body)?;
            for rank in 1..self.comm.size() {
                slowest = slowest.max(self.comm.recv::<f64>(rank)?[0]);
            }
            times[index].push(Some(slowest / count as f64));
        }
        Ok(Duration::from_secs_f64(
            times[0][round].expect("ours is always timed") * iterations as f64,
        ))
    }

    /// Tells the other ranks the side and the number of iterations. None ends the case.
    fn order(&self, order: [u64; 2]) -> Result<(), BoxError> {
        Ok((1..self.comm.size()).try_for_each(|rank| self.comm.send(rank, &order))?)
    }

    fn follow(&self, body: &mut Body<'_>) -> Result<(), BoxError> {
        while let [index, iterations @ (1..)] = self.comm.recv::<u64>(0)?[..] {
            self.comm.send(0, &[self.time(index, iterations, body)?])?;
        }
        Ok(())
    }

    fn time(&self, index: u64, iterations: u64, body: &mut Body<'_>) -> Result<f64, BoxError> {
        let side = match index {
            0 => Side::Ours,
            1 => Side::Limit,
            peer => Side::Peer(peer as usize - 2),
        };
        let mut timer = Timer { comm: self.comm, iterations, elapsed: Duration::ZERO };
        body(side, &mut timer)?;
        Ok(timer.elapsed.as_secs_f64())
    }
}

/// The lowest, median and highest value, of the samples that were taken.
fn spread(values: impl IntoIterator<Item = Option<f64>>) -> [f64; 3] {
    let mut values = Vec::from_iter(values.into_iter().flatten());
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

fn report(
    case: &Case<'_>,
    (nodes, aims_at_limit): (usize, bool),
    times: &[Vec<Option<f64>>],
    peak_bytes: Option<u64>,
) -> Result<(), BoxError> {
    // What came before the last samples was criterion's warm-up.
    let samples = |index: usize| times[index].iter().rev().take(SAMPLES).copied();
    let median = |index: usize| spread(samples(index))[1];
    let peer = (2..times.len()).min_by(|&a, &b| median(a).total_cmp(&median(b)));
    let ratios =
        |index| spread(samples(index).zip(samples(0)).map(|(other, ours)| Some(other? / ours?)));
    let row = Row {
        case: case.name.to_owned(),
        ours: median(0),
        peer: peer.map(median),
        peer_name: peer.map(|index| case.peers[index - 2].to_owned()),
        limit: Some(median(1)),
        speed_up: peer.map(ratios),
        of_limit: ratios(1)[1],
        is_target_of_limit: aims_at_limit && nodes == 1,
        target: if nodes > 1 { case.target_on_two_nodes } else { case.target },
        peak_bytes,
    };
    if let (Some([low, median, high]), Some(peer)) = (row.speed_up, &row.peer_name) {
        println!("{}: {median:.2} times as fast as {peer} ({low:.2} to {high:.2})\n", row.case);
    }
    if let Some(path) = std::env::var_os(OUTPUT_VARIABLE) {
        writeln!(
            std::fs::File::options().append(true).create(true).open(path)?,
            "{}",
            serde_json::to_string(&row)?
        )?;
    }
    Ok(())
}
