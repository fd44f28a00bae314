//! The ranks' timelines in the Trace Event Format, which Perfetto and Chrome's tracing read.
//!
//! A node is a process there, and a rank one of its threads.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;

use super::json;
use super::share::Share;
use crate::record::samples::Activity;
use crate::record::scopes::RegionKind;
use crate::record::timeline::{Span, Subject};

#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    cat: &'a str,
    ph: &'a str,
    pid: usize,
    tid: usize,
    ts: f64,
    dur: f64,
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

pub(super) fn write(file: &mut dyn Write, shares: &[Share]) -> io::Result<()> {
    let timelines = shares.iter().flat_map(|share| &share.timeline);
    let shortest = timelines.map(|timeline| timeline.shortest).max().unwrap_or(0);
    write!(
        file,
        r#"{{"displayTimeUnit":"ns","otherData":{{"complete_from_ns":{shortest}}},"traceEvents":["#
    )?;
    let (mut nodes, mut scratch) = (BTreeSet::new(), Vec::new());
    for (rank, share) in shares.iter().enumerate() {
        // Perfetto takes the number 0 for the kernel's idle task, and a thread for the main one of a
        // process that has the same number.
        let (node, pid, tid) = (share.node, shares.len() + 1 + share.node, rank + 1);
        let mut label = |kind: &str, name: String, comma: &str| {
            let ids = format!(r#""pid":{pid},"tid":{tid}"#);
            write!(
                file,
                "{comma}\n{{\"name\":\"{kind}\",\"ph\":\"M\",{ids},\"args\":{{\"name\":\"{name}\"}}}}"
            )
        };
        label("thread_name", format!("rank {rank}"), if rank == 0 { "" } else { "," })?;
        if nodes.insert(node) {
            label("process_name", format!("node {node}"), ",")?;
        }
        // Of spans that start together the outer comes first, and a wait is always the innermost.
        let mut spans = Vec::from_iter(share.timeline.iter().flat_map(|timeline| &timeline.spans));
        spans.sort_by_key(|span| {
            let depth = if let Subject::Scope(scope) = span.subject { scope } else { u32::MAX };
            (span.start, std::cmp::Reverse(span.len), depth)
        });
        for &Span { subject, start, len } in spans {
            let awaited;
            let (name, cat) = match subject {
                Subject::Scope(scope) => {
                    let scope = &share.scopes[scope as usize];
                    (&*scope.name, if scope.kind == RegionKind::Call { "call" } else { "region" })
                }
                Subject::Wait(Activity::WaitingFor(peer)) => {
                    awaited = format!("waiting for rank {peer}");
                    (&*awaited, "wait")
                }
                Subject::Wait(Activity::Files) => ("waiting for the file system", "wait"),
                Subject::Wait(_) => ("waiting", "wait"),
            };
            let (ts, dur) = (microseconds(start), microseconds(len));
            file.write_all(b",\n")?;
            json::write(file, &Event { name, cat, ph: "X", pid, tid, ts, dur }, &mut scratch)?;
        }
    }
    file.write_all(b"\n]}\n")
}
