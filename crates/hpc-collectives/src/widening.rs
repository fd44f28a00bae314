//! Sums whose totals are wider than their terms, and the checked sum that builds on that.

use std::any::type_name;

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::errors::agreed;
use hpc_comm::{Comm, ErrorKind};

use crate::Error;
use crate::bytes::Store;
use crate::error::{Result, typed};
use crate::number::{Bits, Integer, Number};
use crate::op::{Apply, Sum};
use crate::reduce::allreduce;

/// A [`Number`] with a wider type: an integer of up to 64 bits, `f32`, or an array of those.
pub trait Widen: Number {
    /// The type of the totals: of 64 bits, or of 128 for terms of 64 and for `usize` and `isize`. No
    /// integer total can overflow it.
    type Wide: Number;

    #[doc(hidden)]
    fn widen(self) -> Self::Wide;
}

macro_rules! widen {
    ($($narrow:ty => $wide:ty),*) => {$(
        impl Widen for $narrow {
            type Wide = $wide;

            #[inline]
            fn widen(self) -> $wide {
                self as $wide
            }
        }
    )*};
}
widen!(u8 => u64, u16 => u64, u32 => u64, u64 => u128, usize => u128, f32 => f64);
widen!(i8 => i64, i16 => i64, i32 => i64, i64 => i128, isize => i128);

impl<T: Widen, const N: usize> Widen for [T; N] {
    type Wide = [T::Wide; N];

    #[inline]
    fn widen(self) -> Self::Wide {
        self.map(T::widen)
    }
}

/// Replaces the contents of `into`, which stays empty if there is no memory.
fn refill<T: Copy, W: Pod>(
    data: &[T],
    into: &mut Vec<W>,
    f: impl Fn(T) -> W,
) -> Result<(), String> {
    into.clear();
    Store::reserve(into, data.len().saturating_mul(size_of::<W>()))?;
    into.extend(data.iter().copied().map(f));
    Ok(())
}

pub(crate) fn sum_widening<T: Widen>(
    comm: &Comm,
    data: &[T],
    into: &mut Vec<T::Wide>,
) -> Result<()> {
    let memory = refill(data, into, T::widen);
    let call = typed::<T>("sum_widening")
        .same("length", data.len())
        .failing_as(ErrorKind::OutOfMemory, memory.err());
    allreduce(comm, &call, into, Sum).inspect_err(|_| into.clear())
}

/// An integer that has wrapped around `wraps` times, upwards or downwards.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Wrapped<S> {
    value: S,
    wraps: i32,
}

struct CountWraps;

impl<S: Bits> Apply<Wrapped<S>> for CountWraps {
    type Unit = Wrapped<S>;
    const NAME: &'static str = "a checked sum";

    #[inline(always)]
    fn apply(&self, a: Wrapped<S>, b: Wrapped<S>) -> Wrapped<S> {
        let (before, term) = (a.value, b.value);
        let value = before.plus(term);
        let wrap = match term.is_below(S::zeroed()) {
            true => -i32::from(value.is_above(before)),
            false => i32::from(value.is_below(before)),
        };
        Wrapped { value, wraps: a.wraps + b.wraps + wrap }
    }
}

pub(crate) fn sum_checked<T: Integer>(comm: &Comm, data: &mut [T]) -> Result<(), Error> {
    let terms: &[T::Scalar] = bytemuck::cast_slice(data);
    let mut totals = Vec::new();
    let memory = refill(terms, &mut totals, |value| Wrapped { value, wraps: 0 });
    let call = typed::<T>("sum_checked")
        .same("length", data.len())
        .failing_as(ErrorKind::OutOfMemory, memory.err());
    allreduce(comm, &call, &mut totals, CountWraps)?;
    if let Some(scalar) = totals.iter().position(|total| total.wraps != 0) {
        let index = scalar * size_of::<T::Scalar>() / size_of::<T>();
        let overflow = Error::Overflow { index, integer: type_name::<T::Scalar>() };
        return Err(agreed(comm, overflow, None));
    }
    let results: &mut [T::Scalar] = bytemuck::cast_slice_mut(data);
    results.iter_mut().zip(totals).for_each(|(result, total)| *result = total.value);
    Ok(())
}
