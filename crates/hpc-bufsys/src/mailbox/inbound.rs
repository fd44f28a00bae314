//! All that one rank receives in a round.

use std::collections::VecDeque;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::progress::{self, Task};

use super::inlet::Stage;
use super::sizing::REVIEW_PERIOD;
use super::table::Table;
use super::{Context, Inlet};
use crate::packing::Message;

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Arrival,
    Rank,
}

pub(crate) struct Inbound {
    inlets: Table<Inlet>,
    round: u64,
    /// How many declared peers have not been heard from.
    missing: usize,
    /// With discovered peers: ends when all messages of the round can be found.
    nbx_finish: Option<Task<()>>,
    expects_mail: bool,
    /// The positions of the inlets whose shm buffers or preposted receive may yet bring a message.
    watched: Vec<usize>,
    /// Positions in order of arrival. Some may have been taken in rank order since.
    arrived: VecDeque<usize>,
    lent: Option<usize>,
    /// The messages of all lower ranks have been taken.
    next_rank: usize,
}

impl Inbound {
    pub fn new(inlets: Vec<Inlet>) -> Self {
        Self {
            round: 0,
            missing: 0,
            nbx_finish: None,
            expects_mail: false,
            watched: Vec::with_capacity(inlets.len()),
            arrived: VecDeque::with_capacity(inlets.len()),
            lent: None,
            next_rank: 0,
            inlets: Table::new(inlets),
        }
    }

    /// Starts to receive, once this rank has sent everything and discarded the last round.
    #[inline]
    pub fn start(&mut self, context: &mut Context, round: u64) {
        let is_discovered = context.is_discovered;
        if round.is_multiple_of(REVIEW_PERIOD) {
            self.inlets.retain(|inlet| inlet.review() || !is_discovered);
        }
        (self.round, self.next_rank, self.missing, self.expects_mail) = (round, 0, 0, false);
        self.watched.clear();
        for (position, inlet) in self.inlets.iter_mut().enumerate() {
            if inlet.accept_kept(context, round) {
                self.arrived.push_back(position);
                continue;
            }
            if inlet.needs_watching() {
                self.watched.push(position);
            }
            if !is_discovered {
                inlet.stage = Stage::Awaited;
                self.missing += 1;
                self.expects_mail |= inlet.expects_mail;
            }
        }
        if is_discovered {
            let channel = context.channel.clone();
            let nbx_finish = async move { channel.nbx_finish().await };
            self.nbx_finish = Some(progress::spawn(&context.comm, "a round", nbx_finish));
        }
    }

    /// Takes in a message that has come through the channel, for this round or a later one.
    pub fn deliver(&mut self, context: &mut Context, source: usize, message: Buffer) {
        let known = self.inlets.position(source);
        let position = known.unwrap_or_else(|| self.inlets.add(Inlet::new(&context.comm, source)));
        let inlet = &mut self.inlets[position];
        inlet.keep(message);
        if inlet.accept_kept(context, self.round) {
            self.arrived.push_back(position);
            self.missing -= usize::from(!context.is_discovered);
            if let Some(index) = self.watched.iter().position(|&watched| watched == position) {
                self.watched.swap_remove(index);
            }
        }
    }

    /// Must come before the channel is emptied and the shm buffers are watched, or they may be too
    /// early.
    #[inline]
    pub fn check_nbx(&mut self) {
        self.nbx_finish.take_if(|nbx_finish| nbx_finish.try_take().is_some());
    }

    /// Looks for messages in shm buffers and preposted receives.
    #[inline]
    pub fn watch(&mut self, context: &mut Context) {
        let mut index = 0;
        while let Some(&position) = self.watched.get(index) {
            if self.inlets[position].watch(context, self.round) {
                self.watched.swap_remove(index);
                self.arrived.push_back(position);
                self.missing -= usize::from(!context.is_discovered);
            } else {
                index += 1;
            }
        }
    }

    /// Whether every message of the round has arrived.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.missing == 0 && self.nbx_finish.is_none()
    }

    /// For a poll that has failed: tells the wait loop what it waits for.
    #[inline]
    pub fn note_awaited(&self, context: &Context) {
        if self.expects_mail {
            context.channel.expect_messages();
        }
        let awaited = self.inlets.iter().filter(|inlet| inlet.stage == Stage::Awaited);
        context.channel.note_awaited(awaited.map(|inlet| inlet.source));
    }

    /// The position of the next message, if that has arrived.
    #[inline]
    pub fn next(&mut self, order: Order) -> Option<usize> {
        let stage = |position: usize| self.inlets[position].stage;
        match order {
            Order::Arrival => {
                while stage(*self.arrived.front()?) != Stage::Arrived {
                    self.arrived.pop_front();
                }
                self.arrived.front().copied()
            }
            // A lower rank may yet be discovered.
            Order::Rank if self.nbx_finish.is_some() => None,
            Order::Rank => {
                let mut positions = self.inlets.in_rank_order(self.next_rank);
                let position = positions.find(|&position| stage(position) != Stage::Idle)?;
                self.next_rank = self.inlets[position].source;
                (stage(position) == Stage::Arrived).then_some(position)
            }
        }
    }

    /// The message at `position`, which stays until `release_lent`.
    #[inline]
    pub fn lend(&mut self, position: usize) -> Message<'_> {
        self.lent = Some(position);
        self.inlets[position].stage = Stage::Lent;
        self.inlets[position].message()
    }

    #[inline]
    pub fn release_lent(&mut self, context: &Context) {
        if let Some(position) = self.lent.take() {
            self.inlets[position].release(&context.comm);
        }
    }

    /// The messages that have arrived and have not been taken, in rank order.
    pub fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        let inlets = self.inlets.in_rank_order(0).map(|position| &self.inlets[position]);
        inlets.filter(|inlet| inlet.stage == Stage::Arrived).map(Inlet::message)
    }

    /// Lets go of all that has arrived.
    #[inline]
    pub fn discard(&mut self, context: &Context) {
        self.release_lent(context);
        while let Some(position) = self.arrived.pop_front() {
            if self.inlets[position].stage == Stage::Arrived {
                self.inlets[position].release(&context.comm);
            }
        }
    }
}
