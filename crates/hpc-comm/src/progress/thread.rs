//! The progress thread: it pumps a rank's intakes while the rank is outside the library.
//!
//! Each pump also lets MPI move the rank's own transfers. No MPI offers a portable way to sleep until
//! a message comes, so the thread naps between its pumps.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::base::clock::mark_rank_thread;
use crate::base::pool::SharedBlocks;
use crate::net::endpoint::Endpoint;
use crate::net::intake::SharedIntake;

/// The nap while nothing happens. It bounds the time to an answer, and sets the idle thread's cost.
const LONG_NAP: Duration = Duration::from_micros(850);
/// The nap while long messages move. Sockets buffer that much, and each pump takes the core from the rank.
const MEDIUM_NAP: Duration = Duration::from_micros(500);
/// The nap while the rank is away and peers are active. Linux adds up to 50 µs to each.
const SHORT_NAP: Duration = Duration::from_micros(10);
/// Peers count as active for this long after their last message, if that may have been a request.
const AFTERGLOW: Duration = Duration::from_millis(2);
/// A probe may only make MPI read the network, so that the next one finds the message.
const QUIET_PUMPS: u32 = 2;
/// A flood on one endpoint must not starve the others.
const MOST_PUMPS: u32 = 64;

struct Movable(SharedIntake);

// SAFETY: the caller of `ProgressThread::serve` vouches for the transport, and that of
// `Channel::serve` for each service. An intake's outbox counts no sends, and so holds no `Rc`.
unsafe impl Send for Movable {}

/// One rank's thread, once it has started. Dropping the sender stops it.
#[derive(Default)]
pub(crate) struct ProgressThread(RefCell<Option<(Sender<Movable>, JoinHandle<()>)>>);

impl ProgressThread {
    /// Has the thread serve `endpoint` too, and starts it if need be.
    ///
    /// # Safety
    /// The endpoint must have no services yet. Until [`ProgressThread::stop`], the twin of its
    /// transport must be safe to use on another thread, while the rank uses the transport itself.
    pub unsafe fn serve(&self, endpoint: &Endpoint) -> io::Result<()> {
        let mut running = self.0.borrow_mut();
        if running.is_none() {
            let (sender, receiver) = mpsc::channel();
            let builder = std::thread::Builder::new().name("hpc-progress".to_owned());
            let blocks = SharedBlocks::default();
            blocks.use_on_this_thread();
            // The rank may be blocked where it cannot hear of a panic, and its peers would hang.
            let life = move || {
                blocks.use_on_this_thread();
                let life = std::panic::AssertUnwindSafe(|| pump_until_stopped(&receiver));
                std::panic::catch_unwind(life).unwrap_or_else(|_| std::process::abort());
            };
            *running = Some((sender, builder.spawn(life)?));
        }
        let (sender, _) = running.as_ref().expect("it has just started");
        sender.send(Movable(endpoint.share_intake())).expect("the thread runs until it is stopped");
        Ok(())
    }

    /// Returns once the thread has ended.
    pub fn stop(&self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            thread.thread().unpark();
            thread.join().expect("the thread does not unwind");
        }
    }
}

fn pump_until_stopped(orders: &Receiver<Movable>) {
    // Its time must not look like the program's work, which would hide a deadlock.
    mark_rank_thread();
    #[cfg(feature = "mpi")]
    crate::base::clock::IS_PROGRESS_THREAD.set(true);
    let (mut intakes, mut last_active) = (Vec::new(), None::<Instant>);
    loop {
        let need = intakes.iter().map(catch_up).max().unwrap_or(Need::None);
        if need == Need::Answers {
            last_active = Some(Instant::now());
        }
        last_active.take_if(|last| last.elapsed() > AFTERGLOW);
        // A wait on the channel would yield first, and lose the core to a computing rank for milliseconds.
        std::thread::park_timeout(match need {
            _ if last_active.is_some() => SHORT_NAP,
            Need::Transfers => MEDIUM_NAP,
            _ => LONG_NAP,
        });
        match orders.try_recv() {
            Ok(Movable(intake)) => intakes.push(intake),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return,
        }
    }
}

/// What the peers need this thread for, from the least urgent up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    None,
    Transfers,
    Answers,
}

/// Does all that can be done now.
fn catch_up(intake: &SharedIntake) -> Need {
    let (mut quiet_pumps, mut need, mut is_rank_present) = (0, Need::None, false);
    for pumps in 0..MOST_PUMPS {
        let found = intake.pump_for_absent_rank();
        if found.is_rank_present && pumps > 0 {
            return Need::None;
        }
        is_rank_present |= found.is_rank_present;
        if found.has_moved && found.has_services {
            need = Need::Answers;
        } else if found.has_moved || found.is_transferring {
            need = need.max(Need::Transfers);
        }
        quiet_pumps = if found.has_moved { 0 } else { quiet_pumps + 1 };
        if quiet_pumps == QUIET_PUMPS {
            break;
        }
    }
    if is_rank_present { Need::None } else { need }
}
