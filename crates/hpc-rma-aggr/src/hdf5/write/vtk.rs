//! VTKHDF, the layout in which ParaView and VTK read HDF5.

use std::ops::Range;

use super::contents::Contents;
use super::snapshot::Snapshot;
use super::tree::invalid;
use crate::error::Fault;
use crate::hdf5::attribute::Attribute;
use crate::hdf5::element::Elements;
use crate::{Block, Scalar};

const ROOT: &str = "VTKHDF";
const POINTS: &str = "VTKHDF/Points";
const POINT_DATA: &str = "VTKHDF/PointData";
/// VTK's type of a cell that is one point.
const VERTEX: u8 = 1;

impl<'a> Snapshot<'a> {
    /// Makes the file a VTKHDF image: a regular grid of points in 1 to 3 dimensions. ParaView knows
    /// such a file by the extension `.vtkhdf`, and ignores what it holds outside `VTKHDF`.
    ///
    /// Add each field with [`array`](Self::array) as `VTKHDF/PointData/NAME`, in this `shape`.
    /// `origin` and `spacing` have the same order of axes, so the last is VTK's x.
    pub fn vtk_image<const D: usize>(
        self,
        shape: [usize; D],
        origin: [f64; D],
        spacing: [f64; D],
    ) -> Self {
        const { assert!(1 <= D && D <= 3, "an image has 1 to 3 axes") };
        fn x_first<T: Copy>(values: &[T], missing: T) -> [T; 3] {
            std::array::from_fn(|axis| values.iter().rev().nth(axis).copied().unwrap_or(missing))
        }
        let extent = x_first(&shape, 1).map(|points| [0, points as i64 - 1]);
        let direction = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
        self.vtk("ImageData")
            .attribute(ROOT, "WholeExtent", extent.as_flattened())
            .attribute(ROOT, "Origin", x_first(&origin, 0.0))
            .attribute(ROOT, "Spacing", x_first(&spacing, 1.0))
            .attribute(ROOT, "Direction", direction)
            .completed_by(move |contents| check_point_data(contents, &shape))
    }

    /// Makes the file a VTKHDF grid of particles, from this rank's `positions`. ParaView knows such
    /// a file by the extension `.vtkhdf`, and ignores what it holds outside `VTKHDF`.
    ///
    /// Add each property with [`rows`](Self::rows) as `VTKHDF/PointData/NAME`.
    pub fn vtk_particles<T: Scalar>(self, positions: impl Into<Elements<'a, [T; 3]>>) -> Self {
        let is_last_rank = self.comm.rank() + 1 == self.comm.size();
        self.vtk("UnstructuredGrid")
            .rows(POINTS, positions)
            .completed_by(move |contents| add_vertices(contents, is_last_rank))
    }

    fn vtk(self, kind: &str) -> Self {
        self.group(POINT_DATA).attribute(ROOT, "Version", [2_i64, 0]).with(|contents| {
            contents.tree.add_attribute(ROOT, "Type", Attribute::Ascii(kind.to_owned()))
        })
    }
}

/// Makes each point a cell, without which ParaView shows nothing.
fn add_vertices(contents: &mut Contents<'_>, is_last_rank: bool) -> Result<(), Fault> {
    let points = &contents.parts[POINTS].block;
    let (&[count, 3], own) = (&points.shape[..], points.ranges[0].clone()) else {
        return Err(invalid(POINTS, "must be a list of positions, with one axis"));
    };
    let block = |len, range: &Range<usize>| Block::new(&[len], std::slice::from_ref(range));
    let indices =
        |Range { start, end }| Elements::computed(end - start, move |at| (start + at) as i64);
    let extra = usize::from(is_last_rank);
    for name in ["NumberOfPoints", "NumberOfCells", "NumberOfConnectivityIds"] {
        let total = vec![count as i64; extra];
        contents.add_array(&format!("{ROOT}/{name}"), &block(1, &(0..extra)), total.into())?;
    }
    let (types, ends) = (Elements::computed(own.len(), |_| VERTEX), own.start..own.end + extra);
    contents.add_array("VTKHDF/Types", &block(count, &own), types)?;
    contents.add_array("VTKHDF/Connectivity", &block(count, &own), indices(own))?;
    contents.add_array("VTKHDF/Offsets", &block(count + 1, &ends), indices(ends))?;
    check_point_data(contents, &[count])
}

fn check_point_data(contents: &Contents<'_>, points: &[usize]) -> Result<(), Fault> {
    contents.tree.datasets_in(POINT_DATA).try_for_each(|(name, dataset)| {
        let shape = &dataset.shape;
        if matches!(shape.strip_prefix(points), Some([] | [_])) {
            return Ok(());
        }
        let cause = format!(
            "has the shape {shape:?}, but VTK needs a number or a vector for each of {points:?} points"
        );
        Err(invalid(name, cause))
    })
}
