//! A new file that is on the disk when the call returns. The limit is a file for each rank.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use hpc_benches::{BoxError, Case, Side, Suite};
use hpc_rma_aggr::{Config, Plan};

use crate::layouts::Layout;
use crate::{Content, contenders, peer};

/// How much of the file each rank reads back, at its own place.
const CHECKED: u64 = 1 << 20;

pub fn measure(suite: &mut Suite<'_>, layout: &Layout, existing: &Path) -> Result<(), BoxError> {
    let (comm, name) = (suite.comm(), format!("rma-aggr/durable {}", layout.name));
    if !suite.wants(&name) {
        return Ok(());
    }
    let (content, mut data, mut expected) = (Content::new(), Vec::new(), Vec::new());
    layout.pieces().for_each(|(offset, len)| content.append(offset, len, &mut data));
    let offset = (comm.rank() * data.len()) as u64;
    content.append(offset, CHECKED, &mut expected);
    let (shared, own) =
        (existing.with_file_name("new"), existing.with_file_name(comm.rank().to_string()));
    let clear = |_: &mut Vec<u8>| {
        comm.barrier()?;
        [&shared, &own].map(fs::remove_file).into_iter().for_each(drop);
        // Freeing the old blocks must not fall into the next side's time.
        Ok(File::open(existing.with_file_name("."))?.sync_all()?)
    };
    File::options().create(true).append(true).open(existing)?;
    let (mut plan, view) = (
        Plan::new(comm, &Config::from_env()?, &layout.extents())?,
        peer::View::new(layout, existing),
    );
    let trial = |peer| view.create(peer, &shared, &mut data);
    let peers = if suite.has_peers() { contenders(comm, trial)? } else { Vec::new() };
    let names = Vec::from_iter(peers.iter().map(|&peer| peer::names()[peer]));
    suite.aims_at_limit = true;
    suite.measure(Case::new(&name, &names, [0.85, 0.9]), |side, timer| {
        timer.repeat_after(&mut data, clear, |data| {
            match side {
                Side::Ours => drop(plan.create(&shared, &[data])?),
                Side::Peer(index) => view.create(peers[index], &shared, data),
                Side::Limit => File::create(&own)
                    .and_then(|mut file| file.write_all(data).and(file.sync_all()))?,
            }
            Ok(comm.barrier()?)
        })?;
        if side != Side::Limit {
            let mut found = vec![0; expected.len()];
            File::open(&shared)?.read_exact_at(&mut found, offset)?;
            assert!(found == expected, "{name}: {side:?} wrote wrong bytes");
        }
        Ok(())
    })
}
