//! One round of a ghost plan: the fields that it sends, and then those that it has received.

use bytemuck::Pod;
use hpc_collectives::Op;
use hpc_collectives::internal::combine;
use hpc_comm::internal::progress::{end_job_on_panic, time_call};

use super::indices::Indices;
use super::routes::{Route, Routes};
use crate::error::{Error, Result, invalid};
use crate::packing::{Message, Topic};
use crate::system::BufferSystem;

const ROUND: &str = "a round of a ghost plan";

/// One end of a round: the own entries or the ghosts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Own,
    Ghosts,
}

impl Side {
    #[inline]
    fn other(self) -> Self {
        if self == Self::Own { Self::Ghosts } else { Self::Own }
    }

    #[inline]
    fn of(self, route: &Route) -> &Indices {
        if self == Self::Own { &route.own } else { &route.ghosts }
    }

    /// The topics of the fields and of the lists that this side sends.
    #[inline]
    fn topics(self) -> [Topic; 2] {
        match self {
            Self::Own => [Topic::Forward, Topic::ForwardLists],
            Self::Ghosts => [Topic::Reverse, Topic::ReverseLists],
        }
    }

    #[inline]
    fn check_len(self, routes: &Routes, given: usize) -> Result<()> {
        let len = if self == Self::Own { routes.owned } else { routes.ghosts };
        if given == len { Ok(()) } else { Err(self.wrong_len(len, given)) }
    }

    #[cold]
    fn wrong_len(self, len: usize, given: usize) -> Error {
        let what = if self == Self::Own { "own entries" } else { "ghosts" };
        invalid(format!("the plan has {len} {what}, but their slice has {given} elements"))
    }
}

/// A round of a [`GhostPlan`](crate::GhostPlan) while it is packed. All its fields travel in one
/// message to each peer. Its calls are local, and they copy the values at once.
#[must_use = "nothing travels before `send`"]
pub struct GhostSend<'a> {
    buffers: &'a mut BufferSystem,
    routes: &'a mut Routes,
    from: Side,
    problem: Option<Box<Error>>,
}

impl<'a> GhostSend<'a> {
    #[inline]
    pub(super) fn new(buffers: &'a mut BufferSystem, routes: &'a mut Routes, from: Side) -> Self {
        buffers.clear();
        Self { buffers, routes, from, problem: None }
    }

    /// Fails the round unless `side` has `len` entries.
    #[inline]
    pub(super) fn expecting(mut self, side: Side, len: usize) -> Self {
        if let Err(error) = side.check_len(self.routes, len) {
            self.problem.get_or_insert(error.into());
        }
        self
    }

    /// Adds a field: one value for each own entry in a forward round, or each ghost in a reverse one.
    #[inline]
    pub fn field<T: Pod>(self, values: &[T]) -> Self {
        let _call = time_call(&self.buffers.comm, "the start of a ghost round");
        let from = self.from;
        let this = self.expecting(from, values.len());
        if this.problem.is_none() {
            for (mut buffer, route) in this.buffers.to_each().zip(&this.routes.each) {
                from.of(route).pack(values, buffer.put_heading::<T>(from.topics()[0]));
            }
        }
        this
    }

    /// Adds a field whose entries differ in length. `list_of` gets the index of each entry that travels.
    pub fn lists<T: Pod, L: AsRef<[T]>>(self, mut list_of: impl FnMut(usize) -> L) -> Self {
        let _call = time_call(&self.buffers.comm, "the start of a ghost round");
        for (mut buffer, route) in self.buffers.to_each().zip(&self.routes.each) {
            buffer.put_heading::<T>(self.from.topics()[1]);
            self.from
                .of(route)
                .iter()
                .for_each(|index| _ = buffer.put_slice(list_of(index).as_ref()));
        }
        self
    }

    /// Sends the fields, and returns the round from which to take those that come. Every rank of the
    /// plan must make the same rounds with the same types, but each waits for its peers only.
    ///
    /// If a field has the wrong length, this rank gets that error, and its peers get
    /// [`Error::PeerFailed`]. The next round works.
    #[inline]
    pub fn send(self) -> Result<GhostRound<'a>> {
        let _call = time_call(&self.buffers.comm, "the start of a ghost round");
        let Self { buffers, routes, from, problem } = self;
        if let Some(error) = problem.map(|error| *error).or_else(|| buffers.take_refusal().err()) {
            return Err(send_failure(buffers, error));
        }
        drop(buffers.send_all()?);
        routes.each.iter_mut().for_each(|route| route.unread = None);
        Ok(GhostRound { buffers, routes, from })
    }
}

#[cold]
fn send_failure(buffers: &mut BufferSystem, error: Error) -> Error {
    buffers.clear();
    buffers.to_each().for_each(|mut buffer| buffer.put_failure(&error.to_string()));
    // Only the end of the job can fail this round, and the next call reports that.
    _ = buffers.send_all().and_then(crate::round::Round::finish);
    error
}

/// A round of a [`GhostPlan`](crate::GhostPlan) in flight. Take its fields in the order in which they
/// were added. The first call waits for the peers.
///
/// A forward round writes to the ghosts, and a reverse round to the own entries. A call that fails
/// writes nothing. The round may be dropped at any point: the next one then discards the rest. A
/// panic in a closure that it calls ends the job.
#[must_use = "the values of a round that is dropped are discarded"]
pub struct GhostRound<'a> {
    buffers: &'a mut BufferSystem,
    routes: &'a mut Routes,
    from: Side,
}

impl GhostRound<'_> {
    /// Copies the next field to `entries`. Of several ghosts of one entry, the last one counts, in the
    /// order of [`combine_with`](Self::combine_with).
    #[inline]
    pub fn copy_to<T: Pod>(&mut self, entries: &mut [T]) -> Result<&mut Self> {
        self.store(entries, <[T]>::copy_from_slice)
    }

    /// Combines the next field into `entries` by `op`, whose earlier operand is the entry. The values
    /// come in the order of their ranks and then of their indices there, whenever they have arrived.
    #[inline]
    pub fn combine_with<T: Pod>(&mut self, entries: &mut [T], op: impl Op<T>) -> Result<&mut Self> {
        self.store(entries, |entries, values| combine(&op, entries, values))
    }

    /// Calls `take(index, list)` for each list of the next field, which [`GhostSend::lists`] has added.
    /// The order is that of [`combine_with`](Self::combine_with).
    pub fn for_each_list<T: Pod>(
        &mut self,
        mut take: impl FnMut(usize, &[T]),
    ) -> Result<&mut Self> {
        self.read::<T>(self.from.topics()[1], |indices, message| {
            indices.iter().try_for_each(|index| message.get_slice().map(|list| take(index, list)))
        })
    }

    #[inline]
    fn store<T: Pod>(
        &mut self,
        entries: &mut [T],
        store: impl Fn(&mut [T], &[T]),
    ) -> Result<&mut Self> {
        self.from.other().check_len(self.routes, entries.len())?;
        self.read::<T>(self.from.topics()[0], |indices, message| {
            message.get_slice().map(|values| indices.unpack(values, entries, &store))
        })
    }

    /// Checks the next heading of all messages, and only then has `unpack` read each.
    #[inline]
    fn read<T>(
        &mut self,
        topic: Topic,
        mut unpack: impl FnMut(&Indices, &mut Message<'_>) -> Result<()>,
    ) -> Result<&mut Self> {
        let _call = time_call(&self.buffers.comm, "the end of a ghost round");
        self.finish()?;
        let inbound = &self.buffers.exchange.inbound;
        for (message, route) in inbound.declared_messages().zip(&mut self.routes.each) {
            let unread = route.unread.unwrap_or(message.len());
            let mut message = message.last(unread);
            message.expect_heading::<T>(topic)?;
            route.after_heading = message.len();
        }
        let mut messages = inbound.declared_messages().zip(&mut self.routes.each);
        // A panic of the program's closure would leave some messages a field ahead of the others.
        end_job_on_panic(&self.buffers.comm, ROUND, || {
            messages.try_for_each(|(message, route)| {
                let mut message = message.last(route.after_heading);
                unpack(self.from.other().of(route), &mut message)?;
                route.unread = Some(message.len());
                Ok::<_, Error>(())
            })
        })?;
        drop(messages);
        Ok(self)
    }

    #[inline]
    fn finish(&mut self) -> Result<()> {
        self.buffers.exchange.wait_for_end(&self.buffers.comm, ROUND)
    }
}

crate::round::waitable_round!([] GhostRound<'_>);

impl std::fmt::Debug for GhostSend<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GhostSend").field("from", &self.from).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for GhostRound<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GhostRound").field("from", &self.from).finish_non_exhaustive()
    }
}
