//! The profile that the environment asks for: its table, its JSON and its trace.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use hpc_comm::profile::Profile;
use hpc_comm::{BoxError, Comm, Sim};
use serde_json::Value;
use test_launch::{Check, Launcher, Scenario, checks};

use crate::sign_off;

const ODD_NAME: &str = "a \"b\"\\\n\u{1b}[31m</script> ü";

pub const SCENARIOS: &[Scenario] = &[
    ("late rank", || hpc_comm::run(late_rank)),
    ("simulated late rank", || Sim::new(3).run(late_rank).map(|_| ExitCode::SUCCESS).unwrap()),
    ("schedule", schedule),
    #[cfg(feature = "mpi")]
    ("late rank of a host", late_rank_of_a_host),
];

pub fn checks() -> Vec<Check> {
    let mut all = checks![
        one_variable_prints_one_table_that_names_the_late_rank,
        the_files_hold_the_figures_and_a_timeline,
        a_folder_that_cannot_be_written_is_an_error_at_the_start,
    ];
    let on_threads = checks![
        the_variables_work_as_people_type_them,
        the_simulator_reports_too_and_keeps_its_schedule,
        a_stored_profile_of_format_1_opens,
    ];
    all.extend(on_threads.into_iter().map(|check| check.only_if(|on| on.mpi.is_none())));
    all.push(checks![a_host_program_gets_the_profile_of_rank_0s_variables][0].needing_mpi());
    all.push(checks![clocks_that_differ_are_aligned][0].only_if(|on| {
        let probe = Command::new("unshare").args(["-T", "--monotonic", "5", "true"]).output();
        on.nodes > 1 && probe.is_ok_and(|output| output.status.success())
    }));
    all
}

fn late_rank(comm: &Comm) -> Result<(), BoxError> {
    for _ in 0..3 {
        let _step = comm.region("step");
        let forces = comm.region("forces");
        std::thread::sleep(Duration::from_millis(if comm.rank() == 1 { 150 } else { 0 }));
        drop(forces);
        comm.barrier()?;
    }
    let _odd = comm.region(ODD_NAME);
    match comm.rank() {
        1 => comm.send(0, &vec![0_u8; 300_000])?,
        0 => drop(comm.recv::<u8>(1)?),
        _ => {}
    }
    sign_off(comm)
}

#[cfg(feature = "mpi")]
fn late_rank_of_a_host() -> ExitCode {
    let universe = hpc_comm::mpi::initialize().expect("MPI starts");
    let [comm, _second] = [(); 2].map(|()| Comm::from_mpi(&universe.world()).unwrap());
    late_rank(&comm).unwrap();
    comm.profile().unwrap().inspect(|profile| println!("late: {}", profile.lateness[0].rank));
    ExitCode::SUCCESS
}

#[track_caller]
fn assert_one_table(stderr: &str, ranks: usize) {
    assert_eq!(stderr.matches(&format!("Profile of {ranks} ranks")).count(), 1, "{stderr}");
    let forces = stderr.lines().find_map(|line| line.strip_prefix("    forces")).expect(stderr);
    let words = Vec::from_iter(forces.split_whitespace());
    assert_eq!([words[0], words[words.len() - 1]], ["3", "1"], "{stderr}");
    assert!(stderr.contains("for rank 1, which was late in \"step/forces\"."), "{stderr}");
    assert!(stderr.contains("from rank 1 to rank 0: 293.0 KiB"), "{stderr}");
    assert!(
        stderr.contains(r#"a "b"\\n\u{1b}[31m</script> ü"#) && !stderr.contains('\u{1b}'),
        "{stderr}"
    );
}

fn one_variable_prints_one_table_that_names_the_late_rank(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = launcher.scenario(3, "late rank").in_folder(folder.path());
    assert_one_table(&job.env("HPC_PROFILE", "on").expect_sign_off().stderr, 3);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

fn json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The start and the end of each span called `name` on `rank`, in microseconds.
fn spans(trace: &Value, rank: usize, name: &str) -> Vec<[f64; 2]> {
    let events = || trace["traceEvents"].as_array().unwrap().iter();
    let thread = events().find(|event| event["args"]["name"] == format!("rank {rank}")).unwrap();
    let own = events().filter(|event| event["tid"] == thread["tid"] && event["name"] == name);
    let times = |event: &Value| ["ts", "dur"].map(|key| event[key].as_f64().unwrap());
    own.map(times).map(|[start, len]| [start, start + len]).collect()
}

/// Rank 0 can leave a barrier only after rank 1 has entered it, and the other way round.
fn assert_aligned(trace: &Value) {
    let [early, late] = [0, 1].map(|rank| spans(trace, rank, "barrier"));
    assert_eq!([early.len(), late.len()], [4, 4]);
    // A clock is off by half a round trip at most, and a busy machine makes those long.
    let is_in_order = |(a, b): (&[f64; 2], &[f64; 2])| a[0].max(b[0]) < a[1].min(b[1]) + 20_000.0;
    assert!(early.iter().zip(&late).all(is_in_order), "{early:?} {late:?}");
}

fn the_files_hold_the_figures_and_a_timeline(launcher: &Launcher) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("New Folder/$run");
    let job = launcher.scenario(2, "late rank").env("HPC_PROFILE_DIR", &folder);
    assert_one_table(&job.env("HPC_TRACE", "on").expect_sign_off().stderr, 2);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 3);

    let figures = json(&folder.join("profile.json"));
    let regions = figures["regions"].as_array().unwrap();
    let forces = regions.iter().find(|region| region["name"] == "forces").unwrap();
    assert_eq!([&figures["version"], &forces["calls"], &forces["slowest_rank"]], [1, 3, 1]);
    let [min, mean, max] =
        ["min", "mean", "max"].map(|key| forces["seconds"][key].as_f64().unwrap());
    assert!(max >= 0.45 && (2.0 * mean - min - max).abs() < 1e-9);
    assert!(regions.iter().any(|region| region["name"] == ODD_NAME));
    let mut pairs = figures["traffic"].as_array().unwrap().iter();
    let pair = pairs.find(|pair| pair["from"] == 1 && pair["to"] == 0).unwrap();
    assert!(
        (300_000..300_100).contains(&pair["bytes"].as_u64().unwrap()) && pair["messages"].is_u64()
    );
    assert_eq!(figures["nodes"], serde_json::json!([0, launcher.nodes - 1]));

    let trace = json(&folder.join("trace.json"));
    assert!(
        spans(&trace, 1, "forces").iter().filter(|[start, end]| end - start >= 149_000.0).count()
            == 3
    );
    assert!(
        spans(&trace, 0, "waiting for rank 1").len() >= 3 && spans(&trace, 0, ODD_NAME).len() == 1
    );
    assert_aligned(&trace);
}

fn clocks_that_differ_are_aligned(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let shift = r#"set -- unshare -T --monotonic $((9000 - 8000 * RANK)) "$@""#;
    let job = launcher.scenario(2, "late rank").on_each_rank(shift).env("HPC_TRACE", "on");
    assert_one_table(&job.env("HPC_PROFILE_DIR", folder.path()).expect_sign_off().stderr, 2);
    assert_aligned(&json(&folder.path().join("trace.json")));
}

fn a_folder_that_cannot_be_written_is_an_error_at_the_start(launcher: &Launcher) {
    let scratch = tempfile::tempdir().unwrap();
    std::fs::create_dir(scratch.path().join("profile.html")).unwrap();
    let folders = [Path::new("/proc"), Path::new("/dev/null/run"), scratch.path()];
    // A failed job takes a launcher seconds.
    for folder in &folders[..if launcher.mpi.is_some() { 1 } else { 3 }] {
        let outcome = launcher.scenario(2, "late rank").env("HPC_PROFILE_DIR", folder).run();
        assert_eq!(outcome.stdout, "");
        outcome.expect_failure(&["HPC_PROFILE_DIR", "cannot be written", folder.to_str().unwrap()]);
    }
}

fn the_variables_work_as_people_type_them(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = || launcher.scenario(2, "late rank").in_folder(folder.path());
    let files = |name: &str| std::fs::read_dir(folder.path().join(name)).map_or(0, Iterator::count);
    let off = job().env("HPC_PROFILE", "Off").env("HPC_PROFILE_DIR", "unused").expect_sign_off();
    assert_eq!((&*off.stderr, files("")), ("", 0));
    job().env("HPC_PROFILE", " YES\r").env("HPC_PROFILE_DIR", " Out/ \r").expect_sign_off();
    assert_eq!([files(""), files("Out")], [1, 2]);
    job().env("HPC_TRACE", "True").env("HPC_PROFILE_DIR", "").expect_sign_off();
    assert_eq!(files(""), 4);
    job()
        .env("HPC_PROFILE", "results")
        .run()
        .expect_failure(&["HPC_PROFILE is \"results\"", "on or off"]);
}

/// Prints the order in which a seed runs the ranks.
fn schedule() -> ExitCode {
    let job = Sim::new(5).ranks_per_node(2).seed(3).run(|comm| {
        (0..4).try_for_each(|_| comm.barrier().map(|()| print!("{} ", comm.rank())))?;
        Ok(())
    });
    job.map(|_| ExitCode::SUCCESS).unwrap()
}

fn the_simulator_reports_too_and_keeps_its_schedule(launcher: &Launcher) {
    let job = launcher.scenario(1, "simulated late rank").env("HPC_PROFILE", "on");
    assert_one_table(&job.expect_sign_off().stderr, 3);
    let order =
        |switch| launcher.scenario(1, "schedule").env("HPC_PROFILE", switch).run().expect_success();
    assert_eq!(order("on"), order("off"));
}

fn a_host_program_gets_the_profile_of_rank_0s_variables(launcher: &Launcher) {
    let only_first = r#"if [ "$RANK" = 0 ]; then export HPC_PROFILE=on; fi"#;
    let outcome =
        launcher.scenario(2, "late rank of a host").on_each_rank(only_first).expect_sign_off();
    assert_one_table(&outcome.stderr, 2);
    assert!(outcome.stdout.contains("late: 1"), "{outcome}");
}

fn a_stored_profile_of_format_1_opens(_: &Launcher) {
    let stored = include_str!("profile-1.json");
    let profile: Profile = serde_json::from_str(stored).unwrap();
    assert_one_table(&profile.to_string(), 2);
    let (stored, again) =
        (serde_json::from_str::<Value>(stored).unwrap(), serde_json::to_value(&profile).unwrap());
    assert!(stored.as_object().unwrap().iter().all(|(key, value)| again[key] == *value));
}
