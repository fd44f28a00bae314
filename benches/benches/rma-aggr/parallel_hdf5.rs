//! The HDF5 library on MPI-IO, with collective transfers and collective metadata.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;

use hpc_benches::mpi_sys::{MPI_Comm, MPI_Info, RSMPI_COMM_WORLD, RSMPI_INFO_NULL};

use crate::peer;

type Id = i64;
const DEFAULT: Id = 0;
const READ_ONLY: c_uint = 0;
const TRUNCATE: c_uint = 2;
const COLLECTIVE: c_int = 1;
const SELECT_SET: c_int = 0;
const SCOPE_GLOBAL: c_int = 1;

unsafe extern "C" {
    static H5P_CLS_FILE_ACCESS_ID_g: Id;
    static H5P_CLS_DATASET_XFER_ID_g: Id;
    static H5T_NATIVE_DOUBLE_g: Id;
    fn H5open() -> c_int;
    fn H5Idec_ref(id: Id) -> c_int;
    fn H5Pcreate(class: Id) -> Id;
    fn H5Pset_fapl_mpio(list: Id, comm: MPI_Comm, info: MPI_Info) -> c_int;
    fn H5Pset_all_coll_metadata_ops(list: Id, is_on: bool) -> c_int;
    fn H5Pset_coll_metadata_write(list: Id, is_on: bool) -> c_int;
    fn H5Pset_alignment(list: Id, threshold: u64, alignment: u64) -> c_int;
    fn H5Pset_dxpl_mpio(list: Id, mode: c_int) -> c_int;
    fn H5Fcreate(name: *const c_char, flags: c_uint, creation: Id, access: Id) -> Id;
    fn H5Fopen(name: *const c_char, flags: c_uint, access: Id) -> Id;
    fn H5Fflush(file: Id, scope: c_int) -> c_int;
    fn H5Screate_simple(axes: c_int, shape: *const u64, most: *const u64) -> Id;
    fn H5Sselect_hyperslab(
        space: Id,
        op: c_int,
        start: *const u64,
        stride: *const u64,
        count: *const u64,
        block: *const u64,
    ) -> c_int;
    fn H5Dcreate2(
        file: Id,
        name: *const c_char,
        datatype: Id,
        space: Id,
        link: Id,
        creation: Id,
        access: Id,
    ) -> Id;
    fn H5Dopen2(file: Id, name: *const c_char, access: Id) -> Id;
    fn H5Dwrite(
        dataset: Id,
        datatype: Id,
        memory: Id,
        file: Id,
        list: Id,
        data: *const c_void,
    ) -> c_int;
    fn H5Dread(
        dataset: Id,
        datatype: Id,
        memory: Id,
        file: Id,
        list: Id,
        data: *mut c_void,
    ) -> c_int;
}

/// Makes a call of HDF5, and checks its result.
macro_rules! h5 {
    ($call:expr) => {{
        // SAFETY: each use passes live identifiers, and buffers of the lengths that it states.
        let result = unsafe { $call };
        assert!(result >= 0, "{} failed", stringify!($call));
        result
    }};
}

/// Writes a new file and syncs it, or reads one, through the back end at `index` of [`peer::names`].
/// Each field is the block of `count` from `start` in a dataset of this `shape`.
pub fn transfer(
    index: usize,
    path: &Path,
    [shape, start, count]: [[u64; 2]; 3],
    fields: &mut [(&str, Vec<f64>)],
    is_write: bool,
) {
    peer::prefer_ompio(peer::names()[index] == "OMPIO");
    let path = CString::new(path.as_os_str().as_bytes()).expect("a path has no NUL");
    h5!(H5open());
    let (access, list) =
        (h5!(H5Pcreate(H5P_CLS_FILE_ACCESS_ID_g)), h5!(H5Pcreate(H5P_CLS_DATASET_XFER_ID_g)));
    h5!(H5Pset_fapl_mpio(access, RSMPI_COMM_WORLD, RSMPI_INFO_NULL));
    h5!(H5Pset_all_coll_metadata_ops(access, true));
    h5!(H5Pset_coll_metadata_write(access, true));
    h5!(H5Pset_alignment(access, 4 << 20, 64 << 10));
    h5!(H5Pset_dxpl_mpio(list, COLLECTIVE));
    let file = match is_write {
        true => h5!(H5Fcreate(path.as_ptr(), TRUNCATE, DEFAULT, access)),
        false => h5!(H5Fopen(path.as_ptr(), READ_ONLY, access)),
    };
    let [space, memory] =
        [shape, count].map(|lens| h5!(H5Screate_simple(2, lens.as_ptr(), null())));
    h5!(H5Sselect_hyperslab(space, SELECT_SET, start.as_ptr(), null(), count.as_ptr(), null()));
    for (name, data) in fields {
        assert_eq!(data.len() as u64, count[0] * count[1]);
        let (name, data) =
            (CString::new(*name).expect("a name has no NUL"), data.as_mut_ptr().cast());
        let (name, double) = (name.as_ptr(), h5!(H5T_NATIVE_DOUBLE_g));
        let dataset = match is_write {
            true => h5!(H5Dcreate2(file, name, double, space, DEFAULT, DEFAULT, DEFAULT)),
            false => h5!(H5Dopen2(file, name, DEFAULT)),
        };
        match is_write {
            true => h5!(H5Dwrite(dataset, double, memory, space, list, data)),
            false => h5!(H5Dread(dataset, double, memory, space, list, data)),
        };
        h5!(H5Idec_ref(dataset));
    }
    if is_write {
        // It ends in `MPI_File_sync`.
        h5!(H5Fflush(file, SCOPE_GLOBAL));
    }
    for id in [memory, space, file, list, access] {
        h5!(H5Idec_ref(id));
    }
}
