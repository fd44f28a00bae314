//! Runs the multi-rank tests under the sanitizers, and on an emulated Arm processor.

use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use test_launch::workspace;

use crate::cargo::{self, succeed};

#[derive(Clone, Copy, ValueEnum)]
enum Tool {
    /// ThreadSanitizer, on the thread back end
    Thread,
    /// AddressSanitizer, on the thread back end
    Address,
    /// qemu for 64-bit Arm, on the thread back end and in the simulator
    Arm,
}

#[derive(clap::Args)]
pub struct Options {
    /// The tools to use [default: all]
    tools: Vec<Tool>,
    /// Test this crate only
    #[arg(short, long)]
    package: Option<String>,
}

impl Tool {
    fn needs(self) -> &'static str {
        match self {
            Self::Thread => "ThreadSanitizer needs the component rust-src",
            Self::Address => "AddressSanitizer needs a toolchain with the sanitizers' runtimes",
            Self::Arm => {
                "Arm needs Rust's target aarch64-unknown-linux-gnu, and Debian's qemu-user, \
                 gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
            }
        }
    }

    /// Completes a call of `cargo test`.
    fn configure(self, test: &mut Command) -> &mut Command {
        let sanitizer = match self {
            Self::Thread => {
                // The standard library's own locks must be instrumented, or they look like races.
                test.arg("-Zbuild-std");
                "thread"
            }
            Self::Address => "address",
            Self::Arm => {
                let setting = |name| format!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{name}");
                return test
                    .args(["--target", "aarch64-unknown-linux-gnu", "--lib"])
                    .env(setting("LINKER"), "aarch64-linux-gnu-gcc")
                    .env(setting("RUNNER"), "qemu-aarch64 -L /usr/aarch64-linux-gnu");
            }
        };
        // Some tests ask for absurd sizes, and expect an error.
        let options = "allocator_may_return_null=1 halt_on_error=1";
        test.envs([("RUSTC_BOOTSTRAP", "1"), ("TSAN_OPTIONS", options), ("ASAN_OPTIONS", options)])
            .env("RUSTFLAGS", format!("-Zsanitizer={sanitizer}"))
            .env("CARGO_TARGET_DIR", workspace().join("target").join(sanitizer))
            // With a target named, build scripts and macros are left uninstrumented.
            .args(["--target", "host-tuple", "--", "::threads"])
            // These leak on purpose.
            .args(["--skip", "a_forgotten_request"])
    }
}

pub fn run(Options { tools, package }: &Options) -> Result<()> {
    let tools = if tools.is_empty() { Tool::value_variants() } else { tools };
    tools.iter().try_for_each(|tool| {
        let mut test = cargo::command(None, "test --quiet --no-fail-fast --test ranks");
        match package {
            Some(package) => test.args(["--package", package]),
            None => test.args(["--workspace", "--exclude", "hpc-benches"]),
        };
        succeed(tool.configure(&mut test))
            .with_context(|| format!("a test or its build has failed ({})", tool.needs()))
    })
}
