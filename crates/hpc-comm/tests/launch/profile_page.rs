//! The profile's page, in a real browser.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use hpc_comm::{CostModel, Sim};
use serde_json::Value;
use test_launch::{Check, Launcher, Scenario, checks};

const MARKUP: &str = "</th></svg><img src=x onerror=alert(1)><script>alert(2)</script>\" &amp;";

pub const SCENARIOS: &[Scenario] = &[("large profile", large_profile)];

pub fn checks() -> Vec<Check> {
    let has_browser = |on: &Launcher| {
        on.mpi.is_none() && Command::new("chromium").arg("--version").output().is_ok()
    };
    vec![checks![the_page_of_4096_ranks_is_readable_and_names_stay_text][0].only_if(has_browser)]
}

/// A grid of 64 by 64 ranks, of which one is late.
fn large_profile() -> ExitCode {
    let job = Sim::new(4096).ranks_per_node(128).predict(&CostModel::new(), |comm| {
        let (rank, _step) = (comm.rank(), comm.region("step"));
        let forces = comm.region(MARKUP);
        comm.simulate_work(Duration::from_micros(if rank == 2750 {
            9000
        } else {
            2000 + rank as u64 / 4
        }));
        drop(forces);
        let _halo = comm.region(&"halo ".repeat(100));
        for distance in [1, 64, 1024] {
            let sent = comm.isend((rank + distance) % 4096, vec![0_u8; 4096 / distance])?;
            comm.recv::<u8>((rank + 4096 - distance) % 4096)?;
            sent.wait()?;
        }
        Ok(())
    });
    job.map(|_| ExitCode::SUCCESS).unwrap()
}

/// Loads the page in a frame, and returns what `profile-page.js` has measured there.
fn measure(folder: &Path) -> Value {
    let frame = format!(
        "<iframe src=profile.html width=1280 height=800></iframe><script>{}</script>",
        include_str!("profile-page.js")
    );
    std::fs::write(folder.join("frame.html"), frame).unwrap();
    let mut browser = Command::new("timeout");
    browser.args(
        "60 chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync"
            .split(' '),
    );
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    browser.args([
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]);
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", folder.join("browser").display()));
    let output = browser.arg(folder.join("frame.html")).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let measured = text.split("@@").nth(1).unwrap_or_else(|| panic!("{output:?}"));
    serde_json::from_str(measured).unwrap()
}

fn the_page_of_4096_ranks_is_readable_and_names_stay_text(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    launcher
        .scenario(1, "large profile")
        .env("HPC_PROFILE_DIR", folder.path())
        .run()
        .expect_success();
    let page = measure(folder.path());
    let names = page["names"].as_array().unwrap();
    assert_eq!(names.iter().filter(|&name| name == MARKUP).count(), 2, "{page}");
    assert!(
        page["findings"][1]
            .as_str()
            .unwrap()
            .contains(&format!("rank 2750, which was late in \"step/{MARKUP}\""))
    );
    assert_eq!([&page["foreign"], &page["overflow"], &page["nodes"]], [0, 0, 32], "{page}");
    assert!(page["darkest"].as_str().unwrap().starts_with("rank 2750: "), "{page}");
    assert!(
        page["smallest"].as_f64().unwrap() >= 4.0 && page["pairs"].as_u64().unwrap() >= 4 * 128,
        "{page}"
    );
}
