//! What is under way between this rank and one other.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use super::label::Label;
use crate::link::pipe::{PipeRx, PipeTx};
use crate::progress::queue::TaskQueue;

pub(crate) struct Peer {
    pub address: usize,
    pub tx: RefCell<PipeTx<Label>>,
    pub rx: RefCell<PipeRx<Label>>,
    /// Whether the matcher has it among those whose rings it polls.
    pub is_polled: Cell<bool>,
    /// Since when the ring to it has been full, and since when sends on the channel have been waiting.
    pub full_since: Cell<Option<Instant>>,
    pub unsent_since: Cell<Option<Instant>>,
    /// The sends that wait for the transport, and those that wait to be asked for their pieces.
    pub sends: Rc<TaskQueue>,
    pub sends_in_pieces: Rc<TaskQueue>,
    /// The same for the receives that have been matched with a long message.
    pub receives: Rc<TaskQueue>,
    pub receives_in_pieces: Rc<TaskQueue>,
}

impl Peer {
    pub fn new(address: usize, tx: PipeTx<Label>, rx: PipeRx<Label>) -> Self {
        Self {
            address,
            tx: tx.into(),
            rx: rx.into(),
            is_polled: Cell::new(false),
            full_since: Cell::new(None),
            unsent_since: Cell::new(None),
            sends: Rc::default(),
            sends_in_pieces: Rc::default(),
            receives: Rc::default(),
            receives_in_pieces: Rc::default(),
        }
    }
}
