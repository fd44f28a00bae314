//! The choice of vector instructions at run time.

/// Runs `body` with the widest vectors that this processor has. Only code that is inlined into it
/// gains, so mark the closure and its callees `#[inline(always)]`.
#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi1+bmi2+popcnt",
    "x86_64+avx2+bmi1+bmi2+popcnt",
))]
pub fn vectorized<R, F: FnOnce() -> R>(body: F) -> R {
    body()
}
