//! `hpc-gpu-env exec`.

mod by_hand;
mod launched;
mod meeting;
mod process;
mod visibility;

pub fn checks() -> Vec<test_launch::Check> {
    [visibility::checks(), process::checks(), meeting::checks(), launched::checks()].concat()
}
