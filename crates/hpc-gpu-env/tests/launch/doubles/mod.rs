//! Builds the stand-ins for the vendors' libraries, and starts ranks that each have their own settings.
//!
//! `machine.h` describes the machine that NVIDIA's pretend to be, and the variables that change it.
//! The others describe their own.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

use serde_json::Value;
use test_launch::{Job, Launcher};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launch/doubles");
/// Each rank's settings, joined by `|`.
const SETTINGS: &str = "DOUBLE_RANK_SETTINGS";

/// Holds a folder for each installation that `DRIVER=` can choose.
const ROOT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/gpu-doubles");

fn library(installation: &str, name: &str) -> PathBuf {
    std::fs::create_dir_all(Path::new(ROOT).join(installation)).unwrap();
    Path::new(ROOT).join(installation).join(name)
}

fn compile(source: &str, flags: &[&str], output: PathBuf) {
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-pthread", "-Wall"]).args(flags);
    let status = cc.arg(Path::new(SOURCES).join(source)).arg("-o").arg(output).status();
    assert!(status.unwrap().success(), "cannot compile {source}");
}

/// Whether the headers of HIP and Level Zero are installed, which bring the real libraries too.
pub fn has_headers() -> bool {
    let headers = ["/usr/include/hip/hip_runtime_api.h", "/usr/include/level_zero/ze_api.h"];
    headers.iter().all(|header| Path::new(header).exists())
}

static INSTALLATIONS: LazyLock<PathBuf> = LazyLock::new(|| {
    compile("nvml.c", &[], library("whole", "libnvidia-ml.so.1"));
    for (installation, flags) in [("whole", &[][..]), ("no-nvml", &[]), ("old", &["-DBEFORE_11_4"])]
    {
        compile("cuda.c", flags, library(installation, "libcuda.so.1"));
        // Without it, `cudarc` would prefer the link of a driver that is really installed.
        let link = library(installation, "libcuda.so");
        if !link.is_symlink() {
            std::os::unix::fs::symlink("libcuda.so.1", link).unwrap();
        }
    }
    std::fs::write(library("damaged", "libcuda.so.1"), "").unwrap();
    let mut driver = std::fs::read(library("whole", "libcuda.so.1")).unwrap();
    std::fs::write(library("stub-first", "libcuda.so.1"), &driver).unwrap();
    // The fifth byte of an ELF file tells 32 bits (1) from 64 (2).
    driver[4] ^= 3;
    std::fs::write(library("other-word-size", "libcuda.so.1"), driver).unwrap();
    for installation in ["stub-only", "stub-first"] {
        compile("cuda.c", &["-DSTUB"], library(installation, "libcuda.so"));
    }
    if has_headers() {
        compile("hip.c", &[], library("amd", "libamdhip64.so"));
        compile("hip.c", &["-DWITHOUT_UUIDS"], library("old-amd", "libamdhip64.so"));
        compile(
            "hip.c",
            &["-Wl,-soname,libamdhip64.so.6"],
            library("rocm/lib", "libamdhip64.so.6"),
        );
        compile("level_zero.c", &[], library("intel", "libze_loader.so.1"));
        for name in ["libamdhip64.so", "libze_loader.so.1"] {
            std::fs::write(library("damaged", name), "").unwrap();
        }
    }
    ROOT.into()
});

/// The path of `mpi_program.c`, built with the launcher's MPI.
pub fn mpi_program(launcher: &Launcher) -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let (mpi, path) = (launcher.mpi.as_ref().unwrap(), library("programs", "mpi_program"));
        let mut mpicc = Command::new(&mpi.mpicc);
        mpi.select_for(&mut mpicc).arg(Path::new(SOURCES).join("mpi_program.c"));
        assert!(mpicc.args(["-Wall", "-ldl", "-o"]).arg(&path).status().unwrap().success());
        path
    })
}

pub fn installation(name: &str) -> PathBuf {
    INSTALLATIONS.join(name)
}

pub fn uuid(device: usize) -> String {
    let kind = if device < 8 { "GPU" } else { "MIG" };
    format!("{kind}-f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfe{device:02x}")
}

/// A job with a rank for each of `settings`, which are words such as `DOUBLE_MIG=1`.
///
/// `SEES=` is short for `CUDA_VISIBLE_DEVICES=`, `CPU=` binds the rank, and `DRIVER=` chooses
/// installations other than `whole`, joined by `+`. Threads are one process, so they need equal settings.
pub fn job(launcher: &Launcher, scenario: &str, settings: &[impl AsRef<str>]) -> Job {
    let settings: Vec<_> = settings.iter().map(AsRef::as_ref).collect();
    assert!(launcher.mpi.is_some() || settings.iter().all(|rank| *rank == settings[0]));
    LazyLock::force(&INSTALLATIONS);
    launcher.scenario(settings.len(), scenario).env(SETTINGS, settings.join("|"))
}

/// What the `hpc-gpu-env` program reports for such a job.
pub fn report(launcher: &Launcher, options: &[&str], settings: &[impl AsRef<str>]) -> Value {
    let output = job(launcher, "program", settings).args(options).args(["--json"]).run();
    serde_json::from_str(&output.expect_success()).unwrap()
}

/// One field of each rank's first GPU.
pub fn column(report: &Value, field: &str) -> Value {
    report["ranks"].as_array().unwrap().iter().map(|rank| rank["gpus"][0][field].clone()).collect()
}

/// Replaces this process by `program` under this rank's settings, if there are any left to apply.
/// The loader reads its search path only at the start of a program.
pub fn apply_settings(program: impl AsRef<Path>) {
    let Ok(settings) = std::env::var(SETTINGS) else { return };
    let rank =
        ["OMPI_COMM_WORLD_RANK", "PMI_RANK"].iter().find_map(|name| std::env::var(name).ok());
    let own = settings.split('|').nth(rank.map_or(0, |rank| rank.parse().unwrap())).unwrap();
    let mut command = Command::new(program.as_ref());
    command.args(std::env::args_os().skip(1)).env_remove(SETTINGS);
    if let Some(cpu) = configure(&mut command, own) {
        let mut cpus = rustix::thread::CpuSet::new();
        cpus.set(cpu);
        rustix::thread::sched_setaffinity(None, &cpus).unwrap();
    }
    panic!("cannot start {:?}: {}", program.as_ref(), command.exec());
}

/// A command with no variables but those of `settings`, as [`job`] takes them.
pub fn command(program: impl AsRef<Path>, settings: &str) -> Command {
    LazyLock::force(&INSTALLATIONS);
    let mut command = Command::new(program.as_ref());
    assert_eq!(configure(command.env_clear(), settings), None, "only a job binds its ranks");
    command
}

/// Sets the variables that `settings` stand for, and returns the CPU that they name.
fn configure(command: &mut Command, settings: &str) -> Option<usize> {
    for vendor in ["CUDA", "HIP", "ROCR"] {
        command.env_remove(format!("{vendor}_VISIBLE_DEVICES"));
    }
    command
        .env_remove("ROCM_PATH")
        .env_remove("ZE_AFFINITY_MASK")
        .env_remove("ZE_FLAT_DEVICE_HIERARCHY");
    let (mut drivers, mut cpu) = ("whole", None);
    for (name, value) in settings.split_whitespace().map(|word| word.split_once('=').unwrap()) {
        match name {
            "DRIVER" => drivers = value,
            "SEES" => _ = command.env("CUDA_VISIBLE_DEVICES", value),
            "CPU" => cpu = Some(value.parse().unwrap()),
            _ => _ = command.env(name, value),
        }
    }
    let libraries = drivers.split('+').map(|driver| Path::new(ROOT).join(driver)).collect();
    for (name, first) in [("LD_LIBRARY_PATH", libraries), ("PATH", vec![SOURCES.into()])] {
        let rest = std::env::var_os(name).unwrap_or_default();
        let folders = first.into_iter().chain(std::env::split_paths(&rest));
        command.env(name, std::env::join_paths(folders).unwrap());
    }
    cpu
}
