//! The task that serves the requests of the message route during an epoch.

use std::ops::Range;
use std::rc::Rc;

use super::requests::{ANSWER, AT_TARGET, BATCH, FAILURE, GET, PUT, WATCH, next_in_batch};
use super::shared::Shared;
use super::target_side;
use super::view::ViewMut;
use super::words::LONGEST_SMALL;
use crate::base::buffer::{Buffer, decode};
use crate::base::future::until;
use crate::net::inbox::{Kind, Message};
use crate::state::blame::Failure;

/// A rank that waits for some of this rank's bytes to take a value.
struct Watcher {
    rank: usize,
    number: u64,
    range: Range<usize>,
    value: Buffer,
}

impl Watcher {
    /// Answers if the bytes have the value, and returns whether they did.
    fn try_answer(&self, window: &Shared) -> bool {
        let (memory, is_equal) =
            (&window.memory, |bytes: ViewMut<'_>| *bytes.whole() == *self.value);
        let is_over =
            memory.write_in_turn(memory.own_index, self.range.clone(), is_equal) == Some(true);
        if is_over {
            window.channel.send(self.rank, ANSWER, Buffer::copy_of(&self.number.to_ne_bytes()));
        }
        is_over
    }
}

/// Serves requests in the order of their arrival, until the task is cancelled.
pub(super) async fn serve(window: Rc<Shared>, epoch: u64) {
    let mut watchers: Vec<Watcher> = Vec::new();
    loop {
        let next = || {
            watchers.retain(|watcher| !watcher.try_answer(&window));
            window.requests().send_batches_after_a_pause();
            let channel = &window.channel;
            if window.shm_groups.count() > 1 || channel.has_messages() {
                return channel.take_any();
            }
            None
        };
        let Message { source, kind, mut data } = until(next).await;
        match kind {
            ANSWER => window.requests().record(data),
            // News of a failure may outlive its epoch.
            FAILURE if data.pop::<u64>() == epoch => spread_failure(&window, epoch, decode(&data)),
            FAILURE => {}
            BATCH => {
                let (mut rest, mut request) = (&data[..], Buffer::new());
                while let Some((kind, bytes)) = next_in_batch(&mut rest) {
                    request.assign(bytes);
                    watchers.extend(serve_one(&window, source, kind, &mut request).await);
                }
            }
            _ => watchers.extend(serve_one(&window, source, kind, &mut data).await),
        }
    }
}

/// Carries out a request, or returns the watcher that it asks for.
async fn serve_one(
    window: &Shared,
    source: usize,
    kind: Kind,
    data: &mut Buffer,
) -> Option<Watcher> {
    let [start, end, number] = data.pop::<[u64; 3]>();
    let range = start as usize..end as usize;
    if kind == WATCH {
        return Some(Watcher { rank: source, number, range, value: std::mem::take(data) });
    }
    let (memory, mut answer) = (&window.memory, Buffer::new());
    if kind == AT_TARGET {
        let native = window.native().expect("all ranks take the same route");
        answer = target_side::serve(native, window.comm.rank(), std::mem::take(data));
    } else {
        let mut apply = |bytes: ViewMut<'_>| match kind {
            PUT if range.len() <= LONGEST_SMALL => bytes.words().store(data),
            GET if range.len() <= LONGEST_SMALL => {
                let copy = &mut [0; LONGEST_SMALL][..range.len()];
                bytes.words().load(copy);
                answer.assign(copy);
            }
            PUT => bytes.whole().copy_from_slice(data),
            GET => answer.assign(bytes.whole()),
            _ => (window.handler)(data, bytes, &mut answer),
        };
        until(|| memory.write_in_turn(memory.own_index, range.clone(), &mut apply)).await;
    }
    if number != 0 {
        answer.push(number);
        window.channel.send(source, ANSWER, answer);
    }
    None
}

/// Records the first failure that this rank hears of, and passes it on along a hypercube's edges.
pub(super) fn spread_failure(window: &Shared, epoch: u64, failure: Failure) {
    let mut epochs = window.comm.state().epochs.borrow_mut();
    let Some(open) = epochs.iter_mut().find(|open| open.id == epoch && open.failure.is_none())
    else {
        return;
    };
    let mut message = Buffer::encoded(&failure);
    message.push(epoch);
    open.failure = Some((failure.clone(), failure.into_error(&window.comm)));
    let neighbours = (0..usize::BITS).map(|bit| window.comm.rank() ^ (1 << bit));
    for neighbour in neighbours.filter(|&neighbour| neighbour < window.comm.size()) {
        window.channel.send(neighbour, FAILURE, message.clone());
    }
}
