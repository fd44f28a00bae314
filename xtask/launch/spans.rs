//! What a `tracing` subscriber sees of a job.

use std::sync::Mutex;

use tracing_subscriber::fmt::format::FmtSpan;

/// Runs `body`, and returns a line for each span that closes, on any thread.
///
/// The subscriber is global, so the test needs a process to itself.
pub fn spans_of(body: impl FnOnce()) -> String {
    let log = tempfile::NamedTempFile::new().expect("a file for the log");
    tracing_subscriber::fmt()
        .with_max_level(tracing_subscriber::filter::LevelFilter::DEBUG)
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(Mutex::new(log.reopen().expect("the log opens")))
        .init();
    body();
    std::fs::read_to_string(log).expect("the log is text")
}
