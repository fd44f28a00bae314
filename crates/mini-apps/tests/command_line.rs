//! The program as a user runs it, on threads.

use std::process::Command;

const TIDY: &str = "%%MatrixMarket matrix coordinate real symmetric
% a comment
3 3 5
1 1 2
2 1 -1
2 2 3
3 2 -1
3 3 4
";

/// The first line of the output, or else the error.
fn run(arguments: &[&str]) -> Result<String, String> {
    run_on("2", arguments)
}

fn run_on(ranks: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mini-apps"));
    let output = command.args(arguments).env("HPC_RANKS", ranks).output().unwrap();
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out.lines().next().unwrap().to_owned()) } else { Err(error) }
}

fn solve(text: &str) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    run(&["cg", file.path().to_str().unwrap()])
}

#[test]
fn each_app_reports_its_result() {
    assert!(run(&["cg", "--edge", "4"]).unwrap().starts_with("64 rows"));
    assert!(run(&["md", "--cells", "3", "--epochs", "2"]).unwrap().contains("atoms, energy from"));
    assert!(run(&["fft", "4", "3", "2"]).unwrap().contains("e-1"));
    assert!(run(&["md", "--cells", "2"]).unwrap_err().contains("--cells"));
}

#[test]
fn a_prediction_gives_the_result_of_a_real_run() {
    let predicted = run(&["cg", "--edge", "6", "--predict", "3", "--ranks-per-node", "10"]);
    assert_eq!(predicted.unwrap(), run(&["cg", "--edge", "6"]).unwrap());
    assert!(run(&["fft", "--predict", "0"]).unwrap_err().contains("ranks"));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let expected = solve(TIDY);
    assert!(expected.as_ref().unwrap().starts_with("3 rows, 3 iterations"), "{expected:?}");
    for text in [
        TIDY.replace('\n', "\r\n"),
        TIDY.replace('\n', "\r"),
        TIDY.replace('\n', " \n\n "),
        TIDY.replace(' ', " \t"),
        TIDY.replace("real", "integer"),
        TIDY.to_uppercase(),
        format!("\u{feff}{}", TIDY.trim_end()),
    ] {
        assert_eq!(solve(&text), expected, "{text:?}");
    }
}

#[test]
fn a_bad_file_gets_an_error_that_names_the_cause() {
    for (text, cause) in [
        (String::new(), "must start with"),
        (TIDY.replace("real", "pattern"), "`real` or `integer`"),
        (TIDY[..48].to_owned(), "the rows, columns and entries"),
        (TIDY.replace("3 3 5", "3 3 99999999999"), "announces 99999999999 entries, but has 5"),
        (TIDY.replace("3 3 5", "3 4 5"), "not square"),
        (TIDY.replace("3 3 5", "99999999999 99999999999 5"), "rows empty"),
        (TIDY.replace("3 2 -1", "4 2 -1"), "(4, 2) is outside"),
        (TIDY.replace("3 2 -1", "18446744073709551615 2 -1"), "is outside"),
        (TIDY.replace("2 2 3", "2 2 1e200"), "add up to inf"),
        (TIDY.replace("2 2 3", "2 2 3,5"), "an entry is not"),
        (TIDY.replace("2 2 3", "2 2 -30"), "not positive definite"),
    ] {
        let error = solve(&text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_snapshot_restarts_on_other_ranks_and_opens_in_yt() {
    const SCRIPT: &str = "
import numpy, yt
def load(name):
    snapshot = yt.load(name)
    atoms = snapshot.all_data()
    order = atoms['all', 'ParticleIDs'].argsort()
    assert abs(snapshot.current_time.to('code_time').d - 0.16) < 1e-12 and len(order) > 50
    return [atoms['all', field].d[order] for field in ['ParticleIDs', 'Coordinates', 'Velocities']]
for whole, halves in zip(load('whole.hdf5'), load('halves.hdf5')):
    numpy.testing.assert_allclose(whole, halves, rtol=0, atol=1e-9)
";
    let folder = tempfile::tempdir().unwrap();
    let [whole, halves] = ["whole.hdf5", "halves.hdf5"].map(|name| folder.path().join(name));
    let [whole, halves] = [&whole, &halves].map(|path| path.to_str().unwrap());
    let expected =
        run_on("1", &["md", "--cells", "4", "--epochs", "4", "--snapshot", whole]).unwrap();
    run_on("2", &["md", "--cells", "4", "--epochs", "2", "--snapshot", halves]).unwrap();
    let found =
        run_on("3", &["md", "--restart", halves, "--epochs", "2", "--snapshot", halves]).unwrap();
    let atoms_and_energy = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        [words[0].to_owned(), words[words.len() - 1].to_owned()]
    };
    assert_eq!(atoms_and_energy(&found), atoms_and_energy(&expected));
    assert!(run(&["md", "--restart", "Cargo.toml"]).unwrap_err().contains("not an HDF5 file"));
    if let Some(mut python) = test_launch::python() {
        let output = python.args(["-c", SCRIPT]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn the_profile_has_the_phases_of_the_physics_beside_the_calls() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mini-apps"));
    command.args(["md", "--cells", "3", "--epochs", "2"]);
    let output = command.env("HPC_RANKS", "2").env("HPC_PROFILE", "on").output().unwrap();
    let table = String::from_utf8(output.stderr).unwrap();
    let count = |name: &str| {
        let line = table.lines().find_map(|line| line.trim_start().strip_prefix(name));
        line.unwrap_or_else(|| panic!("{name}: {table}")).split_whitespace().next().unwrap()
    };
    let names = ["forces", "GhostPlan::forward", "GhostPlan::reverse", "migrate", "allreduce"];
    assert_eq!(names.map(count), ["20", "20", "20", "2", "1"]);
}
