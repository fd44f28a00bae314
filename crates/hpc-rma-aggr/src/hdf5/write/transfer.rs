//! Lays a snapshot out in a file, and hands it to a plan as one list of extents.

use std::path::Path;

use hpc_collectives::{BitXor, Collectives};
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::errors::agreed;
use hpc_comm::{Comm, ErrorKind};

use super::contents::{Contents, Part};
use super::format::{self, SUPERBLOCK_LEN, Stored};
use super::tree::{Dataset, invalid};
use crate::error::{Error, Fault, Result};
use crate::hdf5::checksum::{self, Share};
use crate::hdf5::element::Elements;
use crate::plan::{self, Mode, Started, Target, agree_on};
use crate::transfer::{Data, Source};
use crate::{Config, Extent, Plan};

/// Datasets start on a cache line, for those who map the file.
const ALIGNMENT: u64 = 64;
/// Large ones start on a page of any machine, so that ranks with whole pages share none.
const LARGE_ALIGNMENT: u64 = 64 << 10;
const LARGE: u64 = 4 << 20;
/// It leaves room for the metadata below a file's limit.
const MOST_BYTES: u64 = 1 << 62;

/// The plan of the last snapshot, with the extents that this rank declared for it.
pub(super) type KeptPlan = Option<(Vec<Extent>, Plan)>;

/// Collective. `fault` is what this rank has found since the ranks last agreed.
pub(super) fn start(
    (comm, config): (&Comm, &Config),
    kept: &mut KeptPlan,
    contents: &Contents<'_>,
    fault: Option<Fault>,
    (mode, path): (Mode, &Path),
) -> Result<Started> {
    let placed = fault.map_or_else(|| place(contents), Err);
    agree_on(
        comm,
        Signature::new("the layout of a snapshot"),
        path,
        placed.as_ref().err().cloned(),
    )?;
    let (mut stored, end) = placed.unwrap_or_default();

    let mut shares = Vec::from_iter(contents.datasets().map(|(_, all, part)| share(all, part)));
    comm.reduce(&mut shares, BitXor, 0).map_err(Error::of_collective)?;
    // Rank 0 also writes the zeros between datasets, so that an aggregator's range has no holes.
    let mut fillers = Vec::new();
    if comm.rank() == 0 {
        for (stored, shares) in stored.iter_mut().zip(shares) {
            stored.checksum = checksum::of_shares(shares, stored.len);
        }
        let start = end.next_multiple_of(ALIGNMENT);
        let [superblock, metadata] = format::encode(&contents.tree.objects, &stored, start);
        let (mut next, mut filler) = (0, superblock);
        for (offset, len) in stored.iter().map(|it| (it.offset, it.len)).chain([(start, 0)]) {
            filler.resize((offset - next) as usize, 0);
            fillers.push((next, Elements::from(std::mem::take(&mut filler))));
            next = offset + len;
        }
        fillers.push((start, metadata.into()));
    }

    let own = contents.datasets().zip(&stored).map(|((_, dataset, part), stored)| {
        let extent = Extent::block(stored.offset, dataset.stored.size as u64, &part.block);
        (stored.offset, extent, &*part.source)
    });
    let fillers = fillers.iter().map(|(offset, bytes)| {
        (*offset, Extent::new(*offset, bytes.len() as u64), bytes as &dyn Source)
    });
    // In the order of the file, so that the plan can merge neighbours.
    let mut all = Vec::from_iter(own.chain(fillers));
    all.sort_by_key(|(offset, ..)| *offset);
    let (extents, sources): (Vec<_>, Vec<_>) =
        all.into_iter().map(|(_, at, data)| (at, data)).unzip();

    let is_new = kept.as_ref().is_none_or(|(planned, _)| *planned != extents);
    if comm.any(is_new).map_err(Error::of_collective)? {
        // The old buffers go before the new ones come.
        *kept = None;
        let plan = plan::make(comm, config, &extents, None)?;
        *kept = Some((extents, plan));
    }
    let (_, plan) = kept.as_mut().expect("all ranks have planned");
    let started = plan.start(mode, path, Target::ANY, Data::sources(&sources));
    started.map_err(|error| name_overlap(comm, error, contents, &stored))
}

/// Where the datasets go, as yet without checksums, and where the last one ends.
fn place(contents: &Contents<'_>) -> Result<(Vec<Stored>, u64), Fault> {
    let (mut stored, mut end) = (Vec::new(), SUPERBLOCK_LEN as u64);
    for (name, dataset, _) in contents.datasets() {
        let len = dataset.stored.bytes_in(&dataset.shape);
        let offset = end.next_multiple_of(if len < LARGE { ALIGNMENT } else { LARGE_ALIGNMENT });
        end = offset.saturating_add(len);
        if end > MOST_BYTES {
            return Err(invalid(name, "does not fit a file of 2^62 bytes"));
        }
        stored.push(Stored { offset, len, checksum: 0 });
    }
    Ok((stored, end))
}

fn share(dataset: &Dataset, Part { block, source }: &Part<'_>) -> u32 {
    let extent = Extent::block(0, dataset.stored.size as u64, block);
    // The plan refuses a block that has no pattern for another reason than that it is empty.
    let Ok(Some(pattern)) = extent.pattern() else { return 0 };
    let mut share = Share::new(&pattern, dataset.stored.bytes_in(&dataset.shape));
    source.visit(0..source.byte_len(), &mut |bytes| share.add(bytes));
    share.finish()
}

/// Turns the byte at which two ranks overlap into a dataset and an index.
fn name_overlap(comm: &Comm, error: Error, contents: &Contents<'_>, stored: &[Stored]) -> Error {
    let Error::Overlap { ranks: [first, second], path, offset } = error else { return error };
    let mut datasets = contents.datasets().zip(stored);
    let ((name, dataset, _), stored) = datasets
        .find(|(_, stored)| offset < stored.offset + stored.len)
        .expect("only blocks can overlap");
    let mut rest = (offset - stored.offset) as usize / dataset.stored.size;
    let mut index = dataset.shape.clone();
    for len in index.iter_mut().rev() {
        (*len, rest) = (rest % *len, rest / *len);
    }
    let cause =
        format!("is not written: the blocks of ranks {first} and {second} overlap at {index:?}");
    let (object, kind) = (name.to_owned(), ErrorKind::Disagreement);
    agreed(comm, Error::Hdf5 { path, object, kind, cause }, None)
}
