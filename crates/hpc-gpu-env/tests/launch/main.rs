//! Whole processes: the real discovery code, against stand-ins for the vendors' libraries.

#[cfg(target_os = "linux")]
mod conditions;
#[cfg(target_os = "linux")]
mod contexts;
#[cfg(target_os = "linux")]
mod dependent;
#[cfg(target_os = "linux")]
mod doubles;
#[cfg(target_os = "linux")]
mod drivers;
#[cfg(target_os = "linux")]
mod exec;
#[cfg(target_os = "linux")]
mod program;
#[cfg(target_os = "linux")]
mod vendors;

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    let scenarios: [test_launch::Scenario; 4] = [
        ("program", program::start),
        ("round trip", contexts::round_trip),
        ("own", contexts::open_own),
        ("stored", contexts::open_stored),
    ];
    let checks = [
        drivers::checks(),
        program::checks(),
        contexts::checks(),
        dependent::checks(),
        vendors::checks(),
        exec::checks(),
    ];
    test_launch::main(&scenarios, checks.concat())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("skipped: the stand-ins for the vendors' libraries need Linux");
}
