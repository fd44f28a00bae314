//! The operations of reductions and scans.

use bytemuck::{Pod, Zeroable};
use hpc_comm::internal::kernels::Arithmetic;
use hpc_comm::internal::native::{Element, NativeOp, NativeType};

use crate::number::{Integer, Number, Real, Scalar};

/// A way to combine two values of type `T`: one of this crate's operations, or a closure.
///
/// A closure `|earlier: T, later: T| -> T` works on any plain-data type. It must be associative, and
/// the same function on every rank. It need not commute: its operands come in rank order. It must
/// not communicate, and a panic in it ends the job.
pub trait Op<T>: Apply<T> {}

impl<T, O: Apply<T>> Op<T> for O {}

pub trait Apply<T> {
    /// The parts of a `T` that combine independently.
    #[doc(hidden)]
    type Unit: Pod;
    #[doc(hidden)]
    const NAME: &'static str;
    #[doc(hidden)]
    const COMMUTES: bool = true;
    #[doc(hidden)]
    const NATIVE: Option<(NativeType, NativeOp)> = None;

    #[doc(hidden)]
    fn apply(&self, earlier: Self::Unit, later: Self::Unit) -> Self::Unit;

    /// Normalizes results that had one operand only, and so never went through `apply`.
    #[inline]
    #[doc(hidden)]
    fn finish(_results: &mut [T]) {}
}

impl<T: Pod, F: Fn(T, T) -> T> Apply<T> for F {
    type Unit = T;
    const NAME: &'static str = "a closure";
    const COMMUTES: bool = false;

    #[inline(always)]
    fn apply(&self, earlier: T, later: T) -> T {
        self(earlier, later)
    }
}

/// The type and operation to give to MPI, if every library gets that reduction right.
const fn native(element: Option<NativeType>, op: NativeOp) -> Option<(NativeType, NativeOp)> {
    use NativeType::*;
    match (element, op) {
        // Open MPI's vector code saturates sums of less than 32 bits. MPI leaves open what a NaN
        // does to a minimum, and some libraries compare all integers as signed.
        (Some(element @ (I32 | I64)), _)
        | (Some(element @ (U32 | U64 | F32 | F64)), NativeOp::Sum | NativeOp::Product) => {
            Some((element, op))
        }
        _ => None,
    }
}

macro_rules! operations {
    ($(
        $(#[$doc:meta])*
        $name:ident for $bound:ident by $unit:ty, |$a:ident, $b:ident| $body:expr, { $($item:item)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub struct $name;

        impl<T: $bound> Apply<T> for $name {
            type Unit = $unit;
            const NAME: &'static str = stringify!($name);

            #[inline(always)]
            fn apply(&self, $a: $unit, $b: $unit) -> $unit {
                $body
            }

            $($item)*
        }
    )*};
}

macro_rules! native {
    ($op:ident) => {
        const NATIVE: Option<(NativeType, NativeOp)> = native(Self::Unit::NATIVE, NativeOp::$op);
    };
}

macro_rules! zero_or_one {
    () => {
        fn finish(results: &mut [T]) {
            let scalars = bytemuck::cast_slice_mut::<T, T::Scalar>(results);
            scalars.iter_mut().for_each(|scalar| *scalar = scalar.has_bits().into());
        }
    };
}

operations! {
    /// The sum. Integers wrap around; see [`sum_checked`](crate::Collectives::sum_checked).
    Sum for Number by T::Scalar, |a, b| a.plus(b), { native!(Sum); }
    /// The product. Integers wrap around.
    Product for Number by T::Factor, |a, b| a.times(b), { native!(Product); }
    /// The minimum. It is NaN if any operand is, and -0.0 is less than 0.0.
    Min for Real by T::Scalar, |a, b| if b.is_below(a) { b } else { a }, { native!(Min); }
    /// The maximum. It is NaN if any operand is, and 0.0 is greater than -0.0.
    Max for Real by T::Scalar, |a, b| if b.is_above(a) { b } else { a }, { native!(Max); }
    /// 1 if no operand is zero, else 0.
    And for Integer by T::Scalar, |a, b| (a.has_bits() & b.has_bits()).into(), { zero_or_one!(); }
    /// 1 if any operand is not zero, else 0.
    Or for Integer by T::Scalar, |a, b| (a | b).has_bits().into(), { zero_or_one!(); }
    /// 1 if an odd number of operands is not zero, else 0.
    Xor for Integer by T::Scalar, |a, b| (a.has_bits() ^ b.has_bits()).into(), { zero_or_one!(); }
    /// The bits that are set in every operand.
    BitAnd for Integer by T::Scalar, |a, b| a & b, {}
    /// The bits that are set in any operand.
    BitOr for Integer by T::Scalar, |a, b| a | b, {}
    /// The bits that are set in an odd number of operands.
    BitXor for Integer by T::Scalar, |a, b| a ^ b, {}
}

/// A value and where it was found, for [`MinLoc`] and [`MaxLoc`].
///
/// ```
/// use hpc_collectives::{Collectives, Located, MaxLoc, hpc_comm::Threads};
///
/// Threads::new(3).run(|comm| {
///     let speed = [2.5, 9.0, 9.0][comm.rank()];
///     let fastest = comm.allreduce_one(Located::new(speed, comm.rank() as u64), MaxLoc)?;
///     assert_eq!((fastest.value(), fastest.location()), (9.0, 1));
///     Ok(())
/// })?;
/// # Ok::<(), hpc_collectives::hpc_comm::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Located<T> {
    value: T,
    location: u64,
}

impl<T: Copy> Located<T> {
    /// The `location` is any number, such as a rank or a particle's id.
    pub const fn new(value: T, location: u64) -> Self {
        Self { value, location }
    }

    /// The value.
    pub const fn value(self) -> T {
        self.value
    }

    /// Where it was found.
    pub const fn location(self) -> u64 {
        self.location
    }
}

/// A [`Located`] scalar, or an array of them.
pub trait Locations: Pod {
    type Scalar: Scalar;
}

impl<S: Scalar> Locations for Located<S> {
    type Scalar = S;
}

impl<T: Locations, const N: usize> Locations for [T; N] {
    type Scalar = T::Scalar;
}

/// The one whose value `wins`, or in a tie the one with the lower location.
#[inline(always)]
fn choose<S: Copy>(a: Located<S>, b: Located<S>, wins: impl Fn(S, S) -> bool) -> Located<S> {
    let wins_a_tie = b.location() < a.location() && !wins(a.value(), b.value());
    if wins_a_tie || wins(b.value(), a.value()) { b } else { a }
}

operations! {
    /// The [`Located`] value that [`Min`] would choose. Among equal ones, the lowest location.
    MinLoc for Locations by Located<T::Scalar>, |a, b| choose(a, b, Scalar::is_below), {}
    /// The [`Located`] value that [`Max`] would choose. Among equal ones, the lowest location.
    MaxLoc for Locations by Located<T::Scalar>, |a, b| choose(a, b, Scalar::is_above), {}
}
