//! `.npy` files, checked against those that NumPy saved.

use std::fmt::Debug;
use std::path::PathBuf;

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_rma_aggr::npy::{ArrayPlan, Element, Header};
use hpc_rma_aggr::num_complex::Complex;
use hpc_rma_aggr::{Block, Config};

use crate::support::{Folder, Outcome, refusal, small};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        any_split_gives_the_bytes_that_numpy_saves,
        numpys_files_load_in_any_order_of_axes_and_bytes,
        scalars_vectors_and_empty_arrays_work,
        damaged_files_name_the_cause,
        mismatches_name_both_sides,
        bad_blocks_are_refused,
    ]
}

const SHAPE: [usize; 3] = [3, 4, 5];

fn saved(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "numpy", name].iter().collect()
}

/// This rank's slab along `axis`, which may be empty, and the flat index of each of its elements.
fn slab(comm: &Comm, axis: usize) -> (Block, Vec<u16>) {
    let [first, end] = [0, 1].map(|next| (comm.rank() + next) * SHAPE[axis] / comm.size());
    let mut ranges = SHAPE.map(|len| 0..len);
    ranges[axis] = first..end;
    let is_inside = |at: &u16| (first..end).contains(&[at / 20, at / 5 % 4, at % 5][axis].into());
    (Block::new(&SHAPE, &ranges), (0..60).filter(is_inside).collect())
}

fn any_split_gives_the_bytes_that_numpy_saves(comm: &Comm) -> Outcome {
    let expected = std::fs::read(saved("f8.npy"))?;
    Folder::with(comm, |folder| {
        for (axis, config) in
            [small(50), Config::new().direct_size(40), Config::new()].iter().enumerate()
        {
            let (block, indices) = slab(comm, axis);
            let data: Vec<f64> = indices.into_iter().map(f64::from).collect();
            let mut plan = ArrayPlan::new(comm, config, &block)?;
            plan.create(folder.join("a.npy"), &data)?;
            plan.icreate(folder.join("b.npy"), &data)?.wait()?;
            folder.expect(&[("a.npy", &expected), ("b.npy", &expected)])?;
        }
        Ok(())
    })
}

fn load<T: Element + Default + PartialEq + Debug>(
    comm: &Comm,
    names: &[&str],
    value: fn(u16) -> T,
) -> Outcome {
    for axis in 0..3 {
        let (block, indices) = slab(comm, axis);
        let mut plan = ArrayPlan::new(comm, &small(100), &block)?;
        for name in names {
            let header = Header::read(comm, saved(name))?;
            assert!(header.shape() == SHAPE && header.holds::<T>() && !header.holds::<i8>());
            let mut data = vec![T::default(); indices.len()];
            plan.read(saved(name), &mut data)?;
            assert_eq!(data, Vec::from_iter(indices.iter().copied().map(value)), "{name}");
        }
    }
    Ok(())
}

fn numpys_files_load_in_any_order_of_axes_and_bytes(comm: &Comm) -> Outcome {
    load(comm, &["f8-fortran.npy", "f8.npy", "f8-big-fortran.npy", "f8-version-2.npy"], f64::from)?;
    load(comm, &["u2-big.npy"], |index| index)?;
    load(comm, &["c8-big.npy"], |index| Complex::new(f32::from(index), -2.0 * f32::from(index)))
}

fn scalars_vectors_and_empty_arrays_work(comm: &Comm) -> Outcome {
    let (config, mut scalar) = (small(16), [0.0]);
    ArrayPlan::new(comm, &config, &Block::new(&[], &[]))?.read(saved("scalar.npy"), &mut scalar)?;
    assert_eq!(scalar, [2.5]);
    Folder::with(comm, |folder| {
        let mut plan = ArrayPlan::<u64>::new(comm, &config, &Block::new(&[0, 3], &[0..0, 0..3]))?;
        plan.create(folder.join("a.npy"), &[])?;
        plan.read(folder.join("a.npy"), &mut [])?;
        folder.expect(&[("a.npy", &std::fs::read(saved("empty.npy"))?)])?;

        let [start, end] = [0, 1].map(|next| (comm.rank() + next) * 7 / comm.size());
        let (block, data) = (Block::new(&[7], &[start..end]), start as u8..end as u8);
        ArrayPlan::new(comm, &config, &block)?
            .create(folder.join("a.npy"), &Vec::from_iter(data))?;
        folder.expect(&[("a.npy", &std::fs::read(saved("vector.npy"))?)])
    })
}

fn damaged_files_name_the_cause(comm: &Comm) -> Outcome {
    let whole = std::fs::read(saved("f8.npy"))?;
    let with_text =
        |text: &str| [&whole[..8], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
    let huge = "{'descr': '<f8', 'fortran_order': False, 'shape': (9999999999, 9999999999)}";
    let cases: [(&[u8], &str); 11] = [
        (&[], "is empty"),
        (&whole[..3], "is truncated: it ends inside its header"),
        (&whole[..9], "is truncated: it ends inside its header"),
        (&whole[..100], "is truncated: it ends inside its header"),
        (&whole[..607], "needs 608 bytes, but it has 607"),
        (b"1.0,2.0\n", "is not a .npy file"),
        (b"PK\x03\x04", ".npz"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "has a header of 4294967295 bytes"),
        (&with_text("{'descr': '<f8', 'fortran_order': False, 'shape': (-1,)}"), "damaged header"),
        (&with_text(&"{(".repeat(2000)), "damaged header"),
        (&with_text(huge), "is truncated"),
    ];
    Folder::with(comm, |folder| {
        let (block, indices) = slab(comm, 0);
        let (mut plan, mut data) =
            (ArrayPlan::new(comm, &small(64), &block)?, vec![0.5; indices.len()]);
        refusal(comm, plan.read(folder.join("a.npy"), &mut data), &["a.npy", "No such file"])?;
        refusal(comm, Header::read(comm, folder.join("")), &["is a directory"])?;
        for (bytes, cause) in cases {
            refusal(comm, plan.read(folder.file("a.npy", bytes)?, &mut data), &["a.npy", cause])?;
        }
        assert!(data.iter().all(|&value| value == 0.5));
        Ok(())
    })
}

fn mismatches_name_both_sides(comm: &Comm) -> Outcome {
    let block = Block::new(&[4, 3, 5], &[0..0, 0..0, 0..0]);
    let mut plan = ArrayPlan::<f64>::new(comm, &Config::new(), &block)?;
    refusal(comm, plan.read(saved("u2-big.npy"), &mut []), &["u16", ">u2", "f64", "[3, 4, 5]"])?;
    refusal(comm, plan.read(saved("records.npy"), &mut []), &["'id'", "f64"])?;
    refusal(comm, plan.read(saved("f8.npy"), &mut []), &["[3, 4, 5]", "[4, 3, 5]"])?;
    refusal(comm, plan.read(saved("f8.npy"), &mut [1.0]), &["passed 8 bytes", "declared 0"])?;
    Ok(())
}

fn bad_blocks_are_refused(comm: &Comm) -> Outcome {
    let plan = |block| ArrayPlan::<u64>::new(comm, &small(64), &block);
    let (rank, ranks) = (comm.rank(), comm.size());
    let last = format!("rank {}", ranks - 1);
    refusal(comm, plan(Block::new(&[ranks], &[rank + 1..rank + 2])), &[&last, "leaves its array"])?;
    refusal(comm, plan(Block::new(&[4, 4], &[0..1])), &["another number of axes"])?;
    refusal(comm, plan(Block::new(&[ranks], &[ranks..rank])), &["runs backwards"])?;
    refusal(comm, plan(Block::new(&[1; 65], &vec![0..1; 65])), &["65 axes"])?;
    refusal(comm, plan(Block::new(&[1 << 31; 3], &[0..1, 0..1, 0..1])), &["2^63"])?;
    Folder::with(comm, |folder| {
        let path = folder.join("a.npy");
        let gap = plan(Block::new(&[ranks + 1], &[rank..rank + 1]))?.create(&path, &[1]);
        refusal(comm, gap, &[&format!("hold {ranks} of its {} elements", ranks + 1)])?;
        if ranks > 1 {
            refusal(comm, plan(Block::new(&[1], &[0..1]))?.create(&path, &[1]), &["overlap"])?;
            refusal(comm, plan(Block::new(&[rank], &[0..0])), &["disagree on the shape"])?;
        }
        folder.expect(&[])
    })
}
