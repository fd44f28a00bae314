//! The stacks of simulated ranks, each above a guard page.
//!
//! A page that is protected in the usual way is a mapping of its own, and Linux allows a process
//! 65,530 of those by default. Since 6.13 it has guards that are no mapping. On other kernels, the
//! later ranks get their guard only while they run, which costs two system calls a turn.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;

use corosensei::stack::StackPointer;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

/// Whole pages on any machine.
const GUARD_LEN: usize = 64 << 10;
const MOST_PROTECTED: usize = 16_384;

pub(super) struct Stack {
    guard: Guard,
    len: usize,
}

/// The lowest pages of a stack.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    start: *mut c_void,
    is_permanent: bool,
}

impl Stack {
    /// Only the pages that `rank` uses will take memory.
    pub fn new(size: usize, rank: usize) -> io::Result<Self> {
        let len = size.max(1).div_ceil(GUARD_LEN).saturating_add(1).saturating_mul(GUARD_LEN);
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the kernel picks a free address.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), len, access, flags) }?;
        let mut stack = Self { guard: Guard { start, is_permanent: true }, len };
        #[cfg(target_os = "linux")]
        // SAFETY: the ranges lie in the new mapping, which holds nothing yet.
        unsafe {
            const MADV_GUARD_INSTALL: libc::c_int = 102;
            // A huge page for each of thousands of stacks would take gigabytes.
            libc::madvise(start, len, libc::MADV_NOHUGEPAGE);
            // An emulator may accept advice that it ignores, but a guard cannot be filled.
            if libc::madvise(start, GUARD_LEN, MADV_GUARD_INSTALL) == 0
                && libc::madvise(start, GUARD_LEN, libc::MADV_POPULATE_READ) != 0
            {
                return Ok(stack);
            }
        }
        stack.guard.is_permanent = rank < MOST_PROTECTED;
        if stack.guard.is_permanent {
            stack.guard.allow(MprotectFlags::empty())?;
        }
        Ok(stack)
    }

    pub fn guard(&self) -> Guard {
        self.guard
    }
}

impl Guard {
    fn allow(self, access: MprotectFlags) -> io::Result<()> {
        // SAFETY: these pages of a stack hold nothing.
        Ok(unsafe { mprotect(self.start, GUARD_LEN, access) }?)
    }

    /// Runs `turn` with the guard in place.
    ///
    /// # Safety
    /// Its stack must live until this returns.
    pub unsafe fn around<R>(self, turn: impl FnOnce() -> R) -> R {
        if self.is_permanent {
            return turn();
        }
        self.allow(MprotectFlags::empty()).expect("the process may have two more mappings");
        let result = turn();
        self.allow(MprotectFlags::READ | MprotectFlags::WRITE).expect("that only joins mappings");
        result
    }
}

// SAFETY: both ends are aligned to a page, and code runs here only inside `Guard::around`.
unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> StackPointer {
        self.limit().saturating_add(self.len)
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.guard.start.expose_provenance()).expect("no mapping is at zero")
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its coroutine is gone.
        let _ = unsafe { munmap(self.guard.start, self.len) };
    }
}
