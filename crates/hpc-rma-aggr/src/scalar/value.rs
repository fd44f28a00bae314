//! A number on its way from one type to another.

use std::fmt;

use num_complex::Complex;

#[derive(Debug, Clone, Copy)]
pub enum Value {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
    /// A `long double` that no `f64` equals.
    TooPrecise,
}

/// `wide` as the result of `narrow`, if that keeps its value. A NaN stays a NaN.
#[inline]
fn exactly<T: Copy + Into<f64>>(wide: f64, narrow: fn(f64) -> T) -> Option<T> {
    Some(narrow(wide)).filter(|&narrowed| narrowed.into() == wide || wide.is_nan())
}

impl Value {
    /// The real and the imaginary part.
    #[inline]
    fn parts(self) -> Option<[f64; 2]> {
        match self {
            Self::Integer(integer) => {
                let is_exact = integer.abs() <= 1 << 53 || integer as f64 as i128 == integer;
                is_exact.then_some([integer as f64, 0.0])
            }
            Self::Real(real) => Some([real, 0.0]),
            Self::Complex(real, imaginary) => Some([real, imaginary]),
            Self::TooPrecise => None,
        }
    }

    #[inline]
    pub fn to_integer<T: TryFrom<i128>>(self) -> Option<T> {
        let integer = match self {
            Self::Integer(integer) => integer,
            // The cast saturates, and no `T` holds the values at which it does.
            _ => self.to_real(|real| real).filter(|real| real.fract() == 0.0)? as i128,
        };
        integer.try_into().ok()
    }

    #[inline]
    pub fn to_real<T: Copy + Into<f64>>(self, narrow: fn(f64) -> T) -> Option<T> {
        let [real, imaginary] = self.parts()?;
        exactly(real, narrow).filter(|_| imaginary == 0.0)
    }

    #[inline]
    pub fn to_complex<T: Copy + Into<f64>>(self, narrow: fn(f64) -> T) -> Option<Complex<T>> {
        let [real, imaginary] = self.parts()?;
        Some(Complex::new(exactly(real, narrow)?, exactly(imaginary, narrow)?))
    }

    /// An 80-bit float: 64 bits of mantissa with the leading one, 15 of exponent, and the sign.
    pub fn of_long_double(bits: u128) -> Self {
        let (mantissa, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
        let sign = if bits >> 79 & 1 == 1 { -1.0 } else { 1.0 };
        if exponent == 0x7fff {
            return Self::Real(if mantissa << 1 == 0 { sign * f64::INFINITY } else { f64::NAN });
        } else if mantissa == 0 {
            return Self::Real(sign * 0.0);
        }
        let odd = mantissa >> mantissa.trailing_zeros();
        let lowest = exponent - 16383 - 63 + mantissa.trailing_zeros() as i32;
        let highest = lowest + odd.ilog2() as i32;
        if lowest >= 0 && highest < 64 {
            return Self::Integer(sign as i128 * (i128::from(odd) << lowest));
        } else if odd >= 1 << 53 || lowest < -1074 || highest > 1023 {
            return Self::TooPrecise;
        }
        // Two factors, since the smallest powers of two are subnormal.
        let power_of_two = |power: i32| f64::from_bits(((power + 1023) as u64) << 52);
        Self::Real(sign * odd as f64 * power_of_two(lowest / 2) * power_of_two(lowest - lowest / 2))
    }

    pub fn of_parts([real, imaginary]: [Self; 2]) -> Self {
        match [real, imaginary].map(Self::parts) {
            [Some([real, _]), Some([imaginary, _])] => Self::Complex(real, imaginary),
            _ => Self::TooPrecise,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => write!(f, "the value {integer}"),
            Self::Real(real) => write!(f, "the value {real:?}"),
            Self::Complex(real, imaginary) => write!(f, "the value {real:?}{imaginary:+?}i"),
            Self::TooPrecise => write!(f, "a value beyond the precision or range of f64"),
        }
    }
}
