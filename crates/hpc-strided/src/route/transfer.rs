//! An operation on its way, and the results that are still to be unpacked.

use std::collections::VecDeque;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::window::Question;

use super::Router;
use super::packing::unflatten;
use crate::copy::Output;
use crate::error::Result;
use crate::section::Section;
use crate::shape::{Patch, PerAxis};

/// What to wait for before one piece of an operation is done.
pub(super) enum Completion {
    /// The target's answer to a request.
    Question(Question),
    /// The send of a blocking call's request, which gets no answer.
    Posted,
    /// A one-sided call to MPI.
    Ticket(u64),
    /// Nothing more. It holds the result, which is empty if there is none.
    Done(Buffer),
}

impl Completion {
    pub fn wait(self, router: &Router<'_>, target: usize) -> Result<Buffer> {
        Ok(match self {
            Self::Question(question) => router.epoch.answer(question)?,
            Self::Posted => router.epoch.finish_sends().map(|()| Buffer::new())?,
            Self::Ticket(ticket) => {
                let native = router.native();
                let result = native.take(target, ticket).or_else(|| {
                    native.flush(Some(target));
                    router.epoch.prolong_burst();
                    native.take(target, ticket)
                });
                let result = result.expect("the target is flushed");
                native.sync();
                router.epoch.count(target, 0, result.len());
                result
            }
            Self::Done(result) => result,
        })
    }

    fn poll(&mut self, router: &Router<'_>, target: usize) -> bool {
        let result = match *self {
            Self::Question(ref question) => router.epoch.try_answer(question),
            Self::Ticket(ticket) => {
                let take = || router.native().take(target, ticket);
                let result =
                    take().or_else(|| router.native().try_flush(Some(target)).then(take).flatten());
                result.inspect(|result| router.epoch.count(target, 0, result.len()))
            }
            Self::Posted | Self::Done(_) => return true,
        };
        result.map(|result| *self = Self::Done(result)).is_some()
    }
}

/// A box of the local data, and where its elements lie in a result.
type Destination = (Patch, Section);

/// The pieces of one operation that are under way, oldest first.
pub(crate) struct Transfer {
    pub(super) target: usize,
    /// The shape that the destinations are boxes of.
    pub(super) shape: PerAxis<usize>,
    /// A piece without a destination has no result, or one that is the whole of the data, flat.
    pieces: VecDeque<(Completion, Option<Destination>)>,
}

impl Transfer {
    #[inline]
    pub(super) fn new(target: usize) -> Self {
        Self { target, shape: PerAxis::new(), pieces: VecDeque::new() }
    }

    pub(super) fn add(&mut self, completion: Completion, destination: Option<Destination>) {
        self.pieces.push_back((completion, destination));
    }

    /// For use inside a poll: whether [`Transfer::finish`] would return at once.
    pub fn poll(&mut self, router: &Router<'_>) -> bool {
        self.pieces.iter_mut().all(|(completion, _)| completion.poll(router, self.target))
    }

    pub fn finish(mut self, router: &Router<'_>, result: Option<&mut Output<'_>>) -> Result<()> {
        self.finish_older(router, 0, result)
    }

    /// Waits for all pieces but the `newest`, and unpacks their results.
    pub(super) fn finish_older(
        &mut self,
        router: &Router<'_>,
        newest: usize,
        mut result: Option<&mut Output<'_>>,
    ) -> Result<()> {
        for (completion, destination) in
            self.pieces.drain(..self.pieces.len().saturating_sub(newest))
        {
            let data = completion.wait(router, self.target)?;
            match (&mut result, destination) {
                (Some(result), Some((patch, packed))) => {
                    result
                        .with_part(&self.shape, &patch, |part| part.get(&packed, data[..].into()));
                }
                (Some(result), None) => unflatten(&data, result),
                (None, _) => {}
            }
        }
        Ok(())
    }
}
