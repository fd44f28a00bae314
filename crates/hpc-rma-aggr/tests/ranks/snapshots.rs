//! HDF5 snapshots, written and read back. Other programs judge them in the test `tools`.

use std::fs;
use std::ops::Range;

use hpc_comm::testing::RankTest;
use hpc_comm::{BoxError, Comm, ErrorKind, rank_tests};
use hpc_rma_aggr::half::f16;
use hpc_rma_aggr::hdf5::{Dtype, Reader, Series, Snapshot};
use hpc_rma_aggr::ndarray::{Array2, Array3, Ix2, s};
use hpc_rma_aggr::num_complex::Complex;
use hpc_rma_aggr::{Block, Config};
use hpc_strided::{DistributedArray, Distribution, Ghosts};

use crate::support::{Folder, Outcome, refusal, small};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        any_split_gives_the_stored_file,
        the_stored_file_reads_in_any_blocks,
        the_stored_file_lists_its_contents,
        scalar_datasets_and_complex_and_half_attributes_come_back,
        a_distributed_arrays_interior_is_written,
        a_series_plans_again_only_when_a_shape_changes,
        a_flipped_bit_is_found_whenever_the_blocks_cover_the_dataset,
        mistakes_in_a_snapshot_keep_the_old_file,
        differences_between_ranks_are_named,
        mistakes_in_reading_leave_the_reader_usable,
        what_is_no_whole_hdf5_file_is_named,
        a_reader_keeps_the_file_that_it_opened,
    ]
}

const SHAPE: [usize; 3] = [5, 4, 6];
const ROWS: usize = 7;
/// The first release of the format wrote it, as `sample` does.
const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hdf5/sample.h5");

fn field() -> Array3<f32> {
    Array3::from_shape_fn(SHAPE, |(i, j, k)| (100 * i + 10 * j + k) as f32 + 0.5)
}

fn part_of_field(ranges: &[Range<usize>; 3]) -> Vec<f32> {
    let [i, j, k] = ranges.clone();
    field().slice(s![i, j, k]).iter().copied().collect()
}

fn position(row: usize) -> [f64; 3] {
    [1.0, -0.1, 1e100].map(|scale| scale * row as f64)
}

/// This rank's part of `len` things, cut at random. It is often empty.
fn cut(comm: &Comm, len: usize, seed: u64) -> Range<usize> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut ends = Vec::from_iter((1..comm.size()).map(|_| rng.usize(..=len)).chain([0, len]));
    ends.sort_unstable();
    ends[comm.rank()]..ends[comm.rank() + 1]
}

fn slab(comm: &Comm, seed: u64) -> [Range<usize>; 3] {
    let (mut ranges, axis) = (SHAPE.map(|len| 0..len), seed as usize % 3);
    ranges[axis] = cut(comm, SHAPE[axis], seed);
    ranges
}

fn sample<'a>(comm: &Comm, config: &Config, field: &'a Array3<f32>, seed: u64) -> Snapshot<'a> {
    let (ranges, rows) = (slab(comm, seed), cut(comm, ROWS, seed));
    let [i, j, k] = ranges.clone();
    Snapshot::new(comm, config)
        .attribute("fields/density", "unit", "g/cm³")
        .array("/fields//density", &Block::new(&SHAPE, &ranges), field.slice(s![i, j, k]))
        .rows("Teilchen/位置", Vec::from_iter(rows.clone().map(position)))
        .rows("Teilchen/is odd", Vec::from_iter(rows.clone().map(|row| row % 2 == 1)))
        .rows("Teilchen/phase", Vec::from_iter(rows.map(|row| Complex::new(row as f32, -1.0))))
        .rows("Teilchen/none", Vec::<[u16; 2]>::new())
        .group("fields/empty")
        .attribute("", "step", u64::MAX)
        .attribute("Header", "Time", 0.25)
        .attribute("Header", "cell", [[1, 2], [3, -4]])
        .attribute("Header", "axes", ["x", "", "ζ"])
        .attribute("Header", "nothing", Vec::<f32>::new())
        .attribute("Header", "periodic", true)
}

fn any_split_gives_the_stored_file(comm: &Comm) -> Outcome {
    let field = field();
    Folder::with(comm, |folder| {
        let configs = [small(50), Config::new().direct_size(40).sync(false), Config::new()];
        for (config, seed) in configs.iter().zip(0..) {
            sample(comm, config, &field, seed).create(folder.join("a.h5"))?;
            sample(comm, config, &field, seed + 4).icreate(folder.join("b.h5"))?.wait()?;
            let stored = fs::read(STORED)?;
            folder.expect(&[("a.h5", &stored), ("b.h5", &stored)])?;
        }
        Ok(())
    })
}

fn the_stored_file_reads_in_any_blocks(comm: &Comm) -> Outcome {
    let mut rng = fastrand::Rng::with_seed(comm.rank() as u64);
    for config in [small(50), Config::new()] {
        let mut file = Reader::open(comm, &config, STORED)?;
        for seed in 0..4 {
            let any = SHAPE.map(|len| rng.usize(..=len / 2)..rng.usize(len / 2..=len));
            for ranges in [any, slab(comm, seed)] {
                let wide: Vec<f64> = file.array("fields/density", &Block::new(&SHAPE, &ranges))?;
                assert_eq!(wide, Vec::from_iter(part_of_field(&ranges).into_iter().map(f64::from)));
            }
        }
        let len = |rank| ROWS / comm.size() + usize::from(rank < ROWS % comm.size());
        let first: usize = (0..comm.rank()).map(len).sum();
        let share = first..first + len(comm.rank());
        let positions = Vec::from_iter(share.clone().map(position));
        assert_eq!(file.rows::<[f64; 3]>("Teilchen/位置")?, positions);
        assert_eq!(file.rows::<f64>("Teilchen/位置")?, positions.as_flattened());
        let odd = Vec::from_iter(share.map(|row| row % 2 == 1));
        assert_eq!(file.rows::<bool>("Teilchen/is odd")?, odd);
        let phases = [2.0, 3.0].map(|re| Complex::new(re, -1.0));
        assert_eq!(file.row_range::<Complex<f64>>("Teilchen/phase", 2..4)?, phases);
        assert_eq!(file.rows::<[u16; 2]>("Teilchen/none")?.len(), 0);
        let mut last = [[0.0; 3]];
        file.array_into("Teilchen/位置", &Block::new(&[ROWS], &[6..7]), &mut last)?;
        assert_eq!(last, [position(6)]);
    }
    Ok(())
}

fn the_stored_file_lists_its_contents(comm: &Comm) -> Outcome {
    let mut file = Reader::open(comm, &Config::new(), STORED)?;
    assert_eq!(file.groups("/")?, ["Header", "Teilchen", "fields"]);
    assert_eq!(
        (file.groups("fields")?, file.datasets("fields/empty")?),
        (vec!["empty".into()], vec![])
    );
    assert_eq!(file.datasets("Teilchen/")?, ["is odd", "none", "phase", "位置"]);
    assert_eq!(file.attributes("fields/density")?, ["unit"]);
    assert_eq!(file.attributes("Header")?, ["Time", "axes", "cell", "nothing", "periodic"]);
    assert_eq!(
        (file.shape("Teilchen/none")?, file.shape("Teilchen/位置")?),
        (vec![0, 2], vec![7, 3])
    );
    assert_eq!(file.dtype("Teilchen/phase")?, Dtype::Complex(8));
    assert_eq!(file.dtype("Teilchen/is odd")?, Dtype::Bool);
    assert_eq!(file.attribute::<u64>("/", "step")?, u64::MAX);
    assert_eq!(file.attribute::<f32>("Header", "Time")?, 0.25);
    assert_eq!(file.attribute::<[[i8; 2]; 2]>("Header", "cell")?, [[1, 2], [3, -4]]);
    assert_eq!(file.attribute::<Vec<f64>>("Header", "cell")?, [1.0, 2.0, 3.0, -4.0]);
    assert_eq!(file.attribute::<Vec<f32>>("Header", "nothing")?.len(), 0);
    assert_eq!(file.attribute::<Vec<String>>("Header", "axes")?, ["x", "", "ζ"]);
    assert_eq!(file.attribute::<String>("fields/density", "unit")?, "g/cm³");
    assert!(file.attribute::<bool>("Header", "periodic")?);
    Ok(())
}

fn scalar_datasets_and_complex_and_half_attributes_come_back(comm: &Comm) -> Outcome {
    let (objects, poles) = (["", "g", "g/a"], |at: usize| [Complex::new(at as f32, -0.5); 2]);
    let (scalar, own) = (Block::new(&[], &[]), vec![7 + comm.rank(); (comm.rank() + 1) % 2]);
    let mut snapshot = Snapshot::new(comm, &small(64)).array("g/a", &scalar, own);
    for (at, object) in objects.into_iter().enumerate() {
        snapshot =
            snapshot.attribute(object, "poles", poles(at)).attribute(object, "half", f16::MAX);
    }
    Folder::with(comm, |folder| {
        snapshot.create(folder.join("a.h5"))?;
        let mut file = Reader::open(comm, &small(64), folder.join("a.h5"))?;
        assert_eq!((file.shape("g/a")?, file.array("g/a", &scalar)?), (vec![], vec![7]));
        for (at, object) in objects.into_iter().enumerate() {
            assert_eq!(file.attribute::<Vec<Complex<f32>>>(object, "poles")?, poles(at));
            assert_eq!(file.attribute::<f64>(object, "half")?, 65504.0);
        }
        Ok(())
    })
}

fn a_distributed_arrays_interior_is_written(comm: &Comm) -> Outcome {
    let value = |i: usize, j: usize| (100 * i + j) as f64;
    let blocks = Distribution::with_grid(&[9, 11], &[0, 0], comm.size())?;
    let mut array =
        DistributedArray::<f64, Ix2>::with_ghosts(comm, &blocks, &[Ghosts::Bounded(1); 2])?;
    let (own, block) = (array.block().to_vec(), Block::new(&[9, 11], array.block()));
    for (index, element) in array.local_mut().indexed_iter_mut() {
        *element = value(own[0].start + index.0, own[1].start + index.1);
    }
    Folder::with(comm, |folder| {
        let (config, path) = (small(64), folder.join("a.h5"));
        Snapshot::new(comm, &config).array("u", &block, array.local()).create(&path)?;
        let all: Vec<f64> = Reader::open(comm, &config, &path)?.row_range("u", 0..9)?;
        assert_eq!(all, Vec::from_iter(Array2::from_shape_fn((9, 11), |(i, j)| value(i, j))));
        Ok(())
    })
}

fn a_series_plans_again_only_when_a_shape_changes(comm: &Comm) -> Outcome {
    Folder::with(comm, |folder| {
        let (mut series, path) = (Series::new(comm, &small(64)), folder.join("a.h5"));
        let mut write = |step: usize, rows_of_last_rank: usize| -> Result<u64, BoxError> {
            let len = if comm.rank() + 1 == comm.size() { rows_of_last_rank } else { 2 };
            let (before, note) = (comm.traffic(), "long ".repeat(step));
            series
                .snapshot()
                .attribute("", "note", &note)
                .rows("a", vec![step; len])
                .create(&path)?;
            let messages = (comm.traffic() - before).messages_sent;
            let mut file = Reader::open(comm, &Config::new(), &path)?;
            let rows = 2 * comm.size() - 2 + rows_of_last_rank;
            assert_eq!(file.shape("a")?, [rows]);
            assert_eq!(file.row_range::<usize>("a", 0..rows)?, vec![step; rows]);
            assert_eq!(file.attribute::<String>("", "note")?, note);
            Ok(messages)
        };
        let [first, second, third] = [write(1, 2)?, write(2, 2)?, write(3, 2)?];
        let [changed, again] = [write(4, 3)?, write(5, 3)?];
        assert_eq!(second, third);
        assert!(comm.size() == 1 || second < first && again < changed, "{first}, {second}");
        Ok(())
    })
}

fn a_flipped_bit_is_found_whenever_the_blocks_cover_the_dataset(comm: &Comm) -> Outcome {
    let mut bytes = fs::read(STORED)?;
    let last = field()[[4, 3, 5]].to_ne_bytes();
    let at = bytes.windows(4).position(|window| window == last).expect("the field is in the file");
    bytes[at] ^= 1;
    Folder::with(comm, |folder| {
        let mut file = Reader::open(comm, &small(64), folder.file("a.h5", &bytes)?)?;
        let mut read = |ranges: [Range<usize>; 3]| {
            file.array::<f64>("fields/density", &Block::new(&SHAPE, &ranges))
        };
        for seed in 0..3 {
            let own = slab(comm, seed);
            let with_ghosts =
                [0, 1, 2].map(|at| own[at].start.saturating_sub(1)..SHAPE[at].min(own[at].end + 1));
            for ranges in [own, with_ghosts, SHAPE.map(|len| 0..len)] {
                let error = refusal(comm, read(ranges), &["a.h5", "fields/density", "checksum"])?;
                assert_eq!(error.kind(), ErrorKind::InvalidData);
            }
        }
        // On several ranks these hold more elements than the dataset, but not all of them.
        read([1..5, 0..4, 0..6])?;
        read([0..5, 0..4, 3..6])?;
        file.rows::<[f64; 3]>("Teilchen/位置")?;
        Ok(())
    })
}

fn mistakes_in_a_snapshot_keep_the_old_file(comm: &Comm) -> Outcome {
    let (rank, ranks) = (comm.rank(), comm.size());
    let (new, one) = (|| Snapshot::new(comm, &small(64)), &[1.0]);
    let own = |len| Block::new(&[len], &[rank..rank + 1]);
    let matrix = Array2::<u8>::zeros((2, 3));
    let mut cases: Vec<(_, &[_])> = vec![
        (new().rows("a/b", one).rows("/a/./b/", one), &["\"a/b\" is used twice"]),
        (new().rows("a", one).group("a"), &["\"a\" is used twice"]),
        (new().rows("a/b", one).rows("a", one), &["\"a\" is used twice"]),
        (new().rows("a", one).attribute("a/b/c", "x", 1), &["\"a\" is a dataset", "a/b/c"]),
        (new().rows("/", one), &["root group"]),
        (new().rows("a\0", one), &["NUL"]),
        (new().group(&"x".repeat(70_000)), &["65000 bytes"]),
        (new().attribute("a", "x", 1).attribute("a", "x", 1), &["\"x\"", "used twice"]),
        (new().attribute("a", "x", vec![0.0; 9000]), &["\"x\"", "make it a dataset"]),
        (new().attribute("a", "x", "a\0b"), &["NUL"]),
        (new().attribute("a", "hpc_crc32", 1), &["kept for the checksum"]),
        (new().array("a", &own(ranks + 1), one), &["\"a\"", "the blocks hold"]),
        (new().array("a", &own(ranks - 1), one), &["\"a\"", "leaves its array"]),
        (new().array("a", &own(ranks), &[1, 2]), &["shape [2] for a block of [1]"]),
        (new().array("a", &Block::new(&[3, 2], &[0..3, 0..2]), &matrix), &["[2, 3]", "[3, 2]"]),
        (new().array("a", &Block::new(&[1; 33], &vec![0..1; 33]), one), &["33 axes"]),
        (new().vtk_particles(&[[0.0; 3]]).rows("VTKHDF/PointData/m", &[1, 2]), &["PointData/m"]),
        (
            new()
                .gadget_header(0.0, 1.0, [0.0; 6])
                .rows("PartType1/a", one)
                .rows("PartType1/b", &[1, 2]),
            &["\"PartType1/b\" has", "but \"PartType1/a\" has"],
        ),
    ];
    if ranks > 1 {
        // The blocks hold as many elements as the array.
        let twice = Block::new(&[ranks], &[rank.max(1)..rank.max(1) + 1]);
        let snapshot = new().rows("a", one).array("b", &twice, &[[1, 2]]).rows("c", one);
        cases.push((snapshot, &["\"b\"", "ranks 0 and 1 overlap at [1, 0]"]));
    }
    Folder::with(comm, |folder| {
        let path = folder.file("a.h5", b"old")?;
        for (snapshot, phrases) in cases {
            refusal(comm, snapshot.create(&path), phrases)?;
        }
        folder.expect(&[("a.h5", b"old")])
    })
}

fn differences_between_ranks_are_named(comm: &Comm) -> Outcome {
    type Add = fn(Snapshot<'static>) -> Snapshot<'static>;
    let cases: [(Add, Add, &[_]); 6] = [
        (|s| s.rows("a", &[1]), |s| s.rows("b", &[1]), &["\"a\" differs", "nothing of that name"]),
        (|s| s.rows("a", &[1_u8]), |s| s.rows("a", &[1_i8]), &["rank 0 has rows of u8", "of i8"]),
        (|s| s.rows("a", &[[1; 2]]), |s| s.rows("a", &[[1; 3]]), &["shape [2]", "shape [3]"]),
        (|s| s.group("a"), |s| s.rows("a", &[1]), &["rank 0 has a group"]),
        (
            |s| s.attribute("g", "t", 0.5),
            |s| s.attribute("g", "t", 0.75),
            &["\"t\"", "0.5", "0.75"],
        ),
        (
            |s| s.array("a", &Block::new(&[4], &[0..0]), &[0; 0]),
            |s| s.array("a", &Block::new(&[5], &[0..0]), &[0; 0]),
            &["shape [4]", "shape [5]"],
        ),
    ];
    Folder::with(comm, |folder| {
        for (usual, odd, phrases) in cases.into_iter().filter(|_| comm.size() > 1) {
            let add = if comm.rank() + 1 == comm.size() { odd } else { usual };
            let outcome = add(Snapshot::new(comm, &small(64))).create(folder.join("a.h5"));
            assert_eq!(refusal(comm, outcome, phrases)?.kind(), ErrorKind::Disagreement);
        }
        folder.expect(&[])
    })
}

fn mistakes_in_reading_leave_the_reader_usable(comm: &Comm) -> Outcome {
    let (mut file, density) = (Reader::open(comm, &small(64), STORED)?, "fields/density");
    refusal(comm, file.rows::<f64>("fields/Density"), &["\"fields/Density\" is not in the file"])?;
    refusal(comm, file.rows::<f64>("fields"), &["\"fields\" is not a dataset"])?;
    refusal(comm, file.datasets(density), &["is not a group"])?;
    refusal(comm, file.rows::<i32>(density), &[density, "f32", "0.5", "i32"])?;
    refusal(comm, file.rows::<[f32; 3]>(density), &["[5, 4, 6]", "[f32; 3]"])?;
    refusal(comm, file.text(density), &["holds f32, but text"])?;
    let end = if comm.rank() + 1 == comm.size() { 6 } else { 5 };
    refusal(comm, file.row_range::<f32>(density, 0..end), &["0..6", "leaves"])?;
    refusal(comm, file.array::<f32>(density, &Block::new(&[120], &[0..1])), &["[120]"])?;
    let block = Block::new(&SHAPE, &[0..1, 0..1, 0..2]);
    refusal(comm, file.array_into(density, &block, &mut [0.0]), &["2 elements into 1"])?;
    refusal(comm, file.attribute::<f64>("Header", "time"), &["has no attribute \"time\""])?;
    refusal(comm, file.attribute::<f64>("Head", "Time"), &["\"Head\" is not in the file"])?;
    refusal(comm, file.attribute::<u8>("Header", "Time"), &["\"Time\"", "0.25", "u8"])?;
    refusal(comm, file.attribute::<i32>("Header", "cell"), &["holds 4 values"])?;
    refusal(comm, file.attribute::<String>("Header", "Time"), &["text was asked for"])?;
    if comm.size() > 1 {
        let name = if comm.rank() == 0 { density } else { "Teilchen/none" };
        refusal(comm, file.shape(name), &["disagree on the name"])?;
    }
    assert_eq!(file.array::<f32>(density, &block)?, [0.5, 1.5]);
    Ok(())
}

fn what_is_no_whole_hdf5_file_is_named(comm: &Comm) -> Outcome {
    let (whole, config) = (fs::read(STORED)?, Config::new());
    let cases: [(&[u8], _); 4] = [
        (b"", "is not an HDF5 file"),
        (b"1.0,2.0,3.0,4.0\n", "is not an HDF5 file"),
        (&whole[..500], "is truncated"),
        (&whole[..whole.len() - 1], "is truncated"),
    ];
    Folder::with(comm, |folder| {
        refusal(comm, Reader::open(comm, &config, folder.join("a.h5")), &["a.h5", "No such file"])?;
        for (bytes, cause) in cases {
            refusal(
                comm,
                Reader::open(comm, &config, folder.file("a.h5", bytes)?),
                &["a.h5", cause],
            )?;
        }
        Ok(())
    })
}

fn a_reader_keeps_the_file_that_it_opened(comm: &Comm) -> Outcome {
    Folder::with(comm, |folder| {
        let (config, path) = (small(64), folder.join("a.h5"));
        Snapshot::new(comm, &config).rows("a", &[1]).create(&path)?;
        let mut old = Reader::open(comm, &config, &path)?;
        Snapshot::new(comm, &config).rows("a", &[2]).create(&path)?;
        assert_eq!(old.rows::<i32>("a")?, [1]);
        assert_eq!(Reader::open(comm, &config, &path)?.rows::<i32>("a")?, [2]);
        Ok(())
    })
}
