//! GADGET's layout of a snapshot, which yt and other tools of astrophysics read.

use super::contents::Contents;
use super::snapshot::Snapshot;
use super::tree::invalid;
use crate::error::Fault;
use crate::hdf5::attribute::Attribute;

const HEADER: &str = "Header";
const TYPES: usize = 6;

impl Snapshot<'_> {
    /// Makes the file a GADGET snapshot of a periodic cube with edges of `box_size`.
    ///
    /// Add the particles of type N, from 0 to 5, with [`rows`](Self::rows) as
    /// `PartTypeN/Coordinates`, `Velocities`, `ParticleIDs` and so on. The header counts them.
    /// `masses` has the mass of a particle of each type, or 0 for a type with a dataset `Masses`.
    ///
    /// Unless the snapshot has such attributes on `Header`, `Redshift`, `Omega0` and `OmegaLambda`
    /// are 0 and `HubbleParam` is 1, which says that the run is not cosmological.
    pub fn gadget_header(self, time: f64, box_size: f64, masses: [f64; 6]) -> Self {
        self.group(HEADER)
            .attribute(HEADER, "Time", time)
            .attribute(HEADER, "BoxSize", box_size)
            .attribute(HEADER, "MassTable", masses)
            .attribute(HEADER, "NumFilesPerSnapshot", 1_i32)
            // The counts have 64 bits, so the high words that older readers add are 0.
            .attribute(HEADER, "NumPart_Total_HighWord", [0_u32; TYPES])
            .completed_by(complete_header)
    }
}

fn complete_header(contents: &mut Contents<'_>) -> Result<(), Fault> {
    let (tree, mut counts) = (&mut contents.tree, [0; TYPES]);
    for (index, count) in counts.iter_mut().enumerate() {
        let group = format!("PartType{index}");
        let rows =
            tree.datasets_in(&group).map(|(name, all)| (name, all.shape.first().unwrap_or(&1)));
        let rows = Vec::from_iter(rows);
        let Some(&(first, &wanted)) = rows.first() else { continue };
        if let Some((name, found)) = rows.iter().find(|(_, found)| **found != wanted) {
            return Err(invalid(name, format!("has {found} rows, but {first:?} has {wanted}")));
        }
        *count = wanted as u64;
    }
    for name in ["NumPart_ThisFile", "NumPart_Total"] {
        tree.add_attribute(HEADER, name, Attribute::of(&[TYPES], &counts))?;
    }
    let header = tree.objects.entry(HEADER.to_owned()).or_default();
    for (name, value) in
        [("Redshift", 0.0), ("Omega0", 0.0), ("OmegaLambda", 0.0), ("HubbleParam", 1.0)]
    {
        header.attributes.entry(name.to_owned()).or_insert(Attribute::of(&[], &[value]));
    }
    Ok(())
}
