//! What a checkpoint says of its run, and whether the options may continue that.

use hpc_comm::{BoxError, Comm};

use crate::lattice::Lattice;
use crate::options::{Options, SIZES};

pub struct Run {
    pub size: u16,
    pub reynolds: f64,
    pub step: u64,
}

impl Run {
    pub fn mismatch(&self, options: &Options) -> Option<String> {
        let Self { size, reynolds, step } = *self;
        if !SIZES.contains(&size.into()) {
            Some(format!("it is damaged: it has a size of {size}"))
        } else if let Some(wanted) = options.size.filter(|&wanted| wanted != size) {
            Some(format!("it was made with --size {size}, not {wanted}"))
        } else if let Some(wanted) = options.re.filter(|&wanted| wanted != reynolds) {
            Some(format!("it was made with --re {reynolds}, not {wanted}"))
        } else {
            let total = options.steps;
            (total < step)
                .then(|| format!("it is at step {step}, past --steps {total}, which is the total"))
        }
    }

    /// Its populations are still those at rest.
    pub fn lattice(&self, comm: &Comm) -> Result<Lattice, BoxError> {
        let mut lattice = Lattice::at_rest(comm, self.size, self.reynolds)?;
        lattice.step = self.step;
        Ok(lattice)
    }
}

/// The lattice without its populations, then this rank's populations and its share of the tracers.
pub type Stored = (Lattice, Vec<f64>, Vec<[f64; 3]>);
