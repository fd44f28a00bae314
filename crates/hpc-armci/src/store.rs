//! The two ways to change a target's elements, put and accumulate, behind one trait.

use bytemuck::Pod;
use hpc_strided::{Error, Number, Request, Rma, Selection, Source};

pub trait Store<T: Pod>: Copy {
    /// Whether it is a plain copy, which may also go to this rank's memory outside all allocations.
    const IS_COPY: bool;

    fn run(
        self,
        rma: &Rma<'_, T>,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
    ) -> Result<(), Error>;

    fn start<'a, B: Source<T>>(
        self,
        rma: &Rma<'a, T>,
        target: usize,
        at: impl Selection,
        data: B,
    ) -> Result<Request<'a, B>, Error>;
}

#[derive(Clone, Copy)]
pub struct Put;

impl<T: Pod> Store<T> for Put {
    const IS_COPY: bool = true;

    #[inline]
    fn run(
        self,
        rma: &Rma<'_, T>,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
    ) -> Result<(), Error> {
        rma.put(target, at, data)
    }

    fn start<'a, B: Source<T>>(
        self,
        rma: &Rma<'a, T>,
        target: usize,
        at: impl Selection,
        data: B,
    ) -> Result<Request<'a, B>, Error> {
        rma.iput(target, at, data)
    }
}

/// Adds the data times this factor.
#[derive(Clone, Copy)]
pub struct Accumulate<T>(pub T);

impl<T: Number> Store<T> for Accumulate<T> {
    const IS_COPY: bool = false;

    #[inline]
    fn run(
        self,
        rma: &Rma<'_, T>,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
    ) -> Result<(), Error> {
        rma.accumulate(target, at, data, self.0)
    }

    fn start<'a, B: Source<T>>(
        self,
        rma: &Rma<'a, T>,
        target: usize,
        at: impl Selection,
        data: B,
    ) -> Result<Request<'a, B>, Error> {
        rma.iaccumulate(target, at, data, self.0)
    }
}

/// Evaluates `$body` with `$store` as the [`Accumulate`] of one of C's `ARMCI_ACC_*` types, whose
/// factor it reads through the pointer `$scale`. It needs an `unsafe` block.
macro_rules! with_accumulate {
    ($kind:expr, $scale:expr, |$store:ident| $body:expr) => {{
        use std::ffi::{c_int, c_long};

        use hpc_strided::num_complex::{Complex32, Complex64};
        $crate::store::with_accumulate!(
            $kind, $scale, $store, $body;
            0 => c_int, 1 => c_long, 2 => f32, 3 => f64, 4 => Complex32, 5 => Complex64
        )
    }};
    ($kind:expr, $scale:expr, $store:ident, $body:expr; $($code:literal => $type:ty),*) => {
        match $kind {
            $($code => {
                let scale = $crate::arguments::read::<$type>("scale", $scale.cast())?;
                let $store = $crate::store::Accumulate(scale);
                $body
            })*
            kind => Err(format!("there is no type {kind} to accumulate").into()),
        }
    };
}
pub(crate) use with_accumulate;
