//! The solution, and that it has the same bits however it is computed.

use test_launch::Launcher;

use crate::{assert_same_arrays, cavity, load, load_dataset};

// Ghia, Ghia and Shin, J. Comput. Phys. 48 (1982) 387-411, tables I and II at Re = 100, from public
// transcriptions that agree. Velocities are over the lid's speed.
/// (y, u) on the line x = 0.5.
#[rustfmt::skip]
const GHIA_U: [(f64, f64); 15] = [
    (0.9766, 0.84123), (0.9688, 0.78871), (0.9609, 0.73722), (0.9531, 0.68717),
    (0.8516, 0.23151), (0.7344, 0.00332), (0.6172, -0.13641), (0.5000, -0.20581),
    (0.4531, -0.21090), (0.2813, -0.15662), (0.1719, -0.10150), (0.1016, -0.06434),
    (0.0703, -0.04775), (0.0625, -0.04192), (0.0547, -0.03717),
];
/// (x, v) on the line y = 0.5.
#[rustfmt::skip]
const GHIA_V: [(f64, f64); 15] = [
    (0.9688, -0.05906), (0.9609, -0.07391), (0.9531, -0.08864), (0.9453, -0.10313),
    (0.9063, -0.16914), (0.8594, -0.22445), (0.8047, -0.24533), (0.5000, 0.05454),
    (0.2344, 0.17527), (0.2266, 0.17507), (0.1563, 0.16077), (0.0938, 0.12317),
    (0.0781, 0.10890), (0.0703, 0.10091), (0.0625, 0.09233),
];

pub fn centre_lines_match_ghia(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let summary = cavity(launcher, 2, folder.path(), "--out .").run().expect_success();
    for phrase in
        ["Rank 1: ", "runs on the CPU", "128 x 128 cells at Re 100", "0 to 20000", "Tracers  2048"]
    {
        assert!(summary.contains(phrase), "{phrase:?} is not in {summary}");
    }

    let velocity = load(&folder.path().join("velocity.npy"), &[128, 128, 2]);
    let at = |x: usize, y: usize, axis: usize| velocity[(y * 128 + x) * 2 + axis];
    // Each centre line runs between two rows of cell centres.
    let u = Vec::from_iter((0..128).map(|y| (at(63, y, 0) + at(64, y, 0)) / 2.0));
    let v = Vec::from_iter((0..128).map(|x| (at(x, 63, 1) + at(x, 64, 1)) / 2.0));
    for (line, table) in [(u, GHIA_U), (v, GHIA_V)] {
        for (place, expected) in table {
            let centres = place * 128.0 - 0.5;
            let (lower, part) = (centres as usize, centres.fract());
            let found = (1.0 - part) * line[lower] + part * line[lower + 1];
            assert!((found - expected).abs() < 0.01, "at {place}: {found}, not {expected}");
        }
    }

    let mass: f64 = load_dataset(folder.path(), "lattice", &[9, 128, 128]).iter().sum();
    assert!((mass / (128.0 * 128.0) - 1.0).abs() < 1e-9, "the mass is {mass}");
    let picture = png::Decoder::new(std::io::Cursor::new(
        std::fs::read(folder.path().join("flow.png")).unwrap(),
    ));
    assert_eq!(picture.read_info().unwrap().info().size(), (512, 512));
}

pub fn files_do_not_depend_on_the_ranks(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    let run = |launcher, ranks, out: &str| {
        let options = format!("--size 23 --re 40 --steps 600 --out {out}");
        cavity(launcher, ranks, folder.path(), &options).run().expect_success();
        folder.path().join(out)
    };
    let serial = run(&Launcher::THREADS, 1, "serial");
    for ranks in 1..=5 {
        assert_same_arrays(&serial, &run(launcher, ranks, &ranks.to_string()));
    }

    let tracers = load_dataset(&serial, "tracers", &[2048, 3]);
    for (id, row) in tracers.chunks(3).enumerate() {
        assert_eq!(row[0], id as f64);
        assert!(row[1..].iter().all(|at| (0.0..=1.0).contains(at)), "{row:?}");
    }
    // They start at y = 0.75, and the vortex carries some down through the other ranks' blocks.
    assert!(tracers.chunks(3).any(|row| row[2] < 0.45));
}

pub fn ranks_may_own_no_cells(launcher: &Launcher) {
    let folder = tempfile::tempdir().unwrap();
    for (launcher, ranks) in [(&Launcher::THREADS, 1), (launcher, 5)] {
        let options = format!("--size 4 --re 2 --steps 50 --out {ranks}");
        cavity(launcher, ranks, folder.path(), &options).run().expect_success();
    }
    assert_same_arrays(&folder.path().join("1"), &folder.path().join("5"));
}

pub fn vtk_opens_the_checkpoint(launcher: &Launcher) {
    const SCRIPT: &str = "
import numpy
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader
reader = vtkHDFReader()
reader.SetFileName('checkpoint.vtkhdf')
reader.Update()
image = reader.GetOutput()
velocity = vtk_to_numpy(image.GetPointData().GetArray('velocity')).reshape(8, 8, 3)
assert (velocity[..., :2] == numpy.load('velocity.npy')).all() and velocity.any()
assert image.GetBounds() == (1 / 16, 15 / 16, 1 / 16, 15 / 16, 0, 0)
";
    let Some(mut python) = test_launch::python() else { return };
    let folder = tempfile::tempdir().unwrap();
    cavity(launcher, 2, folder.path(), "--size 8 --re 5 --steps 100 --out .")
        .run()
        .expect_success();
    assert!(python.args(["-c", SCRIPT]).current_dir(&folder).status().unwrap().success());
}
