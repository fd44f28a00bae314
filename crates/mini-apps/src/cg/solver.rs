//! One rank's rows, and its steps of the iteration.

use std::ops::Range;

use hpc_collectives::ExactSum;

use super::matrix::Matrix;
use crate::observer::Observer;

/// The iteration ends when the residual has shrunk by this factor.
const TOLERANCE: f64 = 1e-10;
const WARM_UP: usize = 4;

/// This rank's share of a dot product, which the caller must turn into the sum over all ranks.
type Share<'a> = &'a mut [ExactSum];
/// This rank's entries of a vector, and the place for its ghosts.
type Halves<'a> = (&'a [f64], &'a mut [f64]);

/// Solves `A x = b`, where `b` is chosen so that all of `x` is 1.
pub struct Solver<'a> {
    /// This rank's entries of `x`.
    pub solution: Vec<f64>,
    /// The other ranks' entries that this rank's rows need, ascending.
    pub ghosts: Vec<u64>,
    /// How many iterations have been made.
    pub iterations: usize,
    observer: &'a dyn Observer,
    most_iterations: usize,
    /// Each row's values, with their indices in `direction`.
    rows: Vec<Box<[(usize, f64)]>>,
    residual: Vec<f64>,
    /// The own entries, and then the ghosts.
    direction: Vec<f64>,
    product: Vec<f64>,
    dot: [ExactSum; 1],
    /// The squared norms of the first and of the last residual.
    squares: Option<[f64; 2]>,
}

fn dot(a: &[f64], b: &[f64]) -> [ExactSum; 1] {
    let mut sum = ExactSum::new();
    a.iter().zip(b).for_each(|(a, b)| sum += a * b);
    [sum]
}

impl<'a> Solver<'a> {
    /// Starts from zero, with the `own` rows of `matrix`.
    pub fn new(matrix: &Matrix, own: Range<usize>, observer: &'a dyn Observer) -> Self {
        let _physics = observer.physics("matrix");
        let mut rows = Vec::from_iter(own.clone().map(|row| matrix.row(row).into_boxed_slice()));
        let columns = rows.iter().flatten().map(|&(column, _)| column);
        let mut ghosts = Vec::from_iter(
            columns.filter(|column| !own.contains(column)).map(|column| column as u64),
        );
        ghosts.sort_unstable();
        ghosts.dedup();
        for (column, _) in rows.iter_mut().flatten() {
            *column = ghosts
                .binary_search(&(*column as u64))
                .map_or_else(|_| *column - own.start, |ghost| own.len() + ghost);
        }
        Self {
            solution: vec![0.0; own.len()],
            iterations: 0,
            observer,
            most_iterations: 100 + 10 * matrix.rows(),
            residual: rows.iter().map(|row| row.iter().map(|(_, value)| value).sum()).collect(),
            direction: vec![0.0; own.len() + ghosts.len()],
            product: vec![0.0; own.len()],
            dot: [ExactSum::new()],
            squares: None,
            ghosts,
            rows,
        }
    }

    /// The squared norm of the residual.
    pub fn residual(&mut self) -> Share<'_> {
        self.dot = dot(&self.residual, &self.residual);
        &mut self.dot
    }

    /// The next direction of search, whose ghosts the caller must fill. `None` once it has converged.
    pub fn next_direction(&mut self) -> Result<Option<Halves<'_>>, String> {
        let (_physics, now) = (self.observer.physics("direction"), self.dot[0].to_f64());
        self.observer.end_step(self.iterations <= WARM_UP);
        let [first, last] = self.squares.unwrap_or([now; 2]);
        self.squares = Some([first, now]);
        if !first.is_normal() {
            return Err(format!(
                "the squares of the rows' sums add up to {first}: rescale the matrix"
            ));
        } else if now <= first * TOLERANCE.powi(2) {
            return Ok(None);
        } else if self.iterations == self.most_iterations {
            return Err(format!(
                "no convergence in {} iterations: is the matrix symmetric?",
                self.iterations
            ));
        }
        let (own, ghosts) = self.direction.split_at_mut(self.residual.len());
        own.iter_mut().zip(&self.residual).for_each(|(p, r)| *p = r + now / last * *p);
        Ok(Some((own, ghosts)))
    }

    /// Multiplies the direction by the matrix, and returns the dot product of the two vectors.
    pub fn multiply(&mut self) -> Share<'_> {
        let _physics = self.observer.physics("product");
        for (product, row) in self.product.iter_mut().zip(&self.rows) {
            *product = row.iter().map(|&(column, value)| value * self.direction[column]).sum();
        }
        self.dot = dot(&self.direction, &self.product);
        &mut self.dot
    }

    /// Moves along the direction, and returns the new [`residual`](Self::residual).
    pub fn advance(&mut self) -> Result<Share<'_>, String> {
        let _physics = self.observer.physics("update");
        let step = self.squares.unwrap_or_default()[1] / self.dot[0].to_f64();
        if !(step.is_finite() && step > 0.0) {
            return Err("the matrix is not positive definite".to_owned());
        }
        self.solution.iter_mut().zip(&self.direction).for_each(|(x, p)| *x += step * p);
        self.residual.iter_mut().zip(&self.product).for_each(|(r, q)| *r -= step * q);
        self.iterations += 1;
        Ok(self.residual())
    }
}
