//! Hints that move cache lines between cores before they are needed. Only x86-64 acts on them.
#![allow(unsafe_code)]

/// Further on, the processor's own prefetcher has caught up.
const MOST_BYTES: usize = 2048;

/// Asks for the first lines of `bytes`.
#[inline]
pub(super) fn for_reading(bytes: *const [u8]) {
    for _line in first_lines(bytes) {
        // SAFETY: a prefetch never faults, and changes no memory.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
    }
}

/// Takes the first lines of `bytes` from other cores, so that stores to them do not stall.
#[inline]
pub(super) fn for_writing(bytes: *const [u8]) {
    for _line in first_lines(bytes) {
        // SAFETY: as above. The intrinsic gives this instruction only with an unstable feature.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}

#[inline]
fn first_lines(bytes: *const [u8]) -> impl Iterator<Item = *const u8> {
    let offsets = (0..bytes.len().min(MOST_BYTES)).step_by(64);
    offsets.map(move |offset| bytes.cast::<u8>().wrapping_add(offset))
}
