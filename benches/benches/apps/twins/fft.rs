//! The parallel half of the FFT, on plain MPI.
//!
//! A transposition is an all-to-all within a row of the grid. The sender transposes while it packs, in
//! tiles that stay in the cache, and puts its own part straight into the result.

use std::ops::Range;

use mini_apps::fft::{Complex, Transform};
use mpi_sys::*;
use ndarray::{Array3, ArrayView3, ArrayViewMut3, Axis, Slice, Zip, s};

const TILE: usize = 8;

fn share(len: usize, parts: usize, part: usize) -> Range<usize> {
    let start = |part: usize| len / parts * part + part.min(len % parts);
    start(part)..start(part + 1)
}

fn copy_in_tiles(from: ArrayView3<'_, Complex>, mut to: ArrayViewMut3<'_, Complex>) {
    for first in (0..from.dim().2).step_by(TILE) {
        let band = s![.., .., first..from.dim().2.min(first + TILE)];
        Zip::from(to.slice_mut(band)).and(from.slice(band)).for_each(|to, from| *to = *from);
    }
}

/// The ranks of one row of the grid, which swap the last axis with `axis`.
struct Row {
    comm: MPI_Comm,
    axis: usize,
    place: usize,
    len: usize,
    buffers: [Vec<Complex>; 2],
}

impl Row {
    fn new(axis: usize, places: [usize; 2], grid: [usize; 2]) -> Self {
        let (colour, place) = (places[1 - axis] as i32, places[axis]);
        let mut comm = unsafe { RSMPI_COMM_NULL };
        unsafe { MPI_Comm_split(RSMPI_COMM_WORLD, colour, place as i32, &mut comm) };
        Self { comm, axis, place, len: grid[axis], buffers: Default::default() }
    }

    fn transpose(&mut self, from: &Array3<Complex>, to: &mut Array3<Complex>) {
        let (mut from, axis, lines) = (from.view(), Axis(self.axis), to.dim().2);
        from.swap_axes(self.axis, 2);
        let [packed, arrived] = &mut self.buffers;
        packed.resize(from.len(), Complex::ZERO);
        arrived.resize(to.len(), Complex::ZERO);
        let part_of = |len, peer| Slice::from(share(len, self.len, peer));
        let [mut sent, mut sent_at, mut got, mut got_at] = [(); 4].map(|()| vec![0; self.len]);
        let (mut packed_len, mut arrived_len) = (0, 0);
        for peer in 0..self.len {
            let part = from.slice_axis(axis, part_of(from.len_of(axis), peer));
            let place = to.slice_axis_mut(Axis(2), part_of(lines, peer));
            if peer == self.place {
                copy_in_tiles(part, place);
                continue;
            }
            let room = &mut packed[packed_len..][..part.len()];
            copy_in_tiles(part, ArrayViewMut3::from_shape(part.dim(), room).unwrap());
            (sent[peer], sent_at[peer]) = (2 * part.len() as i32, 2 * packed_len as i32);
            (got[peer], got_at[peer]) = (2 * place.len() as i32, 2 * arrived_len as i32);
            (packed_len, arrived_len) = (packed_len + part.len(), arrived_len + place.len());
        }
        let (out, into) = (packed.as_ptr().cast(), arrived.as_mut_ptr().cast());
        let [a, b, c, d] = [&sent, &sent_at, &got, &got_at].map(|all| all.as_ptr());
        unsafe { MPI_Alltoallv(out, a, b, RSMPI_DOUBLE, into, c, d, RSMPI_DOUBLE, self.comm) };
        for peer in (0..self.len).filter(|&peer| peer != self.place) {
            let mut place = to.slice_axis_mut(Axis(2), part_of(lines, peer));
            let part = &arrived[got_at[peer] as usize / 2..][..place.len()];
            ArrayView3::from_shape(place.dim(), part).unwrap().assign_to(&mut place);
        }
    }
}

pub fn run(fft: &mut Transform<'_>, times: usize) -> f64 {
    let (mut rank, mut size, mut grid) = (0, 0, [0; 2]);
    unsafe {
        MPI_Comm_rank(RSMPI_COMM_WORLD, &mut rank);
        MPI_Comm_size(RSMPI_COMM_WORLD, &mut size);
        MPI_Dims_create(size, 2, grid.as_mut_ptr());
    }
    let (rank, grid, [x, y, z]) = (rank as usize, grid.map(|len| len as usize), fft.shape);
    let places = [rank / grid[1], rank % grid[1]];
    let blocks = [[x, y, z], [x, z, y], [y, z, x]].map(|[first, second, last]| {
        [share(first, grid[0], places[0]), share(second, grid[1], places[1]), 0..last]
    });
    let [mut along_z, mut along_y, mut along_x] =
        blocks.clone().map(|block| Array3::zeros(block.map(|range| range.len())));
    let [mut column, mut row] = [0, 1].map(|axis| Row::new(axis, places, grid));
    for _ in 0..times {
        fft.start(&blocks[0], along_z.view_mut());
        row.transpose(&along_z, &mut along_y);
        fft.along_last_axis(along_y.view_mut());
        column.transpose(&along_y, &mut along_x);
        fft.along_last_axis(along_x.view_mut());
    }
    unsafe { [row, column].iter_mut().for_each(|row| _ = MPI_Comm_free(&mut row.comm)) };
    fft.error(&blocks[2], along_x.view())
}
