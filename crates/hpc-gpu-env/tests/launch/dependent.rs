//! A project of a user's, which depends on this crate and makes its own choices for `cudarc`.

use std::path::Path;
use std::process::Command;

use test_launch::{Check, Launcher, checks, workspace};

use crate::conditions::{on_threads, only_if};
use crate::doubles::{installation, uuid};

const MANIFEST: &str = r#"
[package]
name = "gpu-dependent"
edition = "2024"

[features]
linked = ["cudarc/dynamic-linking"]

[dependencies]
cudarc = { version = "0.19", default-features = false, features = ["std", "driver", "cuda-12060"] }
hpc-gpu-env = { path = CRATE }

[profile.dev]
debug = false

[workspace]
"#;

const MAIN: &str = r#"
const _: () = assert!(cudarc::driver::sys::CUDA_VERSION == 12060);

fn main() -> std::process::ExitCode {
    hpc_gpu_env::hpc_comm::run(|comm| {
        let gpu = hpc_gpu_env::find_private_gpu(comm)?.ok_or("no GPU")?;
        let context: std::sync::Arc<cudarc::driver::CudaContext> = gpu.open_context()?;
        println!("{} {}", context.ordinal(), gpu.uuid);
        Ok(())
    })
}
"#;

pub fn checks() -> Vec<Check> {
    only_if(on_threads, checks![a_project_can_pin_its_own_cuda_version])
}

fn a_project_can_pin_its_own_cuda_version(launcher: &Launcher) {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let project = scratch.join("gpu-dependent");
    std::fs::create_dir_all(project.join("src")).unwrap();
    let manifest =
        MANIFEST.replace("CRATE", &serde_json::json!(env!("CARGO_MANIFEST_DIR")).to_string());
    std::fs::write(project.join("Cargo.toml"), manifest).unwrap();
    std::fs::write(project.join("src/main.rs"), MAIN).unwrap();
    std::fs::copy(workspace().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();

    // In the workspace's target directory, most of the dependencies have been built already.
    let target = scratch.parent().unwrap();
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(arguments)
            .env("CARGO_NET_OFFLINE", "true")
            .current_dir(&project)
            .env("CARGO_TARGET_DIR", target);
        let output = cargo.env_remove("CUDARC_CUDA_VERSION").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let tree = cargo(&["tree"]);
    assert!(tree.contains("nvml-wrapper") && !tree.contains("clap"), "{tree}");

    // Linking CUDA takes functions out of `cudarc`. The stand-in serves as the library to link.
    for features in ["", "linked"] {
        cargo(&[
            "rustc",
            "--features",
            features,
            "--",
            "-L",
            installation("whole").to_str().unwrap(),
        ]);
        // Built for CUDA 12, `cudarc` itself would give both instances their parent's UUID.
        let job = launcher
            .job(2, target.join("debug/gpu-dependent"))
            .env("LD_LIBRARY_PATH", installation("whole"))
            .env("CUDA_VISIBLE_DEVICES", format!("{},{}", uuid(8), uuid(9)))
            .env("DOUBLE_MIG", "1")
            .env("DOUBLE_CONTEXTS", "0");
        let output = job.run().expect_success();
        let mut lines = Vec::from_iter(output.lines());
        lines.sort_unstable();
        assert_eq!(lines, [format!("0 {}", uuid(8)), format!("1 {}", uuid(9))]);
    }
}
