//! Turns a file's bytes into the numbers that the caller asked for.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::f16;

use super::{Class, Scalar, StoredType, Value};

/// The caller's slice, with room for as many numbers of the file's type.
///
/// The file's bytes go into the slice itself and are widened there, unless they take more room
/// than it has, or it holds `bool`.
pub(crate) struct Destination<'a, T> {
    stored: StoredType,
    numbers: &'a mut [T],
    apart: Option<Vec<u8>>,
}

impl<'a, T: Scalar> Destination<'a, T> {
    /// `None` if memory runs out.
    pub fn new(stored: StoredType, numbers: &'a mut [T]) -> Option<Self> {
        let mut apart = None;
        if stored.size > size_of::<T>() || T::as_stored_bytes(numbers).is_none() {
            let len = numbers.len().checked_mul(stored.size)?;
            apart = Some(bytemuck::try_zeroed_vec(len).ok()?);
        }
        Some(Self { stored, numbers, apart })
    }

    /// Where the file's bytes must be put.
    pub fn bytes(&mut self) -> &mut [u8] {
        let len = self.numbers.len() * self.stored.size;
        let bytes = self.apart.as_deref_mut().or_else(|| T::as_stored_bytes(self.numbers));
        &mut bytes.expect("a slice that cannot take bytes has room apart")[..len]
    }

    /// Converts the bytes. An error is the rest of a sentence that starts with what holds them.
    pub fn finish(mut self) -> Result<(), String> {
        let stored @ StoredType { class, size, is_swapped } = self.stored;
        if is_swapped {
            match stored.part_size() {
                2 => reverse_each::<2>(self.bytes()),
                4 => reverse_each::<4>(self.bytes()),
                8 => reverse_each::<8>(self.bytes()),
                _ => reverse_each::<16>(self.bytes()),
            }
        }
        if self.apart.is_none() && StoredType::native(class, size) == T::STORED_TYPE {
            return Ok(());
        }
        fn integer(number: impl Into<i128>) -> Value {
            Value::Integer(number.into())
        }
        let lost = match (class, size) {
            (Class::Bool, _) => self.convert(|byte: u8| integer(byte != 0)),
            (Class::Signed, 1) => self.convert::<i8>(integer),
            (Class::Signed, 2) => self.convert::<i16>(integer),
            (Class::Signed, 4) => self.convert::<i32>(integer),
            (Class::Signed, _) => self.convert::<i64>(integer),
            (Class::Unsigned, 1) => self.convert::<u8>(integer),
            (Class::Unsigned, 2) => self.convert::<u16>(integer),
            (Class::Unsigned, 4) => self.convert::<u32>(integer),
            (Class::Unsigned, _) => self.convert::<u64>(integer),
            (Class::Float, 2) => self.convert(|real: f16| Value::Real(real.into())),
            (Class::Float, 4) => self.convert(|real: f32| Value::Real(real.into())),
            (Class::Float, 8) => self.convert(Value::Real),
            (Class::Float, _) => self.convert(Value::of_long_double),
            (Class::Complex, 8) => {
                self.convert(|[re, im]: [f32; 2]| Value::Complex(re.into(), im.into()))
            }
            (Class::Complex, 16) => self.convert(|[re, im]: [f64; 2]| Value::Complex(re, im)),
            (Class::Complex, _) => {
                self.convert(|parts: [u128; 2]| Value::of_parts(parts.map(Value::of_long_double)))
            }
        };
        let wanted = T::STORED_TYPE;
        lost.map_or(Ok(()), |value| {
            Err(format!("holds {stored}, with {value}, which {wanted} cannot hold exactly"))
        })
    }

    /// Returns the first value that `T` cannot hold.
    fn convert<S: Pod>(&mut self, value_of: impl Fn(S) -> Value) -> Option<Value> {
        let value_at = |bytes: &[u8], index: usize| {
            value_of(pod_read_unaligned(&bytes[index * size_of::<S>()..][..size_of::<S>()]))
        };
        let (count, mut lost) = (self.numbers.len(), None);
        let mut convert = |value| {
            T::from_stored_value(value).unwrap_or_else(|| {
                lost = Some(value);
                T::zeroed()
            })
        };
        // From the end, so that a wider number overwrites only those that are done.
        if let Some(bytes) = &self.apart {
            (0..count)
                .rev()
                .for_each(|index| self.numbers[index] = convert(value_at(bytes, index)));
        } else if let Some(bytes) = T::as_stored_bytes(self.numbers) {
            for index in (0..count).rev() {
                let number = convert(value_at(bytes, index));
                bytes[index * size_of::<T>()..][..size_of::<T>()]
                    .copy_from_slice(bytes_of(&number));
            }
        }
        lost
    }
}

fn reverse_each<const N: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|number| number.reverse());
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use bytemuck::cast_slice;
    use num_complex::Complex;

    use super::*;

    fn read<T: Scalar>(stored: StoredType, bytes: &[u8]) -> Result<Vec<T>, String> {
        let mut numbers = vec![T::zeroed(); bytes.len() / stored.size];
        let mut destination = Destination::new(stored, &mut numbers).unwrap();
        destination.bytes().copy_from_slice(bytes);
        destination.finish().map(|()| numbers)
    }

    #[track_caller]
    fn check<S: Scalar, T: Scalar + PartialEq + Debug>(kept: &[(S, T)], lost: &[S]) {
        let (from, to): (Vec<S>, Vec<T>) = kept.iter().copied().unzip();
        assert_eq!(read::<T>(S::STORED_TYPE, cast_slice(&from)), Ok(to));
        for number in lost {
            read::<T>(S::STORED_TYPE, bytes_of(number)).unwrap_err();
        }
    }

    #[test]
    fn numbers_convert_exactly_or_not_at_all() {
        check(&[(0_i64, 0_u8), (255, 255)], &[-1, 256]);
        check(&[(-128_i8, -128_i64), (127, 127), (3, 3)], &[]);
        check(&[(u64::MAX >> 1, i64::MAX)], &[1 << 63]);
        check(
            &[(1_u64 << 63, 2_f64.powi(63)), (1 << 53, 2_f64.powi(53))],
            &[u64::MAX, (1 << 53) + 1],
        );
        check(&[(i64::MIN, -(2_f32.powi(63)))], &[i64::MAX, (1 << 24) + 1]);
        check(&[(-3.0_f64, -3_i64), (-(2_f64.powi(63)), i64::MIN)], &[2_f64.powi(63), 0.5, 1e300]);
        check(&[(-0.0_f32, 0_u64)], &[f32::NAN, f32::INFINITY]);
        check(&[(0.25_f64, 0.25_f32), (f64::INFINITY, f32::INFINITY)], &[0.1, 1e39, 1e-46]);
        check(&[(65504_u16, f16::MAX)], &[2049, u16::MAX]);
        check(&[(Complex::new(2.0_f32, 0.0), 2_u8)], &[Complex::new(2.0, 1.0)]);
        check(&[(0.1_f32, Complex::new(f64::from(0.1_f32), 0.0))], &[]);
        check(&[(1_i32, true), (0, false)], &[2, -1]);
        check(&[(true, 1.0_f32), (false, 0.0)], &[]);
        assert!(
            read::<f32>(StoredType::native(Class::Float, 8), bytes_of(&f64::NAN)).unwrap()[0]
                .is_nan()
        );
        assert_eq!(
            read::<bool>(StoredType::native(Class::Bool, 1), &[0, 7]),
            Ok(vec![false, true])
        );
    }

    #[test]
    fn the_error_names_both_types_and_the_first_value() {
        let error = read::<u8>(StoredType::native(Class::Signed, 2), cast_slice(&[1_i16, -5, 300]));
        assert_eq!(
            error.unwrap_err(),
            "holds i16, with the value -5, which u8 cannot hold exactly"
        );
    }
}
