//! The reductions and selections of `armci_msg_*`, whose operations are named by strings.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_long, c_longlong, c_void};

use hpc_collectives::{
    And, BitAnd, BitOr, Collectives, Integer, Located, Max, MaxLoc, Min, MinLoc, Or, Product, Real,
    Sum,
};
use hpc_comm::Comm;

use crate::arguments::slice_mut;
use crate::error::{Result, ensure};

pub const INT: c_int = 0;
pub const LONG: c_int = 1;
pub const LONG_LONG: c_int = 2;
pub const FLOAT: c_int = 3;
pub const DOUBLE: c_int = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Sum,
    Product,
    Min,
    Max,
    AbsMin,
    AbsMax,
    And,
    Or,
    BitAnd,
    BitOr,
}

/// No name comes after one that it starts with.
const NAMES: [(&CStr, Operation); 15] = [
    (c"+", Operation::Sum),
    (c"*", Operation::Product),
    (c"min", Operation::Min),
    (c"max", Operation::Max),
    (c"absmin", Operation::AbsMin),
    (c"absmax", Operation::AbsMax),
    (c"&&", Operation::And),
    (c"land", Operation::And),
    (c"||", Operation::Or),
    (c"lor", Operation::Or),
    (c"&", Operation::BitAnd),
    (c"band", Operation::BitAnd),
    (c"|", Operation::BitOr),
    (c"bor", Operation::BitOr),
    (c"or", Operation::BitOr),
];

impl Operation {
    /// Only the start of `name` counts, since a string from Fortran has no terminator.
    ///
    /// # Safety
    /// `name` must be NULL, a C string, or the letters of a known name.
    pub unsafe fn named(name: *const c_char) -> Result<Self> {
        ensure!(!name.is_null(), "the operation is NULL");
        // SAFETY: the comparison ends at the first difference, and the caller vouches for the rest.
        unsafe {
            let is_it =
                |known: &CStr| libc::strncmp(name, known.as_ptr(), known.count_bytes()) == 0;
            let found =
                NAMES.iter().find(|(known, _)| is_it(known)).map(|&(_, operation)| operation);
            found.ok_or_else(|| format!("there is no operation {:?}", CStr::from_ptr(name)).into())
        }
    }
}

fn no_such_type(kind: c_int) -> hpc_comm::BoxError {
    format!("there is no type {kind}").into()
}

/// Combines `len` values of the type `kind` on all ranks, in place. Collective.
///
/// # Safety
/// `values` must be NULL or point to those values.
pub unsafe fn reduce(
    comm: &Comm,
    (values, len): (*mut c_void, usize),
    operation: Operation,
    kind: c_int,
) -> Result {
    macro_rules! with {
        ($reduce:ident, $type:ty, $abs:ident) => {{
            // SAFETY: the caller vouches for the values.
            let values = unsafe { slice_mut("values", values.cast::<$type>(), len)? };
            $reduce(comm, values, operation, <$type>::$abs)
        }};
    }
    match kind {
        INT => with!(reduce_integers, c_int, wrapping_abs),
        LONG => with!(reduce_integers, c_long, wrapping_abs),
        LONG_LONG => with!(reduce_integers, c_longlong, wrapping_abs),
        FLOAT => with!(reduce_reals, f32, abs),
        DOUBLE => with!(reduce_reals, f64, abs),
        _ => Err(no_such_type(kind)),
    }
}

fn reduce_integers<T: Integer + Real>(
    comm: &Comm,
    values: &mut [T],
    operation: Operation,
    abs: impl Fn(T) -> T,
) -> Result {
    match operation {
        Operation::And => Ok(comm.allreduce(values, And)?),
        Operation::Or => Ok(comm.allreduce(values, Or)?),
        Operation::BitAnd => Ok(comm.allreduce(values, BitAnd)?),
        Operation::BitOr => Ok(comm.allreduce(values, BitOr)?),
        _ => reduce_reals(comm, values, operation, abs),
    }
}

fn reduce_reals<T: Real>(
    comm: &Comm,
    values: &mut [T],
    operation: Operation,
    abs: impl Fn(T) -> T,
) -> Result {
    if matches!(operation, Operation::AbsMin | Operation::AbsMax) {
        values.iter_mut().for_each(|value| *value = abs(*value));
    }
    match operation {
        Operation::Sum => Ok(comm.allreduce(values, Sum)?),
        Operation::Product => Ok(comm.allreduce(values, Product)?),
        Operation::Min | Operation::AbsMin => Ok(comm.allreduce(values, Min)?),
        Operation::Max | Operation::AbsMax => Ok(comm.allreduce(values, Max)?),
        _ => Err("the logical and bitwise operations are for integers only".into()),
    }
}

/// Gives all ranks the `record` that starts with the lowest or highest value of the type `kind`, among
/// those that contribute. In a tie the lowest rank wins. Collective.
pub fn select(
    comm: &Comm,
    record: &mut [u8],
    operation: Operation,
    kind: c_int,
    contributes: bool,
) -> Result {
    let wants_lowest = operation == Operation::Min;
    ensure!(
        wants_lowest || operation == Operation::Max,
        "the operation must be \"min\" or \"max\""
    );
    macro_rules! winner {
        ($type:ty, $lowest:expr, $highest:expr) => {{
            let key =
                record.get(..size_of::<$type>()).ok_or("the record is shorter than its type")?;
            let own = match contributes {
                true => {
                    Located::new(bytemuck::pod_read_unaligned::<$type>(key), comm.rank() as u64)
                }
                // It loses even a tie, which goes to the lower location.
                false => Located::new(if wants_lowest { $highest } else { $lowest }, u64::MAX),
            };
            match wants_lowest {
                true => comm.allreduce_one(own, MinLoc)?.location(),
                false => comm.allreduce_one(own, MaxLoc)?.location(),
            }
        }};
    }
    let winner = match kind {
        INT => winner!(c_int, c_int::MIN, c_int::MAX),
        LONG => winner!(c_long, c_long::MIN, c_long::MAX),
        LONG_LONG => winner!(c_longlong, c_longlong::MIN, c_longlong::MAX),
        FLOAT => winner!(f32, f32::NEG_INFINITY, f32::INFINITY),
        DOUBLE => winner!(f64, f64::NEG_INFINITY, f64::INFINITY),
        _ => return Err(no_such_type(kind)),
    };
    if winner != u64::MAX {
        comm.broadcast(record, winner as usize)?;
    }
    Ok(())
}
