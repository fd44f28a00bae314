//! The accumulator's digits: their carries, and their rounding to a floating-point format.

pub(super) const DIGIT_BITS: usize = 32;
/// An `f64` reaches bit 2,097. The rest holds the carries of 2^64 terms.
pub(super) const DIGITS: usize = 68;

#[derive(Clone, Copy)]
pub(super) struct Format {
    precision: usize,
    /// The accumulator's bit that is worth the smallest subnormal number.
    lowest_bit: usize,
    infinity: u64,
    sign: u64,
}

impl Format {
    pub const F64: Self =
        Self { precision: 53, lowest_bit: 0, infinity: f64::INFINITY.to_bits(), sign: 1 << 63 };
    pub const F32: Self = Self {
        precision: 24,
        lowest_bit: 1074 - 149,
        infinity: f32::INFINITY.to_bits() as u64,
        sign: 1 << 31,
    };
}

pub(super) fn carry(digits: &mut [i128; DIGITS]) {
    for low in 0..DIGITS - 1 {
        digits[low + 1] += digits[low] >> DIGIT_BITS;
        digits[low] &= (1 << DIGIT_BITS) - 1;
    }
}

/// The bits of the nearest number, with ties to even.
pub(super) fn nearest(mut digits: [i128; DIGITS], format: Format) -> u64 {
    carry(&mut digits);
    let sign = if digits[DIGITS - 1] < 0 { format.sign } else { 0 };
    if sign != 0 {
        digits = digits.map(|digit| -digit);
        carry(&mut digits);
    }
    let Some(top) = digits.iter().rposition(|&digit| digit != 0) else { return 0 };
    if top == DIGITS - 1 {
        return sign | format.infinity;
    }
    let width = top * DIGIT_BITS + digits[top].ilog2() as usize + 1;
    let last_kept = width.saturating_sub(format.precision).max(format.lowest_bit);
    // The 64 bits from `first` upwards.
    let bits_from = |first: usize| {
        let three = digits[first / DIGIT_BITS..].iter().take(3).rev();
        (three.fold(0, |bits, digit| bits << DIGIT_BITS | digit) >> (first % DIGIT_BITS)) as u64
    };
    let mantissa = bits_from(last_kept);
    let rounds_up = last_kept.checked_sub(1).is_some_and(|half| {
        let (whole, partial) = (&digits[..half / DIGIT_BITS], digits[half / DIGIT_BITS]);
        let is_past_half = partial & ((1 << (half % DIGIT_BITS)) - 1) != 0
            || whole.iter().any(|&digit| digit != 0);
        bits_from(half) & 1 == 1 && (is_past_half || mantissa & 1 == 1)
    });
    // The mantissa's leading bit, and any carry out of it, raise the exponent field.
    let exponent = ((last_kept - format.lowest_bit) as u64) << (format.precision - 1);
    sign | (exponent + mantissa + u64::from(rounds_up)).min(format.infinity)
}
