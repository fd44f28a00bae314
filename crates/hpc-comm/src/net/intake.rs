//! The receiving half of an endpoint, which the progress thread shares with its rank.
//!
//! Either thread may pump it, under its lock. A pump receives the channels' messages, carries out
//! the requests among them, and leaves the rest for the rank's own thread to deliver.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use super::counts::Tally;
use super::effort::Effort;
use super::inbox::{Trailer, kinds};
use super::prefetch::Prefetches;
use super::service::Services;
use super::transfer::{Carrier, Transfer};
use crate::base::buffer::Buffer;
use crate::transport::tags::{self, Tag};

/// A message that a probe has found, and that is not whole yet. `serial` counts them in order.
struct Arrival {
    source: usize,
    serial: u64,
    transfer: Transfer<Buffer>,
}

/// A message that waits to be put into its inbox.
pub(super) struct Whole {
    pub source: usize,
    serial: u64,
    pub trailer: Trailer,
    pub data: Buffer,
}

/// Who makes a pump.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pumper {
    /// The rank's own thread. In a hurry, it stops at the first message that may end its wait.
    Rank {
        is_in_a_hurry: bool,
    },
    ProgressThread,
}

pub(super) struct Intake {
    /// Its own, so that the rank can send without the lock.
    pub carrier: Carrier,
    arrivals: Vec<Arrival>,
    pub arrivals_started: u64,
    /// Scratch space of a pump: the sources of unfinished arrivals, ascending.
    held_up: Vec<usize>,
    pub whole: VecDeque<Whole>,
    pub services: Services,
    pub prefetches: Prefetches,
    pub tally: Tally,
    /// Whether the rank has pumped since the progress thread last did.
    is_rank_present: bool,
}

impl Intake {
    /// Starts to receive what has come, and deals with what is whole.
    pub fn pump(&mut self, effort: Effort, pumper: Pumper) {
        self.is_rank_present = pumper != Pumper::ProgressThread;
        self.carrier.transport.progress();
        // A flood must not keep the caller from its own poll.
        for _ in 0..64 {
            let Some((source, len)) = self.carrier.transport.probe(tags::INBOX) else { break };
            let transfer =
                Transfer::receive(&self.carrier, source, tags::INBOX, Buffer::with_len(len));
            self.arrivals.push(Arrival { source, serial: self.arrivals_started, transfer });
            self.arrivals_started += 1;
            if pumper == (Pumper::Rank { is_in_a_hurry: true }) && self.arrivals.len() == 1 {
                // Another probe costs a system call on TCP, and this message is probably awaited.
                break;
            }
        }
        if !self.arrivals.is_empty() {
            self.advance_arrivals(pumper);
        }
        self.services.resume(&self.carrier, &mut self.tally);
        self.services.answers.retire(&self.carrier, effort);
        self.prefetches.advance(&self.carrier, &mut self.tally);
    }

    fn advance_arrivals(&mut self, pumper: Pumper) {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        self.held_up.clear();
        arrivals.retain_mut(|arrival| {
            // A small message must not overtake a large one from the same source.
            let Err(position) = self.held_up.binary_search(&arrival.source) else { return true };
            let is_waiting = !self.advance_arrival(arrival, pumper);
            if is_waiting {
                self.held_up.insert(position, arrival.source);
            }
            is_waiting
        });
        self.arrivals = arrivals;
    }

    /// Returns whether the message is whole.
    fn advance_arrival(&mut self, arrival: &mut Arrival, pumper: Pumper) -> bool {
        let (carrier, source, serial) = (&self.carrier, arrival.source, arrival.serial);
        let Some((mut data, _)) = arrival.transfer.finish(carrier) else { return false };
        let trailer: Trailer = data.pop();
        if trailer.kind == kinds::ANNOUNCEMENT {
            let [len, tag] = data.pop::<[u64; 2]>();
            let whole = Buffer::with_len(len as usize);
            arrival.transfer = Transfer::receive_in_pace(carrier, source, tag as Tag, whole);
            return self.advance_arrival(arrival, pumper);
        }
        if trailer.kind == kinds::LONG {
            let upcoming = data.pop();
            if pumper == Pumper::ProgressThread {
                self.prefetches.start(carrier, &mut self.tally, source, upcoming);
            }
        }
        if let Some(data) = self.services.offer((carrier, &mut self.tally), (source, trailer), data)
        {
            self.whole.push_back(Whole { source, serial, trailer, data });
        }
        true
    }

    /// Whether one of the first `serial` arrivals is not in its inbox yet.
    pub fn has_arrival_before(&self, serial: u64) -> bool {
        self.arrivals.first().is_some_and(|arrival| arrival.serial < serial)
            || self.whole.iter().any(|whole| whole.serial < serial)
    }

    /// Whether the transport holds none of its buffers.
    pub fn is_drained(&self) -> bool {
        self.arrivals.is_empty() && self.services.answers.len() == 0 && self.prefetches.is_idle()
    }
}

/// What one pump of the progress thread has found.
#[derive(Clone, Copy, Default)]
pub(crate) struct Findings {
    /// Something has arrived, or has been served.
    pub has_moved: bool,
    /// Peers may send requests, and wait for their answers.
    pub has_services: bool,
    /// Bytes are under way that move only while MPI is polled.
    pub is_transferring: bool,
    /// The rank has pumped since the thread's last pump, so it is probably inside the library.
    pub is_rank_present: bool,
}

#[derive(Clone)]
pub(crate) struct SharedIntake(Arc<Mutex<Intake>>);

impl SharedIntake {
    #[expect(clippy::arc_with_non_send_sync, reason = "`progress::thread` says when it may move")]
    pub(super) fn new(carrier: Carrier) -> Self {
        Self(Arc::new(Mutex::new(Intake {
            carrier,
            arrivals: Vec::new(),
            arrivals_started: 0,
            held_up: Vec::new(),
            whole: VecDeque::new(),
            services: Services::new(),
            prefetches: Prefetches::default(),
            tally: Tally::default(),
            is_rank_present: false,
        })))
    }

    /// A panic under the lock has ended the job, and the destructors that follow must not add another.
    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Intake> {
        loop {
            match self.0.try_lock() {
                Ok(intake) => return intake,
                Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
                // To the watchdog, a sleep on the lock would look like a program's sleep between polls.
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
            }
        }
    }

    /// One pump by the progress thread, unless the rank is in the middle of its own.
    pub fn pump_for_absent_rank(&self) -> Findings {
        let Ok(mut intake) = self.0.try_lock() else {
            return Findings { is_rank_present: true, ..Findings::default() };
        };
        let (is_rank_present, started) = (intake.is_rank_present, intake.arrivals_started);
        let had_moved = std::mem::take(&mut intake.tally.has_moved);
        intake.pump(Effort::Full, Pumper::ProgressThread);
        let has_moved = intake.tally.has_moved || intake.arrivals_started != started;
        intake.tally.has_moved |= had_moved;
        let (has_services, is_transferring) = (!intake.services.is_empty(), !intake.is_drained());
        Findings { has_moved, has_services, is_transferring, is_rank_present }
    }
}
