//! The matrix of the system: generated, or from a file.

use std::path::Path;

use hpc_comm::BoxError;
use sprs::{CsMat, TriMat};

/// A symmetric, positive definite matrix.
pub enum Matrix {
    /// The 27-point problem on a cube of this edge: 26 on the diagonal, and −1 for each neighbour.
    Stencil(usize),
    /// Compressed rows.
    Stored(CsMat<f64>),
}

impl Matrix {
    /// Reads a Matrix Market file of real or integer coordinates. Each rank reads all of it.
    pub fn read(path: &Path) -> Result<Self, BoxError> {
        let parsed = std::fs::read(path)
            .map_err(BoxError::from)
            .and_then(|bytes| parse(&String::from_utf8_lossy(&bytes)));
        parsed
            .map(Self::Stored)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()).into())
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Stencil(edge) => edge.pow(3),
            Self::Stored(matrix) => matrix.rows(),
        }
    }

    /// The columns and values of one row, by column.
    pub(super) fn row(&self, row: usize) -> Vec<(usize, f64)> {
        match *self {
            Self::Stencil(edge) => {
                let around = |stride: usize| {
                    (row / stride % edge).saturating_sub(1)..edge.min(row / stride % edge + 2)
                };
                let lines =
                    around(edge * edge).flat_map(|x| around(edge).map(move |y| x * edge + y));
                let columns = lines.flat_map(|line| around(1).map(move |z| line * edge + z));
                columns.map(|column| (column, if column == row { 26.0 } else { -1.0 })).collect()
            }
            Self::Stored(ref matrix) => {
                let entries = matrix.outer_view(row).expect("the row exists");
                entries.iter().map(|(column, &value)| (column, value)).collect()
            }
        }
    }
}

/// `sprs` wants a tidy header, and trusts the sizes: it would hang or panic on wrong ones.
fn parse(text: &str) -> Result<CsMat<f64>, BoxError> {
    let mut lines = text
        .trim_start_matches('\u{feff}')
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let header = Vec::from_iter(lines.next().unwrap_or_default().split_whitespace())
        .join(" ")
        .to_lowercase();
    let header = header.replace("integer", "real");
    if !header.starts_with("%%matrixmarket matrix coordinate real") {
        return Err(
            "it must start with `%%MatrixMarket matrix coordinate`, and `real` or `integer`".into(),
        );
    }
    let mut lines = lines.filter(|line| !line.starts_with('%'));
    let sizes = lines.next().unwrap_or_default().split_whitespace().map(str::parse::<usize>);
    let (sizes, entries) =
        (sizes.collect::<Result<Vec<_>, _>>().unwrap_or_default(), Vec::from_iter(lines));
    let (found, unbounded) = (entries.len(), usize::MAX);
    let rows = match sizes[..] {
        [_, _, count] if count != found => {
            Err(format!("it announces {count} entries, but has {found}"))
        }
        [rows, columns, _] if rows != columns => Err(format!("{rows} x {columns} is not square")),
        [rows, ..] if rows > found => {
            Err(format!("{found} entries leave some of {rows} rows empty"))
        }
        [rows, _, _] => Ok(rows),
        _ => Err("the line after the header must give the rows, columns and entries".to_owned()),
    }?;
    let tidy = format!("{header}\n{unbounded} {unbounded} {found}\n{}", entries.join("\n"));
    let read: TriMat<f64> = sprs::io::read_matrix_market_from_bufread(&mut tidy.as_bytes())
        .map_err(|_| "its symmetry is unknown, or an entry is not a row and a column from 1, and a number")?;
    let mut matrix = TriMat::new((rows, rows));
    for (&value, (row, column)) in read.triplet_iter() {
        if row.max(column) >= rows {
            return Err(format!(
                "the entry ({}, {}) is outside its {rows} rows",
                row + 1,
                column + 1
            )
            .into());
        }
        matrix.add_triplet(row, column, value);
    }
    Ok(matrix.to_csr())
}
