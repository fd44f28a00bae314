//! Carries out the requests of the message route at their target.
//!
//! It holds nothing of the rank's own, so the progress thread can run it too.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::memory::Memory;
use super::requests::{AT_TARGET, BATCH, GET, PUT, WATCH, next_in_batch};
use super::target_side;
use super::view::ViewMut;
use super::words::LONGEST_SMALL;
use crate::base::buffer::Buffer;
use crate::net::service::{Origin, Replies, Request, Service};
use crate::transport::window::NativeWindow;

/// Serves a request of the message route: `(request, the bytes that it named, an empty answer)`.
/// It runs on the target, perhaps on its progress thread, under the lock of those bytes. It must not
/// communicate.
pub type Handler = fn(&[u8], ViewMut<'_>, &mut Buffer);

/// A rank that waits for some of this rank's bytes to take a value.
struct Watcher {
    origin: Origin,
    number: u64,
    range: Range<usize>,
    value: Buffer,
}

pub(super) struct Server {
    /// This rank's part alone.
    memory: Memory,
    handler: Handler,
    /// MPI's window and this rank's number there, if peers may have it make calls on itself.
    native: Option<(Rc<NativeWindow>, usize)>,
    /// The first of these has found its bytes locked, and the others must not overtake it.
    blocked: VecDeque<Request>,
    watchers: Vec<Watcher>,
}

impl Server {
    pub fn new(
        memory: Memory,
        handler: Handler,
        native: Option<(Rc<NativeWindow>, usize)>,
    ) -> Self {
        Self { memory, handler, native, blocked: VecDeque::new(), watchers: Vec::new() }
    }

    /// Serves `request`, or queues a copy of it.
    fn serve_in_order(&mut self, request: &mut Request, replies: &mut Replies<'_>) {
        if !self.blocked.is_empty() || !self.try_serve(request, replies) {
            self.blocked.push_back(Request { data: std::mem::take(&mut request.data), ..*request });
        }
    }

    /// Returns `false`, and leaves the request as it was, if its bytes stay locked for long.
    fn try_serve(&mut self, request: &mut Request, replies: &mut Replies<'_>) -> bool {
        let Request { origin, kind, ref mut data } = *request;
        let trailer @ [start, end, number] = data.pop::<[u64; 3]>();
        let (range, mut answer) = (start as usize..end as usize, Buffer::new());
        if kind == WATCH {
            self.watchers.push(Watcher { origin, number, range, value: std::mem::take(data) });
            return true;
        } else if kind == AT_TARGET {
            let (native, rank) = self.native.as_ref().expect("all ranks take the same route");
            answer = target_side::serve(native, *rank, std::mem::take(data));
        } else {
            let apply = |bytes: ViewMut<'_>| match kind {
                PUT if range.len() <= LONGEST_SMALL => bytes.words().store(data),
                GET if range.len() <= LONGEST_SMALL => {
                    let copy = &mut [0; LONGEST_SMALL][..range.len()];
                    bytes.words().load(copy);
                    answer.assign(copy);
                }
                PUT => bytes.whole().copy_from_slice(data),
                GET => answer.assign(bytes.whole()),
                _ => (self.handler)(data, bytes, &mut answer),
            };
            if self.memory.write_in_turn(0, range.clone(), apply).is_none() {
                data.push(trailer);
                return false;
            }
        }
        replies.note_progress();
        if number != 0 {
            answer.push(number);
            replies.answer(origin, answer);
        }
        true
    }
}

impl Service for Server {
    fn serve(&mut self, new: Option<Request>, replies: &mut Replies<'_>) -> bool {
        match new {
            Some(Request { origin, kind: BATCH, data: batch }) => {
                let (mut rest, mut data) = (&batch[..], Buffer::new());
                while let Some((kind, bytes)) = next_in_batch(&mut rest) {
                    data.assign(bytes);
                    let mut request = Request { origin, kind, data };
                    self.serve_in_order(&mut request, replies);
                    data = request.data;
                }
            }
            Some(mut request) => self.serve_in_order(&mut request, replies),
            None => {
                while let Some(mut request) = self.blocked.pop_front() {
                    if !self.try_serve(&mut request, replies) {
                        self.blocked.push_front(request);
                        break;
                    }
                }
                self.watchers.retain(|Watcher { origin, number, range, value }| {
                    let is_equal = |bytes: ViewMut<'_>| *bytes.whole() == **value;
                    let is_over =
                        self.memory.write_in_turn(0, range.clone(), is_equal) == Some(true);
                    if is_over {
                        replies.answer(*origin, Buffer::copy_of(&number.to_ne_bytes()));
                    }
                    !is_over
                });
            }
        }
        !self.blocked.is_empty() || !self.watchers.is_empty()
    }

    fn forget_requests(&mut self) {
        self.watchers.clear();
    }
}
