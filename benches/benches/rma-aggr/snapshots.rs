//! A durable HDF5 snapshot of two fields, and the restart from it. The limit is a raw file for each rank.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use bytemuck::{cast_slice, cast_slice_mut};
use hpc_benches::{BoxError, Case, Side, Suite};
use hpc_rma_aggr::hdf5::{Reader, Series};
use hpc_rma_aggr::{Block, Config};

#[cfg(hdf5)]
use crate::parallel_hdf5::transfer;

const FIELDS: [&str; 2] = ["density", "energy"];
/// Of each field, on each rank.
const BYTES: usize = 8 << 20;
const PEERS: &[&str] = if cfg!(hdf5) { &["HDF5 on ROMIO", "HDF5 on OMPIO"] } else { &[] };

type Fields = [(&'static str, Vec<f64>); 2];

#[cfg(not(hdf5))]
fn transfer(_: usize, _: &Path, _: [[u64; 2]; 3], _: &mut Fields, _: bool) {
    unreachable!("there are no peers")
}

pub fn measure(suite: &mut Suite<'_>, beside: &Path) -> Result<(), BoxError> {
    suite.aims_at_limit = false;
    #[cfg(hdf5)]
    crate::peer::load_back_ends(&std::env::current_exe()?);
    for (name, run, target) in [("64 B", 64, 6.0), ("1 KiB", 1 << 10, 1.5), ("4 MiB", 4 << 20, 1.0)]
    {
        for (verb, is_write) in [("snapshot", true), ("restart", false)] {
            let name = format!("rma-aggr/{verb}/runs of {name}");
            if suite.wants(&name) {
                measure_one(suite, Case::new(&name, PEERS, [target, 0.9]), beside, run, is_write)?;
            }
        }
    }
    Ok(())
}

/// The ranks hold columns of the fields, of `run` bytes in each row.
fn measure_one(
    suite: &mut Suite<'_>,
    case: Case<'_>,
    beside: &Path,
    run: usize,
    is_write: bool,
) -> Result<(), BoxError> {
    let (comm, config) = (suite.comm(), Config::from_env()?);
    let (rows, columns) = (suite.scale() * BYTES / run, run / size_of::<f64>());
    let (shape, first) = ([rows, comm.size() * columns], comm.rank() * columns);
    let block = Block::new(&shape, &[0..rows, first..first + columns]);
    let slab = [shape, [0, first], [rows, columns]].map(|pair| pair.map(|len| len as u64));
    let expected: Fields = FIELDS.map(|name| {
        let value =
            |at: usize| ((at / columns * shape[1] + first + at % columns) * name.len()) as f64;
        (name, (0..rows * columns).map(value).collect())
    });
    let (shared, own) =
        (beside.with_file_name("snapshot"), beside.with_file_name(comm.rank().to_string()));
    let (mut series, mut fields) = (Series::new(comm, &config), expected.clone());

    let mut write = |side, fields: &mut Fields| {
        match side {
            Side::Ours => {
                let all = fields.iter();
                all.fold(series.snapshot(), |all, (name, data)| all.array(name, &block, data))
                    .create(&shared)?;
            }
            Side::Peer(index) => transfer(index, &shared, slab, fields, true),
            Side::Limit => {
                let mut file = File::create(&own)?;
                fields.iter().try_for_each(|(_, data)| file.write_all(cast_slice(data)))?;
                file.sync_all()?;
            }
        }
        Ok::<_, BoxError>(comm.barrier()?)
    };
    let read = |side, fields: &mut Fields| {
        match side {
            Side::Ours => {
                let mut file = Reader::open(comm, &config, &shared)?;
                fields
                    .iter_mut()
                    .try_for_each(|(name, data)| file.array_into(name, &block, data))?;
            }
            Side::Peer(index) => transfer(index, &shared, slab, fields, false),
            Side::Limit => {
                let mut file = File::open(&own)?;
                fields
                    .iter_mut()
                    .try_for_each(|(_, data)| file.read_exact(cast_slice_mut(data)))?;
            }
        }
        Ok::<_, BoxError>(comm.barrier()?)
    };
    let clear = |_: &mut Fields| {
        comm.barrier()?;
        [&shared, &own].map(fs::remove_file).into_iter().for_each(drop);
        // Freeing the old blocks must not fall into the next side's time.
        Ok(File::open(beside.with_file_name("."))?.sync_all()?)
    };
    let wipe = |fields: &mut Fields| fields.iter_mut().for_each(|(_, data)| data.fill(-1.0));
    if !is_write {
        // All sides read our file, so ours checks its checksums.
        [Side::Ours, Side::Limit].into_iter().try_for_each(|side| write(side, &mut fields))?;
    }
    suite.measure(case, |side, timer| {
        if is_write {
            timer.repeat_after(&mut fields, clear, |fields| write(side, fields))?;
            wipe(&mut fields);
            read(if side == Side::Limit { side } else { Side::Ours }, &mut fields)?;
        } else {
            wipe(&mut fields);
            timer.repeat(|| read(side, &mut fields))?;
        }
        assert!(fields == expected, "{}: {side:?} moved wrong numbers", case.name);
        Ok(())
    })
}
