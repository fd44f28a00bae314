//! C's counts and pointers as Rust's, after the checks that are possible.
#![allow(unsafe_code)]

use crate::error::{Result, ensure, refusal};

#[inline]
pub fn count(what: &str, value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| refusal(format_args!("the {what} is negative: {value}")))
}

#[inline]
fn check_pointer<T>(what: &str, pointer: *const T) -> Result {
    ensure!(!pointer.is_null(), "the pointer to the {what} is NULL");
    ensure!(pointer.is_aligned(), "the pointer to the {what}, {pointer:p}, is not aligned");
    Ok(())
}

/// # Safety
/// Unless `len` is 0 or `start` is NULL, it must point to `len` values that last for `'a`.
#[inline]
pub unsafe fn slice<'a, T>(what: &str, start: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    // SAFETY: the pointer has been checked, and the caller vouches for the values.
    check_pointer(what, start).map(|()| unsafe { std::slice::from_raw_parts(start, len) })
}

/// # Safety
/// As for [`slice`], and nothing else may use the values meanwhile.
#[inline]
pub unsafe fn slice_mut<'a, T>(what: &str, start: *mut T, len: usize) -> Result<&'a mut [T]> {
    if len == 0 {
        return Ok(&mut []);
    }
    // SAFETY: as in `slice`.
    check_pointer(what, start).map(|()| unsafe { std::slice::from_raw_parts_mut(start, len) })
}

/// # Safety
/// `pointer` must be NULL or point to a `T`, which need not be aligned.
#[inline]
pub unsafe fn read<T>(what: &str, pointer: *const T) -> Result<T> {
    // SAFETY: the caller vouches for any pointer but NULL.
    check_pointer(what, pointer.cast::<u8>()).map(|()| unsafe { pointer.read_unaligned() })
}

/// # Safety
/// `pointer` must be NULL or point to room for a `T`, which need not be aligned.
#[inline]
pub unsafe fn write<T>(what: &str, pointer: *mut T, value: T) -> Result {
    // SAFETY: the caller vouches for any pointer but NULL.
    check_pointer(what, pointer.cast::<u8>()).map(|()| unsafe { pointer.write_unaligned(value) })
}
