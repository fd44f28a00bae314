//! The calls between ranks.

use hpc_comm::{BoxError, Comm};
use hpc_strided::DistributedArray;

use super::transform::Transform;

/// Makes the transform so many `times`, and returns this rank's largest error. Collective.
pub fn run(comm: &Comm, fft: &mut Transform<'_>, times: usize) -> Result<f64, BoxError> {
    let [x, y, z] = fft.shape;
    let mut along_z = DistributedArray::pencils(comm, [x, y, z])?;
    let mut along_y = DistributedArray::pencils(comm, [x, z, y])?;
    let mut along_x = DistributedArray::pencils(comm, [y, z, x])?;
    let block = along_z.block().to_vec();
    for _ in 0..times {
        fft.start(&block, along_z.local_mut());
        along_z.transpose_into(&[0, 2, 1], &mut along_y)?;
        fft.along_last_axis(along_y.local_mut());
        along_y.transpose_into(&[2, 1, 0], &mut along_x)?;
        fft.along_last_axis(along_x.local_mut());
    }
    Ok(fft.error(along_x.block(), along_x.local()))
}
