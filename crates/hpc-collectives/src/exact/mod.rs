//! Sums of floating-point numbers with a single rounding, at the end.

mod accumulator;
mod round;
mod slices;

use hpc_comm::Comm;

use self::accumulator::Packed;
pub use self::accumulator::{ExactSum, Float};
use crate::error::{Result, typed};
use crate::op::Sum;
use crate::reduce::allreduce;

pub(crate) fn sum_exact<T: Float>(comm: &Comm, terms: &[T]) -> Result<T> {
    let mut sum = ExactSum::new();
    sum.add_slice(terms);
    let mut packed = [sum.pack()];
    allreduce(comm, &typed::<T>("sum_exact"), &mut packed, Sum)?;
    Ok(T::rounded(&ExactSum::unpack(&packed[0])))
}

pub(crate) fn allreduce_exact(comm: &Comm, sums: &mut [ExactSum]) -> Result<()> {
    let call = typed::<ExactSum>("allreduce_exact").same("length", sums.len());
    let mut packed: Vec<Packed> = sums.iter().map(ExactSum::pack).collect();
    allreduce(comm, &call, &mut packed, Sum)?;
    sums.iter_mut().zip(&packed).for_each(|(sum, packed)| *sum = ExactSum::unpack(packed));
    Ok(())
}
