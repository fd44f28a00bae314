//! TAPIOCA's and Slurm's variables, as a job script sets them.

use std::process::ExitCode;

use hpc_comm::run;
use hpc_rma_aggr::Config;
use test_launch::{Check, Job, Launcher, Scenario, checks};

use crate::{interleaved, sign_off};

pub const SCENARIOS: &[Scenario] = &[("checkpoint", checkpoint)];

pub fn checks() -> Vec<Check> {
    let mut checks = checks![variables_are_read_as_typed, a_bad_value_names_its_variable];
    checks.push(checks![ranks_that_disagree_name_the_variable][0].needing_mpi());
    checks.push(checks![slurms_addresses_set_the_distances][0].only_if(|l| l.nodes > 1));
    checks
}

fn checkpoint() -> ExitCode {
    run(|comm| {
        let mut plan = interleaved(comm, &Config::from_env()?, 65_536)?;
        plan.create("state", &[&[1; 65_536]])?;
        if comm.rank() == 0 {
            println!("{}", serde_json::to_string(plan.report())?);
        }
        sign_off(comm)
    })
}

fn job(launcher: &Launcher, folder: &tempfile::TempDir) -> Job {
    launcher.scenario(2, "checkpoint").in_folder(folder.path())
}

fn variables_are_read_as_typed(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = job(launcher, &folder).on_each_rank(
        "export TAPIOCA_STRATEGY=' contention_Aware' TAPIOCA_NBAGGR='1 ' TAPIOCA_BUFFERSIZE='64 kib' \
         TAPIOCA_PIPELINING=False TAPIOCA_COMMSPLIT=TRUE TAPIOCA_DEVNULL='True\r'",
    );
    let outcome = job.expect_sign_off();
    for part in [r#""CONTENTION_AWARE""#, r#""domain_size":65536"#, r#""rounds":2"#] {
        assert!(outcome.stdout.contains(part), "{outcome}");
    }
    assert_eq!(outcome.stderr.matches("warning: TAPIOCA_DEVNULL").count(), 1, "{outcome}");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

fn a_bad_value_names_its_variable(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = job(launcher, &folder).on_each_rank("export TAPIOCA_BUFFERSIZE=lots");
    job.run().expect_failure(&[r#"TAPIOCA_BUFFERSIZE is "lots""#, "such as 16M"]);
}

fn ranks_that_disagree_name_the_variable(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let job = job(launcher, &folder).on_each_rank("export TAPIOCA_NBAGGR=$((RANK + 1))");
    job.run().expect_failure(&["TAPIOCA_NBAGGR", "rank 0 has 1 but rank 1 has 2"]);
}

fn slurms_addresses_set_the_distances(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    // One rank's bytes go up two cables and down two. A copy of the first node's address is
    // ignored, which leaves the other node beside the top switch.
    for (address, hops) in [("top.leaf$RANK.n$((RANK + 1))", 4), ("leaf.n1", 3)] {
        let script = format!("export SLURM_TOPOLOGY_ADDR={address}");
        let outcome = job(launcher, &folder).on_each_rank(&script).expect_sign_off();
        let expected = format!(r#""gather_hop_bytes":{}"#, hops * 65_536);
        assert!(outcome.stdout.contains(&expected), "{outcome}");
    }
}
