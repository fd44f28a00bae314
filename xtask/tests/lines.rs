//! Each mini-app's parallel half takes at most a third of its twin's lines. Both are formatted alike.

fn lines_of_code(path: &str) -> usize {
    let text = std::fs::read_to_string(test_launch::workspace().join(path)).unwrap();
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//")).count()
}

#[test]
fn the_mini_apps_are_a_third_as_long_as_their_twins() {
    for app in ["cg", "md", "fft"] {
        let ours = lines_of_code(&format!("crates/mini-apps/src/{app}/parallel.rs"));
        let twin = lines_of_code(&format!("benches/benches/apps/twins/{app}.rs"));
        println!("{app}: {ours} lines, and {twin} on plain MPI");
        assert!(3 * ours <= twin, "{app} has {ours} lines, and its twin {twin}");
    }
}
