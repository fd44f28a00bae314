//! The files of `make_foreign.py`, against what their own libraries read from them.

use std::ops::Range;
use std::path::Path;

use hpc_comm::{BoxError, Comm, Sim};
use hpc_rma_aggr::hdf5::{Dtype, Reader};
use hpc_rma_aggr::ndarray::{ArrayViewD, Slice};
use hpc_rma_aggr::npy::ArrayPlan;
use hpc_rma_aggr::num_complex::Complex;
use hpc_rma_aggr::{Block, Config};
use serde::Deserialize;

#[derive(Deserialize)]
struct List {
    readable: Vec<Array>,
    refused: Vec<Refusal>,
    arrays: Vec<Array>,
}

#[derive(Deserialize)]
struct Array {
    file: String,
    name: String,
    shape: Vec<usize>,
    values: Vec<[f64; 2]>,
}

#[derive(Deserialize)]
struct Refusal {
    file: String,
    name: String,
    cause: String,
}

impl Array {
    /// The whole array on rank 0, and a random block elsewhere, with its values.
    fn any_block(&self, comm: &Comm, rng: &mut fastrand::Rng) -> (Block, Vec<Complex<f64>>) {
        let range = |&len: &usize| match comm.rank() {
            0 => 0..len,
            _ => rng.usize(..=len / 2)..rng.usize(len / 2..=len),
        };
        let ranges: Vec<Range<usize>> = self.shape.iter().map(range).collect();
        let all = ArrayViewD::from_shape(&self.shape[..], &self.values).unwrap();
        let own = all.slice_each_axis(|axis| Slice::from(ranges[axis.axis.0].clone()));
        (
            Block::new(&self.shape, &ranges),
            own.iter().map(|&[re, im]| Complex::new(re, im)).collect(),
        )
    }
}

fn read_datasets(comm: &Comm, folder: &Path, list: &List) -> Result<(), BoxError> {
    let mut rng = fastrand::Rng::with_seed(comm.rank() as u64);
    let open = |name: &str| Reader::open(comm, &Config::new(), folder.join(name));
    for arrays in list.readable.chunk_by(|a, b| a.file == b.file) {
        let mut file = open(&arrays[0].file)?;
        for array @ Array { name, .. } in arrays {
            assert_eq!(file.shape(name)?, array.shape, "{file:?}, {name}");
            let (block, values) = array.any_block(comm, &mut rng);
            assert_eq!(file.array::<Complex<f64>>(name, &block)?, values, "{file:?}, {name}");
        }
    }
    for refusals in list.refused.chunk_by(|a, b| a.file == b.file) {
        let mut file = open(&refusals[0].file)?;
        for Refusal { name, cause, .. } in refusals {
            let error = file.rows::<f64>(name).expect_err(name).to_string();
            let rest = error.split_once(&format!("{name:?}")).map(|(_, rest)| rest);
            assert!(rest.is_some_and(|rest| rest.contains(cause)), "{cause:?} is not in: {error}");
        }
        read_the_rest(&mut file)?;
    }
    assert!(open("unclosed.h5").unwrap_err().to_string().contains("h5clear -s"));
    let mut climate = open("climate.nc")?;
    assert_eq!(climate.attribute::<String>("/", "title")?, "größe");
    assert_eq!(climate.attribute::<String>("air/t", "units")?, "K");
    assert_eq!(climate.attribute::<f64>("air/t", "_FillValue")?, -9.0);
    Ok(())
}

fn read_the_rest(file: &mut Reader) -> Result<(), BoxError> {
    assert_eq!(file.groups("")?, ["Header", "holes", "text", "types", "ünï"]);
    assert!(file.datasets("")?.contains(&"records".to_owned()));
    for name in ["text/variable", "text/fixed", "text/gzip", "text/shuffled"] {
        assert_eq!(file.dtype(name)?, Dtype::Text);
        assert_eq!(file.text(name)?, ["α", "", &"long ".repeat(20)]);
    }
    assert_eq!(file.text("text/holes")?[..3], ["n/a", "b", "n/a"]);
    assert_eq!(file.text("text/spaces")?, ["a b", "c"]);
    assert!(file.text("text/refused").unwrap_err().to_string().contains("shuffle"));
    assert!(file.text("wordy").unwrap_err().to_string().contains("over 256 MiB"));
    assert_eq!(file.dtype("types/>u2")?, Dtype::Unsigned(2));
    assert!(matches!(file.dtype("records")?, Dtype::Other(what) if what.contains("\"id\"")));
    assert_eq!(file.row_range::<f64>("vast", 1 << 39..(1 << 39) + 2)?, [0.0; 2]);
    assert_eq!(file.attributes("Header")?.len(), 39);
    assert_eq!(file.attribute::<String>("Header", "fixed")?, "abc");
    assert_eq!(file.attribute::<String>("Header", "variable")?, "größe");
    assert_eq!(file.attribute::<Vec<String>>("Header", "texts")?, ["a", "bc"]);
    assert_eq!(file.attribute::<[f32; 2]>("Header", "big")?, [1.0, -2.0]);
    assert_eq!(file.attribute::<[[u8; 2]; 2]>("Header", "matrix")?, [[1, 0], [0, 1]]);
    assert_eq!(file.attribute::<u8>("Header", "one")?, 3);
    assert_eq!(file.attribute::<i32>("Header", "number 29")?, 29);
    assert!(file.attribute::<bool>("Header", "flag")?);
    let error = file.attribute::<f64>("Header", "record").unwrap_err().to_string();
    assert!(error.contains("\"record\" of a compound type"), "{error}");
    Ok(())
}

fn read_arrays(comm: &Comm, folder: &Path, list: &List) -> Result<(), BoxError> {
    let mut rng = fastrand::Rng::with_seed(comm.rank() as u64);
    for array in &list.arrays {
        let (block, values) = array.any_block(comm, &mut rng);
        let mut found = vec![Complex::new(-1.0, -1.0); values.len()];
        ArrayPlan::new(comm, &Config::new(), &block)?.read(folder.join(&array.file), &mut found)?;
        assert_eq!(found, values, "{}", array.file);
    }
    let mut plan = ArrayPlan::<f64>::new(comm, &Config::new(), &Block::new(&[2], &[0..0]))?;
    for (name, what) in [("records", "structured"), ("objects", "Python objects"), ("text", "text")]
    {
        let error = plan.read(folder.join(name).with_extension("npy"), &mut []).unwrap_err();
        assert!(error.to_string().split_once("holds").unwrap().1.contains(what), "{error}");
    }
    Ok(())
}

#[test]
fn we_read_what_h5py_netcdf_and_numpy_write() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    if !crate::python("make_foreign.py", folder) {
        return;
    }
    let list: List =
        serde_json::from_slice(&std::fs::read(folder.join("list.json")).unwrap()).unwrap();
    assert!(list.readable.len() > 300 && list.arrays.len() > 50);
    for ranks in [1, 3] {
        let sim = Sim::new(ranks).ranks_per_node(2);
        sim.run(|comm| read_datasets(comm, folder, &list)).unwrap();
        sim.run(|comm| read_arrays(comm, folder, &list)).unwrap();
    }
}
