//! Which GPUs and CPUs the wrapper leaves to a program.

use serde_json::Value;
use test_launch::{Check, Launcher, checks};

use super::by_hand::{End, SHOW, WRAPPER, expect_failure, outputs, run};
use crate::conditions::{cpus, on_threads, only_if};
use crate::doubles::{has_headers, uuid};

pub fn checks() -> Vec<Check> {
    [
        only_if(
            on_threads,
            checks![each_program_is_left_its_own_gpus, a_mig_instance_is_named_by_its_uuid],
        ),
        only_if(
            |launcher| on_threads(launcher) && has_headers(),
            checks![
                other_vendors_programs_see_only_their_own,
                with_no_gpu_the_program_runs_unchanged,
                a_list_that_the_driver_reads_otherwise_is_an_error,
                a_driver_may_print_hang_or_crash
            ],
        ),
        only_if(|launcher| on_threads(launcher) && cpus().len() > 1, checks![ranks_can_be_bound]),
    ]
    .concat()
}

fn each_program_is_left_its_own_gpus(_: &Launcher) {
    let ends = run(&[("SEES=5,3", &SHOW), ("SEES=5", &SHOW), ("SEES=3", &SHOW), ("SEES=3", &SHOW)]);
    let mut lists = outputs(&ends);
    lists.sort_unstable();
    assert_eq!(lists, ["-1", "-1", "3", "5"]);
    let is_warned = |end: &&End| end.stderr.contains("no GPU is left for it");
    assert_eq!(Vec::from_iter(ends.iter().filter(is_warned).map(|end| &end.stdout)), ["-1"; 2]);

    let with = |options: [&'static str; 2]| [&options[..], &SHOW].concat();
    assert_eq!(outputs(&run(&[("SEES=5,3", &SHOW), ("SEES=5", &SHOW)])), ["3", "5"]);
    let two = with(["--gpus-per-rank", "2"]);
    assert_eq!(outputs(&run(&[("SEES=3,2,1,0", &two[..]); 2])), ["3,2", "1,0"]);
    let shared = with(["--policy", "share"]);
    assert_eq!(outputs(&run(&[("SEES=2,1", &shared[..]); 3])), ["2", "1", "2"]);
}

fn a_mig_instance_is_named_by_its_uuid(_: &Launcher) {
    assert_eq!(outputs(&run(&[("DOUBLE_MIG=1 SEES=7", &SHOW)])), [uuid(8)]);
}

/// The names of the GPUs that each rank's program finds.
fn found(vendor: &str, settings: &str, ranks: usize) -> Vec<String> {
    let words = ["--vendor", vendor, "--", WRAPPER, "probe", "--vendor", vendor];
    let names = |output: &str| {
        let view: Value = serde_json::from_str(&output[output.find('{').unwrap()..]).unwrap();
        view["Ok"][1]["gpus"]
            .as_array()
            .unwrap()
            .iter()
            .map(|gpu| gpu["name"].as_str().unwrap())
            .collect()
    };
    outputs(&run(&vec![(settings, &words[..]); ranks])).into_iter().map(names).collect()
}

fn other_vendors_programs_see_only_their_own(_: &Launcher) {
    let stacked = "DRIVER=amd ROCR_VISIBLE_DEVICES=7,2,6 HIP_VISIBLE_DEVICES=2,0";
    assert_eq!(found("amd", stacked, 3), ["AMD 6", "AMD 7", ""]);
    assert_eq!(found("amd", "DRIVER=amd SEES=4,5", 2), ["AMD 4", "AMD 5"]);
    assert_eq!(found("any", "DRIVER=whole+amd SEES=", 2), ["AMD 0", "AMD 1"]);
    let tiles = "DRIVER=intel ZE_AFFINITY_MASK=5,2";
    assert_eq!(found("intel", tiles, 3), ["Intel 1.0", "Intel 2.1", ""]);
    let cards = "DRIVER=intel ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=2.0,0.1,2.1";
    assert_eq!(found("intel", cards, 2), ["Intel 0.1", "Intel 2"]);
}

fn with_no_gpu_the_program_runs_unchanged(_: &Launcher) {
    let settings = "DRIVER=whole+amd+intel SEES=9 ZE_AFFINITY_MASK=9";
    let ends = run(&[(settings, &SHOW[..]); 2]);
    assert_eq!((outputs(&ends), &ends[0].stderr[..]), (vec!["9"; 2], ""));
}

fn a_list_that_the_driver_reads_otherwise_is_an_error(_: &Launcher) {
    let words = ["--vendor", "amd", "echo", "started"];
    let ends = run(&[("DRIVER=amd DOUBLE_HIP_UNSUPPORTED=1", &words[..]); 2]);
    expect_failure(&ends, 125, "0000:c2:00.0, but the driver shows it no GPU");
}

fn a_driver_may_print_hang_or_crash(_: &Launcher) {
    let run = |trouble, timeout| {
        let words = ["--vendor", "amd", "--timeout", timeout, "printenv", "ROCR_VISIBLE_DEVICES"];
        run(&[(&format!("DRIVER=amd DOUBLE_HIP_TROUBLE={trouble}"), &words)])
    };
    assert_eq!(outputs(&run("print", "1 MIN")), ["0"]);
    expect_failure(&run("hang", "0.2"), 125, "the driver has not answered within 200ms");
    expect_failure(&run("crash", "60"), 125, "the driver has ended without an answer (signal: 9");
}

fn ranks_can_be_bound(_: &Launcher) {
    let show = ["grep", "-oP", r"Cpus_allowed_list:\s*\K.*", "/proc/self/status"];
    let (bind, cpu) = ([&["--bind"][..], &show].concat(), cpus()[1]);
    let [near, far] = [4, 0].map(|gpu| format!("SEES={gpu} DOUBLE_SOCKET_1_CPU={cpu}"));
    let lists = |ranks: &[_]| {
        let list = |text: &str| text.parse::<hpc_gpu_env::CpuSet>().unwrap().iter().collect();
        outputs(&run(ranks)).into_iter().map(list).collect::<Vec<Vec<_>>>()
    };
    let others = Vec::from_iter(cpus().into_iter().filter(|&other| other != cpu));
    assert_eq!(lists(&[(&near[..], &bind[..]), (&far, &bind)]), [vec![cpu], others]);
    assert_eq!(lists(&[(&near[..], &show[..])]), [cpus()]);

    let ends = run(&[("SEES=4", &bind)]);
    assert!(ends[0].stderr.contains("--bind has no effect: none of its CPUs"), "{ends:?}");
    assert_eq!(outputs(&ends)[0].parse(), Ok(hpc_gpu_env::CpuSet::from_iter(cpus())));
}
