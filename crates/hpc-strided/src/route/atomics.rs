//! Atomic access to one element, on which the atomic calls, flags and mutexes build.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};
use hpc_comm::internal::window::Route;

use super::{Action, Operation, Place, Router};
use crate::copy::{Input, Output};
use crate::error::Result;
use crate::number::Number;

impl Router<'_> {
    /// Returns the element's old value.
    pub fn atomic<T: Number>(
        &self,
        target: usize,
        index: usize,
        action: Action,
        operand: &[T],
    ) -> Result<T> {
        self.check_index(target, index)?;
        let (place, mut old) = (Place::Listed(&[index], &(index..index + 1)), [T::zeroed()]);
        let operand = (!operand.is_empty()).then(|| Input::of(operand));
        self.run(&Operation { target, place, action, operand }, Some(&mut Output::of(&mut old)))?;
        Ok(old[0])
    }

    /// Reads an element atomically from inside a poll, or returns `None` if its lock is taken. The
    /// route must not be that of messages. The read does not count as progress, so a wait for a
    /// value that never comes is reported as stuck.
    pub fn peek<T: Number>(&self, target: usize, index: usize) -> Option<T> {
        let range = self.bytes(index..index + 1);
        if self.atomic_route(target) == Route::Direct {
            // The writers' lock is cheaper to release.
            return self.epoch.write_in_turn(target, range.clone(), |mut bytes| {
                if !self.epoch.has_counter(target, range) {
                    return bytemuck::pod_read_unaligned(bytes.whole());
                }
                let mut value = T::zeroed();
                bytes.update_atomically(0..self.size, |now| {
                    value = bytemuck::pod_read_unaligned(now)
                });
                value
            });
        }
        let read = NativeAction::Fetch(NativeOp::NoOp);
        let old = self.complete_native(target, range.start, T::KIND, read, Buffer::new());
        Some(bytemuck::pod_read_unaligned(&old))
    }

    /// One call to MPI on the element at the byte `offset`, without the wait loop.
    pub fn complete_native(
        &self,
        target: usize,
        offset: usize,
        element: NativeType,
        action: NativeAction,
        operand: Buffer,
    ) -> Buffer {
        let layout = NativeLayout::Strided(1, &[]);
        let call = NativeCall { target, offset, element, layout, action };
        let (sent, result) = (operand.len(), self.native().complete(&call, operand));
        self.epoch.count_quietly(target, sent, result.len());
        result
    }
}
