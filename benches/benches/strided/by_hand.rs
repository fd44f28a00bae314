//! The same in plain MPI: MPI's own window memory, locked once, and datatypes committed once.
//!
//! Errors on these communicators and windows are fatal.
#![allow(unsafe_code)]

use std::ffi::c_int;

use hpc_benches::mpi_sys::*;
use hpc_benches::{BoxError, Comm, Timer};
use hpc_comm::mpi::raw::AsRaw;
use hpc_comm::mpi::topology::SimpleCommunicator;
use hpc_strided::ndarray::{Array3, ArrayView3};

use crate::patches::{Calls, Operation, Remote};
use crate::{EDGE, repeat_warm};

/// A committed datatype for a box of an array of `f64`.
struct Subarray(MPI_Datatype);

impl Subarray {
    fn new(whole: [usize; 3], shape: [usize; 3], start: [usize; 3]) -> Self {
        let [whole, shape, start] = [whole, shape, start].map(|lens| lens.map(|len| len as c_int));
        let (whole, shape, start) = (whole.as_ptr(), shape.as_ptr(), start.as_ptr());
        // SAFETY: MPI reads three numbers from each array.
        unsafe {
            let (order, mut made) = (MPI_ORDER_C as c_int, RSMPI_DATATYPE_NULL);
            MPI_Type_create_subarray(3, whole, shape, start, order, RSMPI_DOUBLE, &mut made);
            MPI_Type_commit(&mut made);
            Self(made)
        }
    }
}

impl Drop for Subarray {
    fn drop(&mut self) {
        // SAFETY: the datatype is ours.
        unsafe { MPI_Type_free(&mut self.0) };
    }
}

pub struct Window {
    comm: SimpleCommunicator,
    pub raw: MPI_Win,
    start: *mut f64,
    len: usize,
}

impl Window {
    pub fn new(comm: &Comm, len: usize) -> Result<Self, BoxError> {
        let (comm, mut start) = (comm.to_mpi()?, std::ptr::null_mut::<f64>());
        // SAFETY: MPI writes the two results, and allocates that many elements.
        unsafe {
            let (bytes, mut raw) = (8 * len as MPI_Aint, RSMPI_WIN_NULL);
            let address = (&raw mut start).cast();
            MPI_Win_allocate(bytes, 8, RSMPI_INFO_NULL, comm.as_raw(), address, &mut raw);
            MPI_Win_lock_all(MPI_MODE_NOCHECK as c_int, raw);
            start.write_bytes(0, len);
            Ok(Self { comm, raw, start, len })
        }
    }

    pub fn barrier(&self) {
        // SAFETY: the window is locked for all ranks.
        unsafe {
            MPI_Win_sync(self.raw);
            MPI_Barrier(self.comm.as_raw());
            MPI_Win_sync(self.raw);
        }
    }
}

impl Remote for Window {
    fn local(&mut self) -> &mut [f64] {
        // SAFETY: other ranks use these elements only between the barriers of `time`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    fn time(&mut self, calls: Calls<'_>, timer: &mut Timer<'_>) -> Result<usize, BoxError> {
        let (Calls { operation, patch, target, data }, mut count) = (calls, 0);
        let layout = Subarray::new([self.len / EDGE.pow(2), EDGE, EDGE], patch.shape, patch.start);
        let (len, data) = (data.len() as c_int, data.as_mut_ptr().cast());
        let (rank, window) = (target as c_int, self.raw);
        self.barrier();
        repeat_warm(timer, || {
            count += 1;
            // SAFETY: `data` holds `len` elements, and the flush ends MPI's use of them.
            unsafe {
                let double = RSMPI_DOUBLE;
                match operation {
                    Operation::Put => MPI_Put(data, len, double, rank, 0, 1, layout.0, window),
                    Operation::Get => MPI_Get(data, len, double, rank, 0, 1, layout.0, window),
                    Operation::Accumulate => {
                        MPI_Accumulate(data, len, double, rank, 0, 1, layout.0, RSMPI_SUM, window)
                    }
                };
                MPI_Win_flush(rank, window);
            }
            Ok(())
        })?;
        self.barrier();
        Ok(count)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: the window is ours, and all ranks drop theirs at the same point.
        unsafe {
            MPI_Win_unlock_all(self.raw);
            MPI_Win_free(&mut self.raw);
        }
    }
}

/// One rank's block with its ghosts, in a ring of blocks along one axis.
pub struct Block {
    pub stored: Array3<f64>,
    comm: SimpleCommunicator,
    /// For the low and the high side: the neighbour, the border cells and the ghosts.
    sides: [(c_int, Subarray, Subarray); 2],
    /// The same border cells and ghosts, as the start of each row. All rows have `row_len` cells.
    rows: [[Vec<usize>; 2]; 2],
    row_len: usize,
    /// For each side, what is sent and what is received.
    packed: [[Vec<f64>; 2]; 2],
}

impl Block {
    pub fn new(
        comm: &Comm,
        stored: ArrayView3<f64>,
        axis: usize,
        width: usize,
    ) -> Result<Self, BoxError> {
        let whole: [usize; 3] = stored.dim().into();
        let layers = |first: usize| {
            let (mut shape, mut start) = (whole.map(|len| len - 2 * width), [width; 3]);
            (shape[axis], start[axis]) = (width, first);
            Subarray::new(whole, shape, start)
        };
        let neighbour = |step: usize| ((comm.rank() + step) % comm.size()) as c_int;
        let sides = [
            (neighbour(comm.size() - 1), layers(width), layers(0)),
            (neighbour(1), layers(whole[axis] - 2 * width), layers(whole[axis] - width)),
        ];
        let mut shape = whole.map(|len| len - 2 * width);
        shape[axis] = width;
        let rows_from = |first: usize| {
            let mut start = [width; 3];
            start[axis] = first;
            let row = |row| {
                ((start[0] + row / shape[1]) * whole[1] + start[1] + row % shape[1]) * whole[2]
                    + start[2]
            };
            Vec::from_iter((0..shape[0] * shape[1]).map(row))
        };
        let rows = [[width, 0], [whole[axis] - 2 * width, whole[axis] - width]]
            .map(|side| side.map(rows_from));
        let packed = [(); 2].map(|()| [(); 2].map(|()| vec![0.0; shape.iter().product()]));
        Ok(Self {
            stored: stored.to_owned(),
            comm: comm.to_mpi()?,
            sides,
            rows,
            row_len: shape[2],
            packed,
        })
    }

    /// The same with loops that pack and unpack.
    pub fn update_ghosts_packed(&mut self) {
        match self.row_len {
            1 => self.exchange_rows(1),
            2 => self.exchange_rows(2),
            len => self.exchange_rows(len),
        }
    }

    #[inline(always)]
    fn exchange_rows(&mut self, row_len: usize) {
        let (cells, comm) = (self.stored.as_slice_mut().expect("it is dense"), self.comm.as_raw());
        // SAFETY: the buffers hold `len` elements, and all requests end here.
        unsafe {
            let (mut requests, len) = ([RSMPI_REQUEST_NULL; 4], self.packed[0][0].len() as c_int);
            for (side, [_, into]) in self.packed.iter_mut().enumerate() {
                let (into, rank) = (into.as_mut_ptr().cast(), self.sides[side].0);
                MPI_Irecv(into, len, RSMPI_DOUBLE, rank, side as c_int, comm, &mut requests[side]);
            }
            for (side, [from, _]) in self.packed.iter_mut().enumerate() {
                for (row, &start) in from.chunks_exact_mut(row_len).zip(&self.rows[side][0]) {
                    row.copy_from_slice(&cells[start..start + row_len]);
                }
                let (from, rank, tag) =
                    (from.as_ptr().cast(), self.sides[side].0, 1 - side as c_int);
                MPI_Isend(from, len, RSMPI_DOUBLE, rank, tag, comm, &mut requests[2 + side]);
            }
            MPI_Waitall(4, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
        }
        for ([_, from], [_, ghosts]) in self.packed.iter().zip(&self.rows) {
            for (row, &start) in from.chunks_exact(row_len).zip(ghosts) {
                cells[start..start + row_len].copy_from_slice(row);
            }
        }
    }

    pub fn update_ghosts(&mut self) {
        let (cells, comm) = (self.stored.as_mut_ptr().cast(), self.comm.as_raw());
        // SAFETY: the datatypes lie inside the block and apart, and all requests end here.
        unsafe {
            let mut requests = [RSMPI_REQUEST_NULL; 4];
            for (side, (rank, _, ghosts)) in self.sides.iter().enumerate() {
                MPI_Irecv(cells, 1, ghosts.0, *rank, side as c_int, comm, &mut requests[side]);
            }
            for (side, (rank, border, _)) in self.sides.iter().enumerate() {
                let tag = 1 - side as c_int;
                MPI_Isend(cells, 1, border.0, *rank, tag, comm, &mut requests[2 + side]);
            }
            MPI_Waitall(4, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
        }
    }
}
