//! Snapshots for other programs to judge. `check_ours.py` has the expected values.

use std::path::Path;

use hpc_comm::{BoxError, Comm, Sim};
use hpc_rma_aggr::half::f16;
use hpc_rma_aggr::hdf5::{Reader, Snapshot};
use hpc_rma_aggr::ndarray::{Array3, ArrayView1, s};
use hpc_rma_aggr::num_complex::Complex;
use hpc_rma_aggr::{Block, Config};

const MANY: usize = 3000;

fn write_all(comm: &Comm, folder: &Path) -> Result<(), BoxError> {
    let new = || Snapshot::new(comm, &Config::new().sync(false));
    let own = [0..2, 2..2, 2..5][comm.rank()].clone();
    let rows = || own.clone();
    macro_rules! with_types {
        ($($type:ty),*) => {
            new()$(
                .rows(stringify!($type), Vec::from_iter(rows().map(|row| (row as i8 - 2) as $type)))
                .attribute("/", stringify!($type), <$type>::MAX)
            )*
        };
    }
    with_types!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64)
        .rows("f16", Vec::from_iter(rows().map(|row| f16::from_f32(row as f32 - 2.0))))
        .rows("bool", Vec::from_iter(rows().map(|row| row == 3)))
        .rows("c64", Vec::from_iter(rows().map(|row| Complex::new(row as f32, 0.5))))
        .rows("c128", Vec::from_iter(rows().map(|row| [[Complex::new(0.1, row as f64); 2]; 3])))
        .attribute("c64", "pole", Complex::new(1.0, -2.0))
        .create(folder.join("types.h5"))?;

    let mut many = new().attribute("/", "long", "é".repeat(100_000));
    for index in 0..MANY {
        let (name, labels) = (format!("all/{index}"), vec![index.to_string(); 25]);
        many = many.rows(&name, vec![index; own.len()]).attribute(&name, "labels", labels);
    }
    many.create(folder.join("many.h5"))?;
    let mut file = Reader::open(comm, &Config::new(), folder.join("many.h5"))?;
    for index in 0..MANY {
        assert_eq!(file.row_range::<usize>(&format!("all/{index}"), 0..5)?, [index; 5]);
    }
    assert_eq!(file.attribute::<Vec<String>>("all/0", "labels")?, ["0"; 25]);

    // Each point holds its own x, y and z.
    let (origin, spacing) = ([30.0, 20.0, 10.0], [0.5, 2.0, 1.0]);
    let place = |axis: usize, index: usize| origin[axis] + spacing[axis] * index as f64;
    let points =
        Array3::from_shape_fn((3, 5, 4), |(k, j, i)| [place(2, i), place(1, j), place(0, k)]);
    let (block, view) =
        (Block::new(&[3, 5, 4], &[0..3, rows(), 0..4]), points.slice(s![.., rows(), ..]));
    new()
        .vtk_image([3, 5, 4], origin, spacing)
        .array("VTKHDF/PointData/place", &block, view)
        .create(folder.join("volume.vtkhdf"))?;
    let plane = points.slice(s![0, rows(), ..]).mapv(|[x, y, _]| [x, y, 0.0]);
    new()
        .vtk_image([5, 4], [20.0, 10.0], [2.0, 1.0])
        .array("VTKHDF/PointData/place", &Block::new(&[5, 4], &[rows(), 0..4]), &plane)
        .create(folder.join("plane.vtkhdf"))?;

    let positions = Vec::from_iter(rows().map(|row| [row as f64 + 0.5, 1.0, 2.0]));
    let ids = Vec::from_iter(rows().map(|row| 10 + row as u64));
    let particles = new().vtk_particles(&positions).rows("VTKHDF/PointData/place", &positions);
    particles.create(folder.join("particles.vtkhdf"))?;
    new()
        .gadget_header(0.25, 8.0, [0.0, 1.5, 0.0, 0.0, 0.0, 0.0])
        .rows("PartType1/Coordinates", &positions)
        .rows("PartType1/Velocities", vec![[1.0_f32, 2.0, 3.0]; ids.len()])
        .rows("PartType1/ParticleIDs", &ids)
        .create(folder.join("gadget.hdf5"))?;
    Ok(())
}

#[test]
fn h5py_h5dump_vtk_and_yt_read_our_files() {
    let folder = tempfile::tempdir().unwrap();
    Sim::new(3).ranks_per_node(2).run(|comm| write_all(comm, folder.path())).unwrap();
    crate::python("check_ours.py", folder.path());
}

#[test]
#[ignore = "it writes 4.3 GiB"]
fn a_dataset_may_pass_4_gib() {
    let (folder, row) = (tempfile::tempdir().unwrap(), Vec::from_iter(0..1_u32 << 20));
    let (row, path) = (ArrayView1::from(&row), folder.path().join("large.h5"));
    let program = |comm: &Comm| {
        let rows = row.broadcast((550, row.len())).unwrap();
        let snapshot = Snapshot::new(comm, &Config::new().sync(false));
        snapshot.rows("large", rows).rows("later", &[comm.rank()]).create(&path)?;
        let mut file = Reader::open(comm, &Config::new(), &path)?;
        assert_eq!(file.row_range::<u32>("large", 1099..1100)?, row.to_vec());
        assert_eq!(file.rows::<usize>("later")?, [comm.rank()]);
        Ok(())
    };
    Sim::new(2).run(program).unwrap();
    crate::python("check_large.py", folder.path());
}
