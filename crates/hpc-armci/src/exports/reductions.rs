//! Reductions and selections.

use std::ffi::{c_char, c_int, c_void};

use super::messages::{Scope, WORLD, in_scope};
use crate::arguments::{count, slice_mut};
use crate::groups::{GroupHandle, SCOPE_ALL, SCOPE_NODE};
use crate::reductions::{self, DOUBLE, FLOAT, INT, LONG, LONG_LONG, Operation};

/// Defines calls whose own arguments come before and after the values, their number and the operation.
macro_rules! reductions {
    ($(
        $name:ident($($first:ident)?; $($last:ident: $last_type:ty),*) => $scope:expr, $kind:expr;
    )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($first: c_int,)?
            values: *mut c_void,
            len: c_int,
            operation: *const c_char,
            $($last: $last_type),*
        ) {
            // SAFETY: the program vouches for its pointers.
            unsafe { reduce(stringify!($name), $scope, (values, len), operation, $kind) }
        }
    )*};
}

reductions! {
    armci_msg_igop(;) => WORLD, INT;
    armci_msg_lgop(;) => WORLD, LONG;
    armci_msg_llgop(;) => WORLD, LONG_LONG;
    armci_msg_fgop(;) => WORLD, FLOAT;
    armci_msg_dgop(;) => WORLD, DOUBLE;
    armci_msg_clus_igop(;) => (SCOPE_NODE, None), INT;
    armci_msg_clus_lgop(;) => (SCOPE_NODE, None), LONG;
    armci_msg_clus_llgop(;) => (SCOPE_NODE, None), LONG_LONG;
    armci_msg_clus_fgop(;) => (SCOPE_NODE, None), FLOAT;
    armci_msg_clus_dgop(;) => (SCOPE_NODE, None), DOUBLE;
    armci_msg_group_igop(; group: *const GroupHandle) => (SCOPE_ALL, Some(group)), INT;
    armci_msg_group_lgop(; group: *const GroupHandle) => (SCOPE_ALL, Some(group)), LONG;
    armci_msg_group_llgop(; group: *const GroupHandle) => (SCOPE_ALL, Some(group)), LONG_LONG;
    armci_msg_group_fgop(; group: *const GroupHandle) => (SCOPE_ALL, Some(group)), FLOAT;
    armci_msg_group_dgop(; group: *const GroupHandle) => (SCOPE_ALL, Some(group)), DOUBLE;
    armci_msg_reduce(; kind: c_int) => WORLD, kind;
    armci_msg_reduce_scope(scope; kind: c_int) => (scope, None), kind;
    armci_msg_gop_scope(scope; kind: c_int) => (scope, None), kind;
    armci_msg_group_gop_scope(scope; kind: c_int, group: *const GroupHandle)
        => (scope, Some(group)), kind;
}

unsafe fn reduce(
    call: &str,
    scope: Scope,
    (values, len): (*mut c_void, c_int),
    operation: *const c_char,
    kind: c_int,
) {
    // SAFETY: the program vouches for its pointers.
    unsafe {
        in_scope(call, scope, |team| {
            let values = (values, count("number of values", len)?);
            reductions::reduce(&team.comm, values, Operation::named(operation)?, kind)
        });
    }
}

unsafe fn select(
    call: &str,
    scope: Scope,
    (record, bytes): (*mut u8, c_int),
    (operation, kind): (*const c_char, c_int),
    contributes: c_int,
) {
    // SAFETY: the program vouches for its pointers.
    unsafe {
        in_scope(call, scope, |team| {
            let record = slice_mut("record", record, count("length", bytes)?)?;
            reductions::select(
                &team.comm,
                record,
                Operation::named(operation)?,
                kind,
                contributes != 0,
            )
        });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_sel(
    record: *mut u8,
    bytes: c_int,
    operation: *const c_char,
    kind: c_int,
    contributes: c_int,
) {
    // SAFETY: the program vouches for its pointers.
    unsafe { select("armci_msg_sel", WORLD, (record, bytes), (operation, kind), contributes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn armci_msg_sel_scope(
    scope: c_int,
    record: *mut u8,
    bytes: c_int,
    operation: *const c_char,
    kind: c_int,
    contributes: c_int,
) {
    let call = "armci_msg_sel_scope";
    // SAFETY: the program vouches for its pointers.
    unsafe { select(call, (scope, None), (record, bytes), (operation, kind), contributes) }
}
