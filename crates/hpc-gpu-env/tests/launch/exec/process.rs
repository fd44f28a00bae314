//! The program starts as if there were no wrapper.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use test_launch::{Check, Launcher, checks};

use super::by_hand::{WRAPPER, end, expect_failure, new_job, outputs, place, run, spawn, wrapper};
use crate::conditions::{on_threads, only_if};
use crate::doubles;

pub fn checks() -> Vec<Check> {
    only_if(
        on_threads,
        checks![
            arguments_and_variables_pass_untouched,
            the_status_and_the_process_are_the_programs,
            descriptors_and_signals_are_inherited,
            a_program_that_cannot_run_fails_every_rank
        ],
    )
}

fn arguments_and_variables_pass_untouched(_: &Launcher) {
    let words: [&[u8]; 7] = [b"", b"a  b", b"$HOME;*'\"", b"--", b"--help", b"--bind", b"\xff\xfe"];
    for start in [&["--", "printf", "%s|"][..], &["printf", "%s|"]] {
        let output = wrapper("", start).args(words.map(OsStr::from_bytes)).output().unwrap();
        assert_eq!(output.stdout, [words.join(&b'|'), b"|".to_vec()].concat(), "{output:?}");
    }
    let variables = |mut command: std::process::Command| {
        let output = command.env("ODD", OsStr::from_bytes(b"\xff=\n")).output().unwrap().stdout;
        std::collections::BTreeSet::from_iter(output.split(|&byte| byte == b'\n').map(Vec::from))
    };
    let plain = variables(doubles::command("env", "SEES=3"));
    assert_eq!(variables(wrapper("SEES=3,2", &["env"])), plain);
}

fn the_status_and_the_process_are_the_programs(_: &Launcher) {
    let child = spawn(&mut wrapper("", &["sh", "-c", "echo $$; exit 42"]));
    let (id, end) = (child.id(), end(child));
    assert_eq!((end.status, end.stdout), (Some(42), id.to_string()));
    let status = wrapper("", &["sh", "-c", "kill -TERM $$"]).status().unwrap();
    assert_eq!(status.signal(), Some(libc::SIGTERM));
}

fn descriptors_and_signals_are_inherited(_: &Launcher) {
    let signals = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"];
    let odd = "exec 7</dev/null <&-; exec env --ignore-signal=PIPE,HUP,CHLD --block-signal=USR1";
    for program in [&signals[..], &["ls", "/proc/self/fd"]] {
        let seen = ["exec", odd].map(|start| {
            let job = new_job();
            let rank = |rank, wrapper: &[&str]| {
                let mut shell = doubles::command("sh", &place(&job, rank, 2));
                spawn(
                    shell
                        .args(["-c", &format!("{start} \"$@\""), "sh"])
                        .args(wrapper)
                        .args(program),
                )
            };
            let wrapped = [WRAPPER, "exec", "--"];
            let ends = [rank(0, &[]), rank(0, &wrapped), rank(1, &wrapped)].map(end);
            assert_eq!(outputs(&ends), [&ends[0].stdout; 3]);
            ends[0].stdout.clone()
        });
        assert_ne!(seen[0], seen[1]);
    }
}

fn a_program_that_cannot_run_fails_every_rank(_: &Launcher) {
    let beside_a_good_one = |program| run(&[("", &["echo", "started"]), ("", &[program])]);
    let cause = r#"rank 1 failed: cannot run "no-such-program": it is not in the PATH"#;
    expect_failure(&beside_a_good_one("no-such-program"), 127, cause);
    expect_failure(&beside_a_good_one("/etc/passwd"), 126, "Permission denied");
    expect_failure(&beside_a_good_one("/etc"), 126, "is a directory");

    // A child writes it, since no process can run a file that a thread here has open as it forks.
    let folder = tempfile::tempdir().unwrap();
    let mut shell = doubles::command("sh", "");
    shell.args(["-c", "echo echo started >no-format; chmod +x no-format"]).current_dir(&folder);
    assert!(shell.status().unwrap().success());
    let end = end(spawn(wrapper("", &["no-format"]).current_dir(&folder)));
    expect_failure(&[end], 126, "Exec format error");
}
