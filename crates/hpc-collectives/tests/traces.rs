//! The span around each call.

use hpc_collectives::Collectives;
use hpc_comm::Sim;
use test_launch::spans_of;

#[test]
fn a_span_gives_the_call_the_rank_the_route_and_the_bytes() {
    let mut sent = Vec::new();
    let log = spans_of(|| {
        sent = Sim::new(2)
            .ranks_per_node(1)
            .run(|comm| {
                comm.sendrecv(&[0_u32; 3], 1 - comm.rank(), 1 - comm.rank())?;
                let before = comm.traffic();
                comm.sum_sparse(&mut vec![comm.rank(); 10_000])?;
                Ok((comm.traffic() - before).bytes_sent)
            })
            .unwrap();
    });
    for (rank, bytes) in sent.into_iter().enumerate() {
        let span = format!(
            r#"collective{{call="sum_sparse" rank={rank} route="messages" bytes={bytes}}}"#
        );
        for span in [span, format!(r#"sendrecv{{rank={rank} bytes=12 route="messages"}}"#)] {
            assert!(log.contains(&span), "{span} is not in\n{log}");
        }
    }
}
