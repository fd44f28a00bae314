//! What a `tracing` subscriber sees.

#[allow(dead_code)]
mod common;

use hpc_comm::Threads;
use hpc_gpu_env::{Config, assign};
use test_launch::spans_of;

use crate::common::view;

#[test]
fn discovery_and_the_exchange_each_have_a_span() {
    let job = |comm: &hpc_comm::Comm| {
        let _marker = tracing::debug_span!("traced").entered();
        Ok(assign(comm, &Config::default(), &view("AB"))?)
    };
    let log = spans_of(|| drop(Threads::new(2).run(job).unwrap()));
    assert!(log.contains("traced:discovery{rank=1}"), "{log}");
    let span = r#"traced:collective{call="assign GPUs" rank=1 route="shared memory" bytes="#;
    assert!(log.contains(span) && !log.contains(&format!("{span}0")), "{log}");
}
