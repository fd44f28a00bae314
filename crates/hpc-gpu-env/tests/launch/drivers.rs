//! Discovery, with working, missing and broken drivers.

use hpc_gpu_env::{Discovery, Nvidia};
use serde_json::{Value, json};
use test_launch::{Check, Launcher, checks};

use crate::conditions::{cpus, on_one_node, on_one_node_of_mpi, on_threads, only_if};
use crate::doubles::{column, job, report, uuid};

const NO_DRIVER: &str = "no CUDA driver found";

pub fn checks() -> Vec<Check> {
    // The loader would go on to a driver that is really installed.
    let lacks_driver =
        |_: &_| Nvidia.discover().is_ok_and(|view| view.visibility.unwrap().ends_with(NO_DRIVER));
    let has_two_cpus = |launcher: &_| on_one_node_of_mpi(launcher) && cpus().len() > 1;
    [
        checks![
            ranks_that_see_all_gpus_take_them_in_order,
            the_details_belong_to_the_visible_gpu,
            no_device_is_no_gpu
        ],
        only_if(
            lacks_driver,
            checks![no_driver_is_no_gpu, a_driver_of_other_word_size_is_an_error],
        ),
        only_if(
            on_threads,
            checks![without_nvml_only_its_details_are_missing, a_broken_driver_is_an_error],
        ),
        only_if(
            on_one_node,
            checks![
                mig_instances_are_told_apart,
                modes_are_respected,
                gpus_with_one_uuid_go_by_their_addresses
            ],
        ),
        only_if(
            |launcher| on_threads(launcher) && cpus().len() > 1,
            checks![openmps_early_binding_hides_no_cpus],
        ),
        only_if(
            on_one_node_of_mpi,
            checks![each_rank_has_its_own_visibility, ranks_may_differ_in_what_is_installed],
        ),
        only_if(has_two_cpus, checks![bound_ranks_get_the_gpus_of_their_socket]),
        only_if(|launcher| launcher.mpi.is_some(), checks![one_broken_rank_is_named]),
    ]
    .concat()
}

fn ranks_that_see_all_gpus_take_them_in_order(launcher: &Launcher) {
    let expected = json!([0, 1, 2, 3].map(|rank| rank % 4_usize.div_ceil(launcher.nodes)));
    for settings in ["SEES=0,1,2,3", "SEES=0,1,2,3 HPC_SHM=off"] {
        assert_eq!(column(&report(launcher, &[], &[settings; 4]), "ordinal"), expected);
    }
}

fn the_details_belong_to_the_visible_gpu(launcher: &Launcher) {
    let expected = json!([{
        "ordinal": 0,
        "uuid": uuid(4),
        "name": "Double 4",
        "pci_address": "0000:a4:00.0",
        "memory_bytes": 80_u64 << 30,
        "compute_mode": "default",
        "mig_parent": null,
        "numa_node": 1,
        "near_cpus": "1000",
        "socket_cpus": "1000",
        "sharers": 1,
    }]);
    assert_eq!(report(launcher, &[], &["SEES=4"])["ranks"][0]["gpus"], expected);
}

fn without_nvml_only_its_details_are_missing(launcher: &Launcher) {
    let mut expected = report(launcher, &[], &["SEES=4"])["ranks"][0]["gpus"][0].take();
    ["numa_node", "near_cpus", "socket_cpus"].iter().for_each(|&key| _ = expected[key].take());
    for settings in ["SEES=4 DRIVER=no-nvml", "SEES=4 DOUBLE_NVML_INIT=18"] {
        assert_eq!(report(launcher, &[], &[settings])["ranks"][0]["gpus"][0], expected);
    }
}

fn expect_no_gpu(launcher: &Launcher, settings: &str, why: &str) {
    let report = report(launcher, &[], &[settings]);
    assert_eq!(report["ranks"][0]["gpus"], json!([]));
    assert_eq!(report["warnings"][0]["message"], format!("no GPU for rank 0 ({why})"));
}

fn no_device_is_no_gpu(launcher: &Launcher) {
    expect_no_gpu(launcher, "SEES=", r#"CUDA_VISIBLE_DEVICES="""#);
}

fn no_driver_is_no_gpu(launcher: &Launcher) {
    for settings in ["DRIVER=none", "DRIVER=stub-only"] {
        expect_no_gpu(launcher, settings, "CUDA_VISIBLE_DEVICES unset, no CUDA driver found");
    }
}

fn a_driver_of_other_word_size_is_an_error(launcher: &Launcher) {
    let outcome = job(launcher, "program", &["DRIVER=other-word-size"]).run();
    outcome.expect_failure(&["the CUDA driver cannot be loaded", "ELFCLASS"]);
}

fn a_broken_driver_is_an_error(launcher: &Launcher) {
    for (settings, cause) in [
        ("DRIVER=damaged", "libcuda.so.1: file too short"),
        ("DRIVER=old", "undefined symbol: cuDeviceGetUuid_v2"),
        ("DRIVER=stub-first", "stub library was loaded in place of the driver"),
        ("DOUBLE_CUDA_INIT=999 SEES=1", r#"CUDA error 999 (CUDA_VISIBLE_DEVICES="1")"#),
    ] {
        let outcome = job(launcher, "program", &[settings]).run();
        assert!(!outcome.stderr.contains("panicked"), "{outcome}");
        outcome.expect_failure(&["rank 0 ", "cannot list its GPUs", cause]);
    }
}

fn one_broken_rank_is_named(launcher: &Launcher) {
    let cause = "cuInit failed: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: the kernel module has another";
    let job = job(launcher, "program", &["", "", "DOUBLE_CUDA_INIT=803", ""]);
    job.run().expect_failure(&["rank 2 ", "cannot list its GPUs", cause]);
}

fn each_rank_has_its_own_visibility(launcher: &Launcher) {
    let check = |lists: &[&str], ordinals: &[usize], devices: &[usize]| {
        let settings = Vec::from_iter(lists.iter().map(|list| format!("SEES={list}")));
        let report = report(launcher, &[], &settings);
        assert_eq!(column(&report, "ordinal"), json!(ordinals));
        assert_eq!(column(&report, "uuid"), devices.iter().map(|&d| uuid(d)).collect::<Value>());
    };
    check(&["3", "2", "1", "0"], &[0; 4], &[3, 2, 1, 0]);
    check(&["0,1", "0"], &[1, 0], &[1, 0]);
    check(&["0,1", "1,2", "2,0"], &[0; 3], &[0, 1, 2]);
    let uuids = column(&report(launcher, &[], &["SEES=0,1", "SEES=1,0"]), "uuid");
    assert!([json!([uuid(0), uuid(1)]), json!([uuid(1), uuid(0)])].contains(&uuids), "{uuids}");
}

fn ranks_may_differ_in_what_is_installed(launcher: &Launcher) {
    // Only one of them can know that this is a MIG instance.
    let seen = format!("DOUBLE_MIG=1 SEES={}", uuid(9));
    let report = report(launcher, &[], &[format!("{seen} DRIVER=no-nvml"), seen]);
    assert_eq!(column(&report, "name"), json!(["Double 9", null]));
}

fn bound_ranks_get_the_gpus_of_their_socket(launcher: &Launcher) {
    let cpus = cpus();
    let bound = |cpu| format!("SEES=0,4 CPU={cpu} DOUBLE_SOCKET_1_CPU={}", cpus[0]);
    let report = report(launcher, &[], &[bound(cpus[0]), bound(cpus[1])]);
    assert_eq!(column(&report, "uuid"), json!([uuid(4), uuid(0)]));
    assert_eq!(report["ranks"][1]["cpus"], cpus[1].to_string());
}

fn mig_instances_are_told_apart(launcher: &Launcher) {
    let seen = format!("DOUBLE_MIG=1 SEES={},{}", uuid(8), uuid(9));
    let report = report(launcher, &[], &[&seen; 2]);
    assert_eq!(column(&report, "uuid"), json!([uuid(8), uuid(9)]));
    assert_eq!(column(&report, "mig_parent"), json!([uuid(7), uuid(7)]));
    assert_eq!(column(&report, "pci_address"), json!(["0000:a7:00.0", "0000:a7:00.0"]));
    assert_eq!(column(&report, "numa_node"), json!([1, 1]));
    assert_eq!(report["ranks"][0]["installed"], json!([4, 5, 6, 8, 9, 0, 1, 2, 3].map(uuid)));
}

fn modes_are_respected(launcher: &Launcher) {
    for driver in ["whole", "no-nvml"] {
        let settings = format!("SEES=0,1,2 DOUBLE_MODES=pedddddd DRIVER={driver}");
        let report = report(launcher, &["--policy", "share"], &[&settings; 4]);
        assert_eq!(column(&report, "ordinal"), json!([1, 2, 2, 2]));
        assert_eq!(column(&report, "sharers"), json!([1, 3, 3, 3]));
        assert_eq!(column(&report, "compute_mode")[0], "exclusive");
    }
}

fn gpus_with_one_uuid_go_by_their_addresses(launcher: &Launcher) {
    for byte in [0, 7] {
        let settings = format!("SEES=0,1,4,5 DOUBLE_SAME_UUID={byte}");
        let report = report(launcher, &[], &[&settings; 4]);
        assert_eq!(column(&report, "ordinal"), json!([0, 1, 2, 3]));
        assert_eq!(column(&report, "numa_node"), json!([0, 0, 1, 1]));
        let warnings = report["warnings"].as_array().unwrap();
        assert!(warnings.iter().all(|warning| warning["kind"] == "far_gpu"), "{warnings:?}");
    }
}

/// The library comes with GCC, which builds the stand-ins.
fn openmps_early_binding_hides_no_cpus(launcher: &Launcher) {
    let own = |settings: &str| {
        let report = report(launcher, &[], &[format!("LD_PRELOAD=libgomp.so.1 {settings}")]);
        ["threads", "cpus"].map(|key| report["ranks"][0][key].clone())
    };
    assert_eq!(own("")[0], cpus().len());
    for settings in ["OMP_PROC_BIND=true", "OMP_PLACES=threads"] {
        assert_eq!(own(settings), own(""), "{settings}");
    }
    assert_eq!(own(&format!("OMP_PROC_BIND=true CPU={}", cpus()[1]))[0], 1);
}
