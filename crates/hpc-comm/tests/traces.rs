//! Spans carry the rank, the bytes and the route.

use hpc_comm::Sim;
use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::window::ByteWindow;
use test_launch::spans_of;

#[test]
fn collectives_and_epochs_have_spans_that_stay_with_their_rank() {
    let log = spans_of(|| {
        let job = Sim::new(2).ranks_per_node(1).run(|comm| {
            comm.barrier()?;
            let mut window =
                ByteWindow::new(comm, &Signature::new("window"), 24, None, None, |_, _, _| {})?;
            Ok(window.epoch(|_| Ok(()))?)
        });
        job.unwrap();
    });
    assert!(log.contains(r#"collective{call="barrier" rank=1 route="messages" bytes=8}"#), "{log}");
    assert!(log.contains(r#"epoch{rank=0 bytes=24 route="messages"}"#), "{log}");
    assert!(!log.lines().any(|line| line.contains("rank=0") && line.contains("rank=1")), "{log}");
}
