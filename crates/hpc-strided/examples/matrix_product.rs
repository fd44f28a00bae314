//! Multiplies two distributed matrices. Ranks take tiles of the product from a shared counter, so
//! a slow rank simply takes fewer.

use hpc_strided::hpc_comm::{self, BoxError, Comm};
use hpc_strided::ndarray::{Array2, Ix2};
use hpc_strided::{DistributedArray, Distribution, Window};

const ROWS: usize = 70;
const DEPTH: usize = 45;
const COLUMNS: usize = 90;
const TILE: usize = 16;

type Matrix = DistributedArray<f64, Ix2>;

fn main() -> std::process::ExitCode {
    // Ranks on other nodes then get their tiles while this one multiplies.
    hpc_comm::Options::new().progress_thread(true).run(multiply)
}

// Small whole numbers, so that the product is exact.
fn left(row: usize, column: usize) -> f64 {
    ((3 * row + 7 * column) % 11) as f64 - 4.0
}

fn right(row: usize, column: usize) -> f64 {
    ((5 * row + column * column) % 13) as f64 - 5.0
}

fn matrix(
    comm: &Comm,
    shape: [usize; 2],
    entry: fn(usize, usize) -> f64,
) -> Result<Matrix, BoxError> {
    let mut matrix = Matrix::new(comm, &Distribution::new(&shape, comm.size())?)?;
    let (top, start) = (matrix.block()[0].start, matrix.block()[1].start);
    for ((row, column), value) in matrix.local_mut().indexed_iter_mut() {
        *value = entry(top + row, start + column);
    }
    Ok(matrix)
}

fn multiply(comm: &Comm) -> Result<(), BoxError> {
    let a = matrix(comm, [ROWS, DEPTH], left)?.open()?;
    let b = matrix(comm, [DEPTH, COLUMNS], right)?.open()?;
    let c = matrix(comm, [ROWS, COLUMNS], |_, _| 0.0)?.open()?;
    let counter = Window::<i64>::new(comm, usize::from(comm.rank() == 0))?.open()?;
    let (down, across) = (ROWS.div_ceil(TILE), COLUMNS.div_ceil(TILE));

    let mut taken = 0;
    while let tile = counter.rma().fetch_add(0, 0, 1)? as usize
        && tile < down * across
    {
        let (top, start) = (tile / across * TILE, tile % across * TILE);
        let rows = top..ROWS.min(top + TILE);
        let columns = start..COLUMNS.min(start + TILE);
        let mut from_a = Array2::zeros((rows.len(), DEPTH));
        let mut from_b = Array2::zeros((DEPTH, columns.len()));
        a.rma().get(&[rows.clone(), 0..DEPTH], &mut from_a)?;
        b.rma().get(&[0..DEPTH, columns.clone()], &mut from_b)?;
        c.rma().accumulate(&[rows, columns], from_a.dot(&from_b), 1.0)?;
        taken += 1;
    }
    // Closing waits for all ranks' accumulates, and makes the block plain memory again.
    let c = c.close()?;

    let (top, start) = (c.block()[0].start, c.block()[1].start);
    for ((row, column), &found) in c.local().indexed_iter() {
        let terms = (0..DEPTH).map(|k| left(top + row, k) * right(k, start + column));
        assert_eq!(found, terms.sum::<f64>());
    }
    println!("rank {} took {taken} of {} tiles", comm.rank(), down * across);
    Ok(())
}
