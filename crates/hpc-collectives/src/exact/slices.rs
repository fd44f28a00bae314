//! Adds many terms with vector instructions.
//!
//! Adding 1.5 * 2^k to a much smaller number rounds that to a multiple of 2^(k-52), and leaves the
//! multiple as an integer in the low bits. Those integers add up exactly. The remainder is exact too,
//! and goes through the same with a lower k, until the lowest bit of any term is reached.

use hpc_comm::internal::kernels::vectorized;

use super::accumulator::{ExactSum, Float};

/// The bits that one pass takes off.
const SLICE_BITS: usize = 50;
/// The terms taken at a time. The sum of their slices fits an `i64`, and they fit the L1 cache.
const BLOCK: usize = 1024;
/// With a wider range of magnitudes, or fewer terms, adding one by one is faster.
const MOST_PASSES: usize = 12;
const FEWEST_TERMS: usize = 32;
/// Keeps the remainders normal, which is faster and holds where subnormal numbers are flushed.
const LOWEST_BIT: usize = 64;
/// Keeps the constant finite.
const HIGHEST_EXPONENT: usize = 2040;

impl ExactSum {
    /// Adds many terms, several times faster than one by one.
    pub fn add_slice<T: Float>(&mut self, terms: &[T]) {
        if terms.len() < FEWEST_TERMS {
            return self.extend(terms.iter().copied());
        }
        let mut remainders = [0.0; BLOCK];
        for block in terms.chunks(BLOCK) {
            let is_done = vectorized(
                #[inline(always)]
                || add_block(self, block, &mut remainders[..block.len()]),
            );
            if !is_done {
                self.extend(block.iter().copied());
            }
        }
    }
}

/// Adds nothing, and returns `false`, if the magnitudes do not suit.
#[inline(always)]
fn add_block<T: Float>(sum: &mut ExactSum, terms: &[T], remainders: &mut [f64]) -> bool {
    let (mut largest, mut below_smallest) = (0, u64::MAX);
    for (remainder, &term) in remainders.iter_mut().zip(terms) {
        *remainder = term.into();
        let magnitude = remainder.abs().to_bits();
        largest = largest.max(magnitude);
        // Zeros wrap around, and so do not count.
        below_smallest = below_smallest.min(magnitude.wrapping_sub(1));
    }
    if largest == 0 {
        sum.add(f64::from_bits(remainders.iter().fold(u64::MAX, |all, zero| all & zero.to_bits())));
        return true;
    }
    let (highest, lowest) = ((largest >> 52) as usize, ((below_smallest + 1) >> 52) as usize);
    // In the accumulator's bits: all terms are multiples of 2^bottom, and less than 2^top.
    let (bottom, mut top) = (lowest.saturating_sub(1), highest + 52);
    if bottom < LOWEST_BIT || highest > HIGHEST_EXPONENT || top - bottom > MOST_PASSES * SLICE_BITS
    {
        return false;
    }
    while top > bottom {
        top = (top - SLICE_BITS).max(bottom);
        let constant = f64::from_bits((top as u64 + 1) << 52 | 1 << 51);
        let mut multiples = 0_u64;
        for remainder in &mut *remainders {
            let shifted = *remainder + constant;
            multiples = multiples.wrapping_add(shifted.to_bits());
            *remainder -= shifted - constant;
        }
        let constants = constant.to_bits().wrapping_mul(terms.len() as u64);
        sum.add_scaled(multiples.wrapping_sub(constants) as i64, top);
    }
    true
}
