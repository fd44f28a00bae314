//! Runs jobs on the file system of `quirks.c`. The demo's tests use it too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use test_launch::Job;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = test_launch::workspace().join("crates/hpc-rma-aggr/tests/launch/quirks.c");
    let name = concat!(env!("CARGO_PKG_NAME"), "-quirks.so");
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-o"]).args([&library, &source]).arg("-ldl");
    assert!(cc.status().unwrap().success(), "cannot compile {source:?}");
    library
});

/// `quirks` are words such as `fchmod=1`.
pub fn with_quirks(job: Job, quirks: &str) -> Job {
    let variables =
        String::from_iter(quirks.split_whitespace().map(|word| format!(" QUIRK_{word}")));
    let script = format!(r#"export LD_PRELOAD="$LD_PRELOAD $QUIRKS"{variables}"#);
    job.env("QUIRKS", &*LIBRARY).on_each_rank(&script)
}
