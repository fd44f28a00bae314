//! Takes a checked operation to its target: directly, through MPI, or as a message.

mod direct;
mod flight;
mod messages;
mod native;

use std::ops::Range;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::message_limit;
use hpc_comm::internal::native::NativeType;
use hpc_comm::internal::progress;
use hpc_comm::internal::window::{Epoch, Route};

pub(crate) use self::flight::Flight;
use self::flight::Receipt;
pub(crate) use self::messages::{serve, sum_request};
use crate::copy::{Input, Output};
use crate::error::Result;
use crate::number::Update;
use crate::section::Section;

/// A long transfer travels in pieces. Over TCP, smaller ones lose more to their handshakes than
/// they gain by overlapping with the packing.
const MESSAGE_PIECE: usize = (4 << 20) - messages::TRAILER_ROOM;
/// Bounds the memory that is staged for MPI.
const NATIVE_PIECE: usize = 16 << 20;

/// A blocking call has this many pieces under way at most, which bounds what it stages.
const MOST_PIECES_UNDER_WAY: usize = 2;

/// Some of a target's elements.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Strided(&'a Section),
    /// The indices, and the smallest range that holds them.
    Listed(&'a [usize], &'a Range<usize>),
}

impl Place<'_> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Strided(section) => section.len(),
            Self::Listed(indices, _) => indices.len(),
        }
    }

    #[inline]
    pub(crate) fn span(self) -> Range<usize> {
        match self {
            Self::Strided(section) => section.plan().remote(),
            Self::Listed(_, span) => span.clone(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Action {
    Put,
    Get,
    Accumulate(Update),
    /// An accumulate, never scaled, whose result is the old values.
    Fetch(Update),
    AtomicGet(NativeType),
    /// On a list of one index. The operand is the new value and then the expected one.
    CompareSwap(NativeType),
}

impl Action {
    #[inline]
    fn is_atomic(&self) -> bool {
        !matches!(self, Self::Put | Self::Get)
    }

    #[inline]
    fn has_result(&self) -> bool {
        !matches!(self, Self::Put | Self::Accumulate(_))
    }

    #[inline]
    fn update(&self) -> Option<&Update> {
        match self {
            Self::Accumulate(update) | Self::Fetch(update) => Some(update),
            _ => None,
        }
    }
}

/// An operation whose rank, bounds and shapes have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub target: usize,
    pub place: Place<'a>,
    pub action: Action,
    pub operand: Option<Input<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It takes effect after earlier blocking calls. Once it is finished, later ones cannot pass it.
    Blocking,
    /// Once it is finished, it has taken effect.
    NonBlocking,
}

/// An open window, seen as elements of `size` bytes that start at the byte `base`.
#[derive(Clone, Copy)]
pub(crate) struct Router<'a> {
    pub epoch: &'a Epoch<'a>,
    pub size: usize,
    pub base: usize,
}

impl Router<'_> {
    #[inline]
    pub fn bytes(&self, elements: Range<usize>) -> Range<usize> {
        self.base + elements.start * self.size..self.base + elements.end * self.size
    }

    /// The processor's atomics and the network's do not exclude each other, so if any rank uses
    /// MPI for them, all do.
    #[inline]
    pub fn atomic_route(&self, target: usize) -> Route {
        if self.epoch.native().is_some() { Route::Native } else { self.epoch.route(target) }
    }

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

    /// The flight must be finished with the same `result`.
    pub fn start(
        &self,
        operation: &Operation<'_>,
        mode: Mode,
        result: Option<&mut Output<'_>>,
    ) -> Result<Flight> {
        match self.route(operation) {
            Route::Direct => {
                direct::run(self, operation, result).map(|()| Flight::new(operation.target))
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
    ) -> Result<Flight> {
        let Operation { target, place, action, operand } = *operation;
        let mut flight = Flight::new(target);
        if place.len() == 0 {
            return Ok(progress::tick(self.epoch.comm()).map(|()| flight)?);
        }
        let is_native = route == Route::Native;
        if is_native && mode == Mode::Blocking {
            // MPI's call could overtake a put that went as a message.
            self.epoch.flush(Some(target))?;
        } else if mode == Mode::NonBlocking {
            self.epoch.keep_pace(target)?;
        }
        let scaling = action.update().and_then(Update::scaling);
        let mut send_listed = |indices: &[usize]| {
            let data = operand
                .map_or_else(Buffer::new, |input| flatten(input, self.size, scaling.as_ref()));
            if is_native {
                return native::start_listed(self, &mut flight, action, indices, data);
            }
            let sent =
                messages::send_listed(self, target, action, mode, indices, place.span(), data);
            sent.map(|receipt| flight.add(receipt, None))
        };
        match place {
            Place::Listed(indices, _) => send_listed(indices)?,
            // A datatype must not name an element twice.
            Place::Strided(section) if is_native && section.overlaps_itself() => {
                send_listed(&Vec::from_iter(section.indices()))?;
            }
            Place::Strided(section) => {
                let piece_bytes = if is_native { NATIVE_PIECE } else { MESSAGE_PIECE };
                let most = piece_bytes.min(message_limit(self.epoch.comm())) / self.size;
                flight.shape = section.shape().into();
                let pieces = section.pieces(most);
                // Answers pace the pieces.
                let piece_mode = if pieces.len() > 1 { Mode::NonBlocking } else { mode };
                for patch in pieces {
                    if mode == Mode::Blocking {
                        flight.land(self, MOST_PIECES_UNDER_WAY - 1, result.as_deref_mut())?;
                    }
                    let piece = section.part(&patch);
                    let packed = piece.packed();
                    let data = operand.map_or_else(Buffer::new, |input| {
                        let pack =
                            |part: Input<'_>| pack(part, &packed, self.size, scaling.as_ref());
                        input.with_part(section.shape(), &patch, pack)
                    });
                    let plan = piece.plan_with(&packed);
                    let receipt = match is_native {
                        true => native::start_strided(self, target, action, &plan, data)?,
                        false => {
                            messages::send_strided(self, target, action, piece_mode, &plan, data)?
                        }
                    };
                    flight.add(receipt, action.has_result().then_some((patch, packed)));
                }
            }
        }
        Ok(flight)
    }
}

fn pack(input: Input<'_>, packed: &Section, size: usize, scaling: Option<&Update>) -> Buffer {
    let mut data = Buffer::with_len(packed.len() * size + messages::TRAILER_ROOM);
    data.resize(packed.len() * size);
    input.put(packed, scaling, (&mut *data).into());
    data
}

fn flat_section(shape: &[usize]) -> Section {
    Section::contiguous(0, shape).expect("local data fits the address space")
}

/// The elements end to end, last axis fastest.
fn flatten(input: Input<'_>, size: usize, scaling: Option<&Update>) -> Buffer {
    pack(input, &flat_section(input.extent().shape()), size, scaling)
}

/// The reverse of [`flatten`].
fn unflatten(data: &[u8], output: &mut Output<'_>) {
    let flat = flat_section(output.extent().shape());
    output.get(&flat, data.into());
}
