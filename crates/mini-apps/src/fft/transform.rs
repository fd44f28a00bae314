//! The input, the transforms along one axis, and the spectrum that must come out.

use std::ops::Range;

use ndarray::{ArrayView3, ArrayViewMut3};
use rustfft::FftPlannerScalar;

use crate::observer::Observer;

/// An element of the array.
pub type Complex = rustfft::num_complex::Complex<f64>;

const WARM_UP: usize = 2;

/// A random sequence for each axis. The input is the sum of two outer products of these, so that each
/// rank can work out its part of the spectrum alone.
type Terms = [[Vec<Complex>; 3]; 2];

/// One rank's work on the lines that it holds.
pub struct Transform<'a> {
    /// The lengths along x, y and z.
    pub shape: [usize; 3],
    observer: &'a dyn Observer,
    planner: FftPlannerScalar<f64>,
    input: Terms,
    starts: usize,
}

fn value(terms: &Terms, [x, y, z]: [usize; 3]) -> Complex {
    terms.iter().map(|term| term[0][x] * term[1][y] * term[2][z]).sum()
}

impl<'a> Transform<'a> {
    /// The `shape` must have no zero.
    pub fn new(shape: [usize; 3], observer: &'a dyn Observer) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sequence =
            |len| Vec::from_iter((0..len).map(|_| Complex::new(rng.f64() - 0.5, rng.f64() - 0.5)));
        let input = [(); 2].map(|()| shape.map(&mut sequence));
        Self { shape, observer, planner: FftPlannerScalar::new(), input, starts: 0 }
    }

    /// Fills a `block` of the axes x, y, z with the input, and transforms it along z.
    pub fn start(&mut self, block: &[Range<usize>], mut lines: ArrayViewMut3<'_, Complex>) {
        let _physics = self.observer.physics("first pass");
        self.starts += 1;
        self.observer.end_step(self.starts <= WARM_UP);
        for ((x, y, z), element) in lines.indexed_iter_mut() {
            *element = value(&self.input, [block[0].start + x, block[1].start + y, z]);
        }
        self.transform(lines);
    }

    /// Transforms `lines`, which must be contiguous.
    pub fn along_last_axis(&mut self, lines: ArrayViewMut3<'_, Complex>) {
        let _physics = self.observer.physics("later passes");
        self.transform(lines);
    }

    fn transform(&mut self, mut lines: ArrayViewMut3<'_, Complex>) {
        if !lines.is_empty() {
            let plan = self.planner.plan_fft_forward(lines.dim().2);
            plan.process(lines.as_slice_mut().expect("the lines are contiguous"));
        }
    }

    fn spectrum(&mut self) -> Terms {
        let mut terms = self.input.clone();
        terms
            .iter_mut()
            .flatten()
            .for_each(|line| self.planner.plan_fft_forward(line.len()).process(line));
        terms
    }

    /// How far a `block` of the axes y, z, x is from the spectrum that one rank computes, at most.
    pub fn error(&mut self, block: &[Range<usize>], lines: ArrayView3<'_, Complex>) -> f64 {
        let _physics = self.observer.physics("check");
        let spectrum = self.spectrum();
        let error = |((y, z, x), element): (_, &Complex)| {
            (element - value(&spectrum, [x, block[0].start + y, block[1].start + z])).norm()
        };
        lines.indexed_iter().map(error).max_by(f64::total_cmp).unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    struct Nobody;

    impl Observer for Nobody {
        fn start_physics(&self, _: &str) -> Option<hpc_comm::Region> {
            None
        }
    }

    #[test]
    fn the_expected_spectrum_is_the_sum_that_defines_it() {
        let shape = [3, 4, 5];
        let mut fft = Transform::new(shape, &Nobody);
        let (spectrum, all) = (fft.spectrum(), || (0..60).map(|n| [n / 20, n / 5 % 4, n % 5]));
        for wave in all() {
            let turns = |at: [usize; 3]| {
                (0..3).map(|axis| (wave[axis] * at[axis]) as f64 / shape[axis] as f64).sum::<f64>()
            };
            let sum: Complex =
                all().map(|at| value(&fft.input, at) * Complex::cis(-TAU * turns(at))).sum();
            assert!((sum - value(&spectrum, wave)).norm() < 1e-12 && sum.norm() > 1e-3);
        }
    }
}
