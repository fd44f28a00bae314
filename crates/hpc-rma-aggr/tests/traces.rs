//! Each phase of a call has a span with the rank, the bytes and the route.

use hpc_comm::Threads;
use hpc_rma_aggr::{Config, Extent, Plan};
use test_launch::spans_of;

#[test]
fn every_phase_has_a_span() {
    let folder = tempfile::tempdir().unwrap();
    let job = |comm: &hpc_comm::Comm| {
        let rank = comm.rank() as u64;
        let extents = [Extent::strided(4 * rank, 4, 8, 2), Extent::new(100 + 100 * rank, 64)];
        let mut plan =
            Plan::new(comm, &Config::new().buffer_size(64).page_size(1).aggregators(1), &extents)?;
        Ok(plan.create(folder.path().join("file"), &[&[1; 72]])?)
    };
    let log = spans_of(|| drop(Threads::new(2).nodes([0, 1]).run(job).unwrap()));
    for span in [
        r#"plan{rank=1 bytes=72 route="messages"}"#,
        r#"file{call="Plan::create" rank=1 bytes=72 route="direct and aggregated" path="#,
        r#"open{rank=1 bytes=72 route="direct and aggregated"}"#,
        r#"transfer{rank=1 bytes=72 route="direct and aggregated"}"#,
        r#"io{rank=1 bytes=64 route="direct"}"#,
        r#"copy{rank=0 bytes=8 route="shared memory"}"#,
        r#"copy{rank=1 bytes=8 route="messages"}"#,
        r#"round{rank=0 bytes=16 route="aggregated" domain=0}:io{rank=0 bytes=16 route="aggregated"}"#,
        r#"sync{rank=1 bytes=72 route="direct"}"#,
        r#"commit{rank=0 bytes=72 route="direct"}"#,
    ] {
        assert!(log.contains(span), "{span} is not in:\n{log}");
    }
}
