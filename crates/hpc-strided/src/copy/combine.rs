//! The arithmetic of accumulates.

use bytemuck::Pod;
use hpc_comm::internal::kernels::{Arithmetic, vectorized};
use hpc_comm::internal::native::NativeType;
use num_complex::Complex;

use super::nest::Nest;
use crate::number::{Op, Update};

/// A loop that replaces old values with `combine(old, new)`.
pub(super) trait Visitor: Sized {
    fn visit<T: Pod>(self, combine: impl Fn(T, T) -> T + Copy);

    /// For the operations that are worth a copy for each set of vector instructions.
    #[inline(always)]
    fn visit_common<T: Pod>(self, combine: impl Fn(T, T) -> T + Copy) {
        self.visit(combine);
    }
}

/// Picks the operation. Signed integers wrap as unsigned ones do, so they share their loops.
#[inline(always)]
pub(super) fn dispatch(update: &Update, visitor: impl Visitor) {
    use NativeType::*;
    match (update.op, update.kind) {
        (Op::Min | Op::Max, kind) => match kind {
            U8 => extreme::<u8>(update, visitor),
            U16 => extreme::<u16>(update, visitor),
            U32 => extreme::<u32>(update, visitor),
            U64 => extreme::<u64>(update, visitor),
            I8 => extreme::<i8>(update, visitor),
            I16 => extreme::<i16>(update, visitor),
            I32 => extreme::<i32>(update, visitor),
            I64 => extreme::<i64>(update, visitor),
            F32 | C32 => extreme::<f32>(update, visitor),
            F64 | C64 => extreme::<f64>(update, visitor),
        },
        (_, C32) => linear::<Complex<f32>>(update, visitor),
        (_, C64) => linear::<Complex<f64>>(update, visitor),
        (_, U8 | I8) => linear::<u8>(update, visitor),
        (_, U16 | I16) => linear::<u16>(update, visitor),
        (_, U32 | I32) => linear::<u32>(update, visitor),
        (_, U64 | I64) => linear::<u64>(update, visitor),
        (_, F32) => linear::<f32>(update, visitor),
        (_, F64) => linear::<f64>(update, visitor),
    }
}

fn extreme<T: Pod + PartialOrd>(update: &Update, visitor: impl Visitor) {
    let is_min = update.op == Op::Min;
    visitor.visit(move |old: T, new| match if is_min { new < old } else { new > old } {
        true => new,
        false => old,
    });
}

#[inline]
fn linear<T: Arithmetic>(update: &Update, visitor: impl Visitor) {
    let scale =
        update.scale.map(|bytes| bytemuck::pod_read_unaligned::<T>(&bytes[..size_of::<T>()]));
    match (update.op, scale) {
        (Op::Sum, None) => visitor.visit_common(T::plus),
        (Op::Sum, Some(scale)) => {
            visitor.visit_common(move |old: T, new| old.plus(scale.times(new)))
        }
        (_, scale) => visitor.visit(move |_, new| scale.map_or(new, |scale| scale.times(new))),
    }
}

/// Combines a few elements in a row. It is inlined, so that a constant operation leaves one loop.
#[inline(always)]
pub(crate) fn in_run(update: &Update, to: &mut [u8], from: &[u8]) {
    struct Run<'a>(&'a mut [u8], &'a [u8]);

    impl Visitor for Run<'_> {
        #[inline(always)]
        fn visit<T: Pod>(self, combine: impl Fn(T, T) -> T + Copy) {
            let (Self(to, from), read) = (self, bytemuck::pod_read_unaligned::<T>);
            for (to, from) in
                to.chunks_exact_mut(size_of::<T>()).zip(from.chunks_exact(size_of::<T>()))
            {
                let value = combine(read(to), read(from));
                to.copy_from_slice(bytemuck::bytes_of(&value));
            }
        }
    }
    dispatch(update, Run(to, from));
}

/// # Safety
/// The runs must be readable, and those of the destination writable and apart from the source's.
pub(super) unsafe fn in_nest(update: &Update, nest: &Nest) {
    struct Valid<'a>(&'a Nest);

    impl Visitor for Valid<'_> {
        fn visit<T: Pod>(self, combine: impl Fn(T, T) -> T + Copy) {
            let count = self.0.run / size_of::<T>();
            // SAFETY: the caller of `in_nest` vouches for the runs.
            self.0.each_run(|to, from| unsafe {
                (0..count).for_each(|at| lanes::<T, 1>(to, from, at, combine));
            });
        }

        #[inline(always)]
        fn visit_common<T: Pod>(self, combine: impl Fn(T, T) -> T + Copy) {
            vectorized(
                #[inline(always)]
                // SAFETY: as in `visit`.
                move || unsafe { by_run_length(self.0, combine) },
            );
        }
    }
    dispatch(update, Valid(nest));
}

#[inline(always)]
unsafe fn by_run_length<T: Pod>(nest: &Nest, combine: impl Fn(T, T) -> T + Copy) {
    // SAFETY: the caller vouches for the runs, and every arm covers `0..count` once.
    unsafe {
        match nest.run / size_of::<T>() {
            1 => nest.each_run(
                #[inline(always)]
                |to, from| lanes::<T, 1>(to, from, 0, combine),
            ),
            2 => nest.each_run(
                #[inline(always)]
                |to, from| lanes::<T, 2>(to, from, 0, combine),
            ),
            4 => nest.each_run(
                #[inline(always)]
                |to, from| lanes::<T, 4>(to, from, 0, combine),
            ),
            count @ 32.. => nest.each_run(
                #[inline(always)]
                |to, from| (0..count).for_each(|at| lanes::<T, 1>(to, from, at, combine)),
            ),
            // The compiler's own vector loop would leave these to its scalar tail.
            count => nest.each_run(
                #[inline(always)]
                |to, from| {
                    if count & 16 != 0 {
                        lanes::<T, 16>(to, from, 0, combine);
                    }
                    if count & 8 != 0 {
                        lanes::<T, 8>(to, from, count & !15, combine);
                    }
                    if count & 4 != 0 {
                        lanes::<T, 4>(to, from, count & !7, combine);
                    }
                    if count & 2 != 0 {
                        lanes::<T, 2>(to, from, count & !3, combine);
                    }
                    if count & 1 != 0 {
                        lanes::<T, 1>(to, from, count - 1, combine);
                    }
                },
            ),
        }
    }
}

/// Combines the `N` elements from index `at`.
#[inline(always)]
unsafe fn lanes<T: Pod, const N: usize>(
    to: *mut u8,
    from: *const u8,
    at: usize,
    combine: impl Fn(T, T) -> T,
) {
    // SAFETY: the caller vouches for these elements, and any bits are a `T`.
    unsafe {
        let to = to.cast::<T>().add(at).cast::<[T; N]>();
        let new = from.cast::<T>().add(at).cast::<[T; N]>().read_unaligned();
        let mut values = to.read_unaligned();
        for lane in 0..N {
            values[lane] = combine(values[lane], new[lane]);
        }
        to.write_unaligned(values);
    }
}
