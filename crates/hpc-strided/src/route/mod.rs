//! Takes a checked operation to its target, by one of three routes.
//!
//! - `direct`: loads and stores, if the target shares memory with this rank.
//! - `native`: MPI's one-sided calls.
//! - `messages`: a request, which the target carries out during its calls or on its progress thread.

mod atomics;
mod direct;
mod messages;
mod native;
mod operation;
mod packing;
mod router;
mod transfer;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::message_limit;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::{LONGEST_SMALL, Route};

pub(crate) use self::messages::{serve, sum_request};
pub(crate) use self::operation::{Action, Mode, Operation, Place};
pub(crate) use self::packing::flatten;
use self::packing::{TRAILER_ROOM, pack};
pub(crate) use self::router::Router;
pub(crate) use self::transfer::Transfer;
use crate::copy::{Input, List, Output, Plan};
use crate::error::Result;
use crate::number::Update;

/// A long transfer travels in pieces. Over TCP, smaller ones lose more to their handshakes than
/// they gain by overlapping with the packing.
const MESSAGE_PIECE: usize = (4 << 20) - TRAILER_ROOM;

/// A blocking call has this many pieces under way at most, which bounds what it stages.
const MOST_PIECES_UNDER_WAY: usize = 2;

impl Router<'_> {
    #[inline(always)]
    fn route(&self, operation: &Operation<'_>) -> Route {
        if operation.action.is_atomic() {
            return self.atomic_route(operation.target);
        }
        match self.epoch.route(operation.target) {
            Route::Native if native::is_better_packed(self, operation.place) => Route::Messages,
            route => route,
        }
    }

    /// The whole of a blocking call.
    #[inline(always)]
    pub fn run(&self, operation: &Operation<'_>, result: Option<&mut Output<'_>>) -> Result<()> {
        match self.route(operation) {
            Route::Direct => direct::run(self, operation, result),
            route => self.run_remotely(route, *operation, result),
        }
    }

    #[inline(never)]
    fn run_remotely(
        &self,
        route: Route,
        operation: Operation<'_>,
        mut result: Option<&mut Output<'_>>,
    ) -> Result<()> {
        if route == Route::Native && native::try_unstaged(self, &operation, result.as_deref_mut())?
        {
            return Ok(());
        }
        self.send(route, &operation, Mode::Blocking, result.as_deref_mut())?.finish(self, result)
    }

    /// The transfer must be finished with the same `result`.
    pub fn start(
        &self,
        operation: &Operation<'_>,
        mode: Mode,
        result: Option<&mut Output<'_>>,
    ) -> Result<Transfer> {
        match self.route(operation) {
            Route::Direct => {
                direct::run(self, operation, result).map(|()| Transfer::new(operation.target))
            }
            route => self.send(route, operation, mode, result),
        }
    }

    fn send(
        &self,
        route: Route,
        operation: &Operation<'_>,
        mode: Mode,
        mut result: Option<&mut Output<'_>>,
    ) -> Result<Transfer> {
        let Operation { target, place, action, operand } = *operation;
        let mut transfer = Transfer::new(target);
        if place.len() == 0 {
            return Ok(progress::tick(self.epoch.comm()).map(|()| transfer)?);
        }
        let is_native = route == Route::Native;
        // MPI keeps calls in order only with a flush between them, so a burst goes as requests.
        let is_batched = is_native
            && self.epoch.route(target) == Route::Native
            && mode == Mode::Blocking
            && matches!((action, place), (Action::Accumulate(_), Place::Strided(_)))
            && place.len() * self.size <= LONGEST_SMALL
            && self.epoch.can_call_at_target()
            && self.epoch.continues_burst();
        if is_native && mode == Mode::Blocking && !is_batched {
            // MPI's call could overtake a put that went as a message.
            self.epoch.complete(Some(target))?;
        } else if mode == Mode::NonBlocking {
            self.epoch.keep_pace(target)?;
        }
        let scaling = action.update().and_then(Update::scaling);
        let flat_operand = || {
            operand.map_or_else(Buffer::new, |input| flatten(input, self.size, scaling.as_ref()))
        };
        let mut send_listed = |indices: &[usize]| {
            let data = flat_operand();
            if is_native {
                return native::start_listed(self, &mut transfer, action, indices, data);
            }
            let list = List { indices, first: place.span().start, size: self.size };
            let request = messages::listed_request(action, list, data);
            let sent = messages::send(self, target, action, mode, place.span(), request);
            sent.map(|completion| transfer.add(completion, None))
        };
        match place {
            Place::Listed(indices, _) => send_listed(indices)?,
            // A datatype must not name an element twice.
            Place::Strided(section) if is_native && section.overlaps_itself() => {
                send_listed(&Vec::from_iter(section.indices()))?;
            }
            Place::Strided(section) => {
                let piece_bytes = if is_native { native::NATIVE_PIECE } else { MESSAGE_PIECE };
                let most = piece_bytes.min(message_limit(self.epoch.comm())) / self.size;
                let start = |plan: &Plan, data, mode| {
                    if is_native {
                        return native::start_strided(
                            self,
                            (target, action),
                            plan,
                            data,
                            is_batched,
                        );
                    }
                    let request = messages::strided_request(action, self.size, plan, data);
                    messages::send(self, target, action, mode, plan.remote(), request)
                };
                // The usual section needs no cuts, and no plan but its own.
                if section.len() <= most && section.packs_flat() {
                    transfer.add(start(section.plan(), flat_operand(), mode)?, None);
                    return Ok(transfer);
                }
                transfer.shape = section.shape().into();
                let pieces = section.pieces(most);
                // Each of several pieces asks for an answer, so that this rank cannot run far ahead.
                let piece_mode = if pieces.len() > 1 { Mode::NonBlocking } else { mode };
                for patch in pieces {
                    if mode == Mode::Blocking {
                        transfer.finish_older(
                            self,
                            MOST_PIECES_UNDER_WAY - 1,
                            result.as_deref_mut(),
                        )?;
                    }
                    let piece = section.part(&patch);
                    let packed = piece.packed();
                    let data = operand.map_or_else(Buffer::new, |input| {
                        let pack =
                            |part: Input<'_>| pack(part, &packed, self.size, scaling.as_ref());
                        input.with_part(section.shape(), &patch, pack)
                    });
                    let completion = start(&piece.plan_with(&packed), data, piece_mode)?;
                    transfer.add(completion, action.has_result().then_some((patch, packed)));
                }
            }
        }
        Ok(transfer)
    }
}
