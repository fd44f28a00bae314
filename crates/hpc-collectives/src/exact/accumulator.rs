//! A fixed-point number wide enough for any sum of `f64`s. Its bit 0 is worth 2^-1074.

use std::ops::AddAssign;

use super::round::{self, DIGIT_BITS, DIGITS, Format};

/// A digit takes this many additions, of less than 2^94 each, before it must pass its carry on.
const MOST_ADDITIONS: u32 = 1 << 30;

const NAN: u8 = 1;
const PLUS_INFINITY: u8 = 2;
const MINUS_INFINITY: u8 = 4;
const MINUS_ZERO: u8 = 8;
/// Any term but -0.0.
const OTHER: u8 = 16;
const KINDS: usize = 5;

/// The digits and a count for each kind of term. These add up lane by lane, over 2^31 ranks.
pub(super) type Packed = [i64; DIGITS + KINDS];

/// `f32` or `f64`.
pub trait Float: Copy + Into<f64> + Rounded {}

pub trait Rounded {
    #[doc(hidden)]
    fn rounded(sum: &ExactSum) -> Self;
}

impl Float for f64 {}
impl Rounded for f64 {
    fn rounded(sum: &ExactSum) -> Self {
        sum.to_f64()
    }
}

impl Float for f32 {}
impl Rounded for f32 {
    fn rounded(sum: &ExactSum) -> Self {
        sum.to_f32()
    }
}

/// The exact sum of any number of `f64` and `f32` terms. It is rounded only when it is read, so the
/// order of the terms does not matter. Its methods are local.
///
/// ```
/// use hpc_collectives::ExactSum;
///
/// let mut energy = ExactSum::new();
/// energy += 1e16;
/// energy.add_slice(&[1.0, -1e16, 1.0]);
/// assert_eq!(energy.to_f64(), 2.0);
/// ```
///
/// [`allreduce_exact`](crate::Collectives::allreduce_exact) adds up the accumulators of all ranks.
#[derive(Clone)]
pub struct ExactSum {
    digits: [i128; DIGITS],
    additions: u32,
    seen: u8,
}

impl ExactSum {
    /// The sum of no terms.
    pub const fn new() -> Self {
        Self { digits: [0; DIGITS], additions: 0, seen: 0 }
    }

    /// Adds one term. `+=` does the same.
    #[inline]
    pub fn add(&mut self, term: impl Float) {
        let term: f64 = term.into();
        let exponent = (term.to_bits() >> 52) as usize & 0x7ff;
        let fraction = (term.to_bits() & ((1 << 52) - 1)) as i64;
        // All ones for a negative term: a branch on the sign would be mispredicted.
        let sign = term.to_bits() as i64 >> 63;
        match exponent {
            1..0x7ff => self.add_scaled(((fraction | 1 << 52) ^ sign) - sign, exponent - 1),
            0 if (fraction, sign) == (0, -1) => self.seen |= MINUS_ZERO,
            0 => self.add_scaled((fraction ^ sign) - sign, 0),
            _ if fraction != 0 => self.seen |= NAN,
            _ if sign == 0 => self.seen |= PLUS_INFINITY,
            _ => self.seen |= MINUS_INFINITY,
        }
    }

    /// Adds all terms of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.digits.iter_mut().zip(&other.digits).for_each(|(ours, theirs)| *ours += theirs);
        self.seen |= other.seen;
        self.carry();
    }

    /// The nearest `f64`, with ties to even.
    ///
    /// As in IEEE 754, it is NaN after a NaN or infinities of both signs, infinite after an infinity
    /// or if the total is out of range, and -0.0 only if every term was.
    pub fn to_f64(&self) -> f64 {
        self.special().unwrap_or_else(|| f64::from_bits(round::nearest(self.digits, Format::F64)))
    }

    /// The nearest `f32`, which is not always that nearest to [`ExactSum::to_f64`].
    pub fn to_f32(&self) -> f32 {
        let finite = || f32::from_bits(round::nearest(self.digits, Format::F32) as u32);
        self.special().map_or_else(finite, |special| special as f32)
    }

    /// Adds `value` times 2^`position`.
    #[inline(always)]
    pub(super) fn add_scaled(&mut self, value: i64, position: usize) {
        self.digits[position / DIGIT_BITS] +=
            i128::from(value) * i128::from(1_i64 << (position % DIGIT_BITS));
        self.seen |= OTHER;
        self.additions += 1;
        if self.additions == MOST_ADDITIONS {
            self.carry();
        }
    }

    /// Leaves each digit in `0..2^32`, but for the last, which has the sign.
    #[cold]
    fn carry(&mut self) {
        round::carry(&mut self.digits);
        self.additions = 0;
        // Only merging a sum into itself again and again gets this far out of range.
        let top = &mut self.digits[DIGITS - 1];
        if top.unsigned_abs() >> DIGIT_BITS != 0 {
            self.seen |= if std::mem::take(top) > 0 { PLUS_INFINITY } else { MINUS_INFINITY };
        }
    }

    fn special(&self) -> Option<f64> {
        match self.seen & (NAN | PLUS_INFINITY | MINUS_INFINITY) {
            0 => (self.seen == MINUS_ZERO).then_some(-0.0),
            PLUS_INFINITY => Some(f64::INFINITY),
            MINUS_INFINITY => Some(f64::NEG_INFINITY),
            _ => Some(f64::NAN),
        }
    }

    pub(super) fn pack(&self) -> Packed {
        let mut sum = self.clone();
        sum.carry();
        std::array::from_fn(|lane| match lane.checked_sub(DIGITS) {
            None => sum.digits[lane] as i64,
            Some(kind) => i64::from(sum.seen >> kind & 1),
        })
    }

    pub(super) fn unpack(packed: &Packed) -> Self {
        let seen = (0..KINDS).map(|kind| u8::from(packed[DIGITS + kind] != 0) << kind).sum();
        Self { digits: std::array::from_fn(|digit| packed[digit].into()), additions: 1, seen }
    }
}

impl Default for ExactSum {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for ExactSum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ExactSum").field(&self.to_f64()).finish()
    }
}

impl<T: Float> AddAssign<T> for ExactSum {
    #[inline]
    fn add_assign(&mut self, term: T) {
        self.add(term);
    }
}

impl<T: Float> Extend<T> for ExactSum {
    fn extend<I: IntoIterator<Item = T>>(&mut self, terms: I) {
        terms.into_iter().for_each(|term| self.add(term));
    }
}

impl<T: Float> FromIterator<T> for ExactSum {
    fn from_iter<I: IntoIterator<Item = T>>(terms: I) -> Self {
        let mut sum = Self::new();
        sum.extend(terms);
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn carries_are_passed_on_before_a_digit_can_overflow() {
        let mut sum = ExactSum::from_iter([1.5, -0.25]);
        sum.additions = MOST_ADDITIONS - 1;
        sum += 3.0;
        assert_eq!((sum.additions, sum.to_f64()), (0, 4.25));
        assert!(sum.digits.iter().all(|digit| digit >> DIGIT_BITS == 0));
    }
}
