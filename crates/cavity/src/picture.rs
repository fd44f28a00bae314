//! Draws the speed as colour, with streamlines and the tracers on top.

use std::path::Path;

use hpc_comm::BoxError;
use hpc_strided::ndarray::{Array2, Array3, Axis};

use crate::lattice::Field;
use crate::output;

const PIXELS: usize = 512;
/// From rest to the lid's speed.
const COLOURS: [[f64; 3]; 5] = [
    [12.0, 16.0, 48.0],
    [28.0, 78.0, 140.0],
    [30.0, 160.0, 160.0],
    [240.0, 190.0, 70.0],
    [225.0, 70.0, 50.0],
];

/// Rank 0 fetches the whole field, without the others' help, and draws it.
pub fn save(path: &Path, mut velocity: Field, histogram: &[u32]) -> Result<(), BoxError> {
    let (comm, size) = (velocity.comm().clone(), velocity.distribution().shape()[0]);
    let fetched = if comm.rank() == 0 { size } else { 0 };
    let mut whole = Array3::zeros((fetched, fetched, 2));
    velocity.epoch(|field| Ok(field.get(&[0..fetched, 0..fetched, 0..2], &mut whole)?))?;
    let png = if comm.rank() == 0 { encode(&draw(&whole, histogram))? } else { Vec::new() };
    output::write_file(&comm, path, &png)
}

/// Indexed `[y, x]`, with y upward.
fn draw(velocity: &Array3<f64>, histogram: &[u32]) -> Array2<[u8; 3]> {
    let size = velocity.dim().0;
    let resample = |axis| {
        Array2::from_shape_fn((PIXELS, PIXELS), |(y, x)| {
            let [y, x] =
                [y, x].map(|pixel| (pixel as f64 + 0.5) / PIXELS as f64 * size as f64 - 0.5);
            blend(y, size, |row| blend(x, size, |column| velocity[[row, column, axis]]))
        })
    };
    let (u, v) = (resample(0), resample(1));

    // The streamlines are the contours of the flow that passes below each point.
    let mut flow = &u / PIXELS as f64;
    flow.accumulate_axis_inplace(Axis(0), |below, here| *here += below);
    let band = flow.mapv(|flow| ((-flow).max(0.0).sqrt() * 36.0) as u32);

    let mut image = Array2::from_shape_fn((PIXELS, PIXELS), |(y, x)| {
        let level = u[[y, x]].hypot(v[[y, x]]).sqrt() * (COLOURS.len() - 1) as f64;
        let neighbours = [[y.saturating_sub(1), x], [y, x.saturating_sub(1)]];
        let shade = if neighbours.iter().any(|&at| band[at] != band[[y, x]]) { 0.6 } else { 1.0 };
        [0, 1, 2]
            .map(|channel| (shade * blend(level, COLOURS.len(), |at| COLOURS[at][channel])) as u8)
    });
    for cell in (0..size * size).filter(|&cell| histogram[cell] > 0) {
        let [y, x] = [cell / size, cell % size].map(|at| (2 * at + 1) * (PIXELS - 1) / (2 * size));
        [[y, x], [y + 1, x], [y, x + 1], [y + 1, x + 1]]
            .iter()
            .for_each(|&at| image[at] = [255; 3]);
    }
    image
}

/// Interpolates linearly in `len` values.
fn blend(at: f64, len: usize, value: impl Fn(usize) -> f64) -> f64 {
    let lower = (at as usize).min(len - 2);
    let part = (at - lower as f64).clamp(0.0, 1.0);
    (1.0 - part) * value(lower) + part * value(lower + 1)
}

fn encode(image: &Array2<[u8; 3]>) -> Result<Vec<u8>, BoxError> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, PIXELS as u32, PIXELS as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    let top_down = image.outer_iter().rev().flatten().flatten().copied();
    writer.write_image_data(&Vec::from_iter(top_down))?;
    writer.finish()?;
    Ok(bytes)
}
