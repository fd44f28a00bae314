//! The resident memory of large simulated jobs, each in a process of its own.
#![cfg(target_os = "linux")]

use std::process::Command;

fn peak_kib(program: &str, ranks: usize, layout: &str) -> u64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scaling"));
    let output = command.args(["memory", program, &ranks.to_string(), layout]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout).unwrap();
    print!("{program}, {layout}: {report}");
    report.split(' ').next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "it takes a minute; the next test has the same bound for each rank"]
fn sixteen_thousand_ranks_hold_a_split_a_window_ghosts_and_a_file_in_2_gib() {
    assert!(peak_kib("objects", 16_384, "in a row") < 2 << 20);
}

/// A table of all ranks on each would add 6 KiB to the later slope for each word of its entries. Jobs of
/// up to 256 ranks may keep such tables.
#[test]
fn the_memory_for_each_rank_stays_level_on_any_layout() {
    for (program, layout) in
        [("objects", "in a row"), ("objects", "at random"), ("tables", "in turn")]
    {
        let [few, more, many] = [384, 640, 1152].map(|ranks| peak_kib(program, ranks, layout));
        let [early, late] = [(more - few) / 256, (many - more) / 512];
        assert!(
            late < 128 && late <= early + 5,
            "from {early} to {late} KiB for each further rank"
        );
    }
}

/// A rank's resident memory holds all shared pages that it has read, so all of the node's count.
#[test]
fn a_further_comm_adds_under_2_mib_to_a_node_of_64() {
    let [one, nine] = ["1", "9"].map(|comms| peak_kib(comms, 64, "in a row"));
    assert!(nine < one + 8 * 2048);
}

#[test]
#[ignore = "it takes a minute, and gigabytes"]
fn sixty_five_thousand_ranks_split_reduce_and_exchange_in_8_gib() {
    assert!(peak_kib("exchanges", 65_536, "in a row") < 8 << 20);
}
