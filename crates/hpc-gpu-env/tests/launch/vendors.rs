//! AMD's and Intel's GPUs, and the choice of a vendor.

use std::path::Path;

use serde_json::{Value, json};
use test_launch::{Check, Launcher, can_make_namespaces, checks};

use crate::conditions::{on_one_node_of_mpi, on_threads, only_if};
use crate::doubles::{column, command, has_headers, installation, job, report};

const AMD: [&str; 2] = ["--vendor", "amd"];
const INTEL: [&str; 2] = ["--vendor", "Intel"];
const ANY: [&str; 2] = ["--vendor", "ANY"];

pub fn checks() -> Vec<Check> {
    fn has_no_gpu() -> bool {
        !["/dev/kfd", "/dev/dri", "/dev/nvidiactl"].iter().any(|file| Path::new(file).exists())
    }
    [
        only_if(
            |launcher| on_threads(launcher) && has_headers(),
            checks![
                amds_variables_stack,
                the_programs_own_hip_is_the_one_that_is_asked,
                amd_gpus_without_uuids_go_by_their_addresses,
                intels_devices_follow_the_mask_and_the_hierarchy,
                no_device_of_a_vendor_is_no_gpu,
                a_broken_runtime_is_an_error,
                any_vendor_is_the_first_that_has_a_gpu
            ],
        ),
        only_if(
            |launcher| on_threads(launcher) && has_headers() && has_no_gpu(),
            checks![the_real_runtimes_find_no_device],
        ),
        only_if(
            |launcher| on_threads(launcher) && has_headers() && can_make_namespaces(),
            checks![locality_comes_from_the_pci_address],
        ),
        only_if(
            |launcher| on_one_node_of_mpi(launcher) && has_headers(),
            checks![ranks_may_differ_in_vendor_and_mask],
        ),
        only_if(
            |launcher| launcher.nodes == 2 && has_headers(),
            checks![intels_uuids_may_repeat_on_another_host],
        ),
    ]
    .concat()
}

/// The names of all GPUs that one rank sees.
fn names(launcher: &Launcher, vendor: [&str; 2], settings: &str) -> Value {
    let report = report(launcher, &[vendor, ["--gpus-per-rank", "9"]].concat(), &[settings]);
    report["ranks"][0]["gpus"].as_array().unwrap().iter().map(|gpu| gpu["name"].clone()).collect()
}

fn amds_variables_stack(launcher: &Launcher) {
    let settings = "DRIVER=amd+whole ROCR_VISIBLE_DEVICES=5,3,1 HIP_VISIBLE_DEVICES=2,0";
    let report = report(launcher, &AMD, &[settings; 3]);
    assert_eq!(column(&report, "name"), json!(["AMD 1", "AMD 5", null]));
    let gpu = &report["ranks"][1]["gpus"][0];
    assert_eq!(
        json!(["ordinal", "uuid", "pci_address", "memory_bytes"].map(|key| &gpu[key])),
        json!([1, "GPU-61616161-6161-6161-6161-616161616135", "0000:c5:00.0", 64_u64 << 30])
    );
    // NVIDIA's GPUs, which NVML lists here, were not asked about.
    let [warning] = &report["warnings"].as_array().unwrap()[..] else { panic!("{report}") };
    let expected = r#"no GPU for rank 2 (ROCR_VISIBLE_DEVICES="5,3,1", HIP_VISIBLE_DEVICES="2,0")"#;
    assert_eq!(warning["message"], expected);
}

fn the_programs_own_hip_is_the_one_that_is_asked(_: &Launcher) {
    let rocm = installation("rocm");
    for (name, value) in [("ROCM_PATH", &rocm), ("LD_PRELOAD", &rocm.join("lib/libamdhip64.so.6"))]
    {
        // The loader's first choice would be an error.
        let mut program = command(env!("CARGO_BIN_EXE_hpc-gpu-env"), "DRIVER=damaged");
        let output = program.env(name, value).args(AMD).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("AMD 0"), "{output:?}");
    }
}

fn amd_gpus_without_uuids_go_by_their_addresses(launcher: &Launcher) {
    for (driver, gpus) in [("amd", [6, 7]), ("old-amd", [0, 1])] {
        let settings = format!("DRIVER={driver} ROCR_VISIBLE_DEVICES={},{}", gpus[0], gpus[1]);
        let report = report(launcher, &AMD, &[&settings; 2]);
        assert_eq!(column(&report, "name"), json!(gpus.map(|gpu| format!("AMD {gpu}"))));
        assert_eq!(column(&report, "uuid")[1], "GPU-00000000-0000-0000-0000-000000000000");
    }
}

fn intels_devices_follow_the_mask_and_the_hierarchy(launcher: &Launcher) {
    let tiles = report(launcher, &INTEL, &["DRIVER=intel ZE_AFFINITY_MASK=3,2"; 2]);
    assert_eq!(column(&tiles, "name"), json!(["Intel 1.0", "Intel 1.1"]));
    let gpu = &tiles["ranks"][1]["gpus"][0];
    assert_eq!(
        json!(["ordinal", "uuid", "pci_address"].map(|key| &gpu[key])),
        json!([1, "GPU-81818181-8181-8181-8181-818181818102", "0001:e1:02.3"])
    );
    let settings = "DRIVER=intel ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=0.1,2";
    let cards = report(launcher, &INTEL, &[&format!("{settings} DOUBLE_ZE_NO_PCI=1"); 2]);
    assert_eq!(column(&cards, "name"), json!(["Intel 0.1", "Intel 2"]));
    assert_eq!(column(&cards, "memory_bytes"), json!([64_u64 << 30, 128_u64 << 30]));
    assert_eq!(column(&cards, "pci_address"), json!([null, null]));
}

fn no_device_of_a_vendor_is_no_gpu(launcher: &Launcher) {
    assert_eq!(names(launcher, AMD, "DRIVER=amd ROCR_VISIBLE_DEVICES="), json!([]));
    assert_eq!(names(launcher, AMD, "DRIVER=amd DOUBLE_HIP_COUNT=35"), json!([]));
    assert_eq!(names(launcher, INTEL, "DRIVER=intel ZE_AFFINITY_MASK=6"), json!([]));
}

fn a_broken_runtime_is_an_error(launcher: &Launcher) {
    for (vendor, settings, cause) in [
        (AMD, "DRIVER=damaged", "the HIP runtime cannot be loaded"),
        (AMD, "DRIVER=amd DOUBLE_HIP_COUNT=2", "hipGetDeviceCount failed: hipErrorOutOfMemory"),
        (INTEL, "DRIVER=damaged", "libze_loader.so.1: file too short"),
        (INTEL, "DRIVER=intel DOUBLE_ZE_INIT=1879048193", "zeInit failed: the device is lost"),
        (ANY, "DRIVER=whole+amd DOUBLE_CUDA_INIT=803", "cuInit failed"),
    ] {
        let outcome = job(launcher, "program", &[settings]).args(vendor).run();
        outcome.expect_failure(&["rank 0 ", "cannot list its GPUs", cause]);
    }
}

fn any_vendor_is_the_first_that_has_a_gpu(launcher: &Launcher) {
    for (settings, vendor, name) in [
        ("SEES=2", "nvidia", "Double 2"),
        ("SEES= ROCR_VISIBLE_DEVICES=4", "amd", "AMD 4"),
        ("SEES=-1", "intel", "Intel 0.0"),
    ] {
        let settings = format!("DRIVER=whole+amd+intel ZE_AFFINITY_MASK=0 {settings}");
        let report = report(launcher, &ANY, &[&settings; 2]);
        assert_eq!(column(&report, "name"), json!([name, null]));
        assert_eq!(report["ranks"][0]["vendor"], vendor);
    }
    let outcome = job(launcher, "program", &[""]).args(["--vendor", "acme"]).run();
    outcome.expect_failure(&["nvidia, amd, intel, any"]);
}

fn the_real_runtimes_find_no_device(launcher: &Launcher) {
    let rank = &report(launcher, &ANY, &["DRIVER=none"])["ranks"][0];
    assert_eq!(rank["gpus"], json!([]));
    // A runtime that had not been loaded would be named here.
    let visibility = rank["visibility"].as_str().unwrap();
    assert!(visibility.ends_with("; ROCR_VISIBLE_DEVICES unset; ZE_AFFINITY_MASK unset"), "{rank}");
}

fn locality_comes_from_the_pci_address(launcher: &Launcher) {
    let script = "for gpu in 0000:c0:00.0 0001:e0:02.3; do
        gpu=/sys/bus/pci/devices/$gpu; mkdir $gpu
        echo 3 >$gpu/numa_node; echo 1000-1003 >$gpu/local_cpulist
    done";
    for vendor in [AMD, INTEL] {
        let settings = "DRIVER=amd+intel ROCR_VISIBLE_DEVICES=0 ZE_AFFINITY_MASK=0";
        let job = job(launcher, "program", &[settings]).args(vendor).args(["--json"]);
        let job = job.on_each_rank(script).with_tmpfs("/sys/bus/pci/devices", "1m");
        let report: Value = serde_json::from_str(&job.run().expect_success()).unwrap();
        assert_eq!(column(&report, "numa_node"), json!([3]));
        assert_eq!(column(&report, "near_cpus"), json!(["1000-1003"]));
    }
}

fn ranks_may_differ_in_vendor_and_mask(launcher: &Launcher) {
    let settings = [
        "DRIVER=whole+amd SEES= ROCR_VISIBLE_DEVICES=6,7",
        "DRIVER=whole+amd SEES= ROCR_VISIBLE_DEVICES=7,6 HIP_VISIBLE_DEVICES=1",
        "DRIVER=whole+amd+intel SEES=-1 ZE_AFFINITY_MASK=4,5",
        "DRIVER=whole+amd+intel SEES=-1 ZE_AFFINITY_MASK=2.0 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
    ];
    let names = column(&report(launcher, &ANY, &settings), "name");
    assert_eq!(names, json!(["AMD 7", "AMD 6", "Intel 2.1", "Intel 2.0"]));
}

fn intels_uuids_may_repeat_on_another_host(launcher: &Launcher) {
    let report = report(launcher, &INTEL, &["DRIVER=intel ZE_AFFINITY_MASK=0"; 2]);
    assert_eq!(column(&report, "name"), json!(["Intel 0.0", "Intel 0.0"]));
    assert_eq!(report["warnings"], json!([]));
}
