//! A round in flight, from which messages are taken.

use std::task::Poll;

use hpc_comm::Comm;
use hpc_comm::internal::progress;

use crate::error::{Error, Result};
use crate::exchange::{Event, Exchange};
use crate::links::{Order, RoundStats};
use crate::packing::Message;

/// A round whose buffers have all been sent. It hands out each message that comes, once.
/// Its calls are local: each rank may take its messages in its own way.
///
/// It may be dropped or forgotten at any point: the next round then discards the rest. After an
/// [`Error::WrongSize`](crate::Error::WrongSize) it can go on, and still hands out that message.
///
/// A buffer cannot be touched while it is in flight:
///
/// ```compile_fail,E0499
/// fn late(buffers: &mut hpc_bufsys::BufferSystem) -> Result<(), hpc_bufsys::Error> {
///     let mut round = buffers.send_all()?;
///     buffers.to(0)?.put(&1_u8);
///     round.recv()?;
///     Ok(())
/// }
/// ```
///
/// And what was read in place cannot be kept once its memory has gone back to the sender:
///
/// ```compile_fail,E0499
/// fn stale(mut round: hpc_bufsys::Round<'_>) -> Result<f64, hpc_bufsys::Error> {
///     let first: &[f64] = round.recv()?.unwrap().get_slice()?;
///     round.recv()?;
///     Ok(first[0])
/// }
/// ```
#[must_use = "the messages of a round that is dropped are discarded"]
pub struct Round<'a> {
    pub(crate) comm: &'a Comm,
    pub(crate) exchange: &'a mut Exchange,
}

impl<'a> Round<'a> {
    /// Waits for the next message to arrive. `None` means that the round has finished.
    #[inline]
    pub fn recv(&mut self) -> Result<Option<Message<'_>>> {
        self.next(Order::Arrival)
    }

    /// Waits for the message of the lowest rank that has not been heard, so that results
    /// repeat from run to run. With discovered peers that is known only once all messages are in.
    pub fn recv_in_rank_order(&mut self) -> Result<Option<Message<'_>>> {
        self.next(Order::Rank)
    }

    /// The next message if one has arrived, `None` if the round has finished, and otherwise
    /// [`Poll::Pending`]. It never waits.
    pub fn try_recv(&mut self) -> Result<Poll<Option<Message<'_>>>> {
        self.exchange.inbound.release_lent();
        match progress::poll(self.comm, || self.exchange.poll_event(Order::Arrival))? {
            Some(event) => self.hand_out(event).map(Poll::Ready),
            None => Ok(Poll::Pending),
        }
    }

    /// Waits for the round to finish, and returns all messages not yet taken, in rank order. They
    /// can be read side by side, on any threads.
    ///
    /// It takes none of them: a second call returns the same ones.
    pub fn recv_all(&mut self) -> Result<impl Iterator<Item = Message<'_>> + use<'_, 'a>> {
        self.exchange.inbound.release_lent();
        self.exchange.wait_for_end(self.comm, "a round")?;
        self.report_fault()?;
        Ok(self.exchange.inbound.messages())
    }

    /// Waits for the round to finish, and discards the messages not yet taken.
    pub fn finish(mut self) -> Result<RoundStats> {
        self.exchange.drain(self.comm)?;
        self.report_fault().map(|()| self.exchange.context.counts)
    }

    fn next(&mut self, order: Order) -> Result<Option<Message<'_>>> {
        self.exchange.inbound.release_lent();
        let event =
            self.exchange.wait(self.comm, "a round", |exchange| exchange.poll_event(order))?;
        self.hand_out(event)
    }

    #[inline]
    fn hand_out(&mut self, event: Event) -> Result<Option<Message<'_>>> {
        match event {
            Event::Message(position) => Ok(Some(self.exchange.inbound.lend(position))),
            Event::Fault => self.report_fault().map(|()| None),
            Event::End => Ok(None),
        }
    }

    fn report_fault(&mut self) -> Result<()> {
        self.exchange.context.faults.pop().map_or(Ok(()), Err)
    }
}

impl progress::Sealed for Round<'_> {
    fn wait_loop(this: &Self) -> progress::WaitLoop {
        progress::wait_loop(this.comm)
    }

    fn is_finished(this: &mut Self) -> bool {
        this.exchange.poll_end()
    }
}

/// Waits until every message has arrived, and gives the round back. Its `recv` then waits no more.
impl hpc_comm::Waitable for Round<'_> {
    type Output = Self;
    type Error = Error;

    fn test(&mut self) -> Result<bool> {
        Ok(progress::poll(self.comm, || self.exchange.poll_end().then_some(()))?.is_some())
    }

    fn wait(self) -> Result<Self> {
        self.exchange.wait_for_end(self.comm, "a round")?;
        Ok(self)
    }
}

impl std::fmt::Debug for Round<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Round").field(&self.exchange.context.counts).finish()
    }
}

/// Implements `Waitable` for a round that holds its `buffers`, and waits in its own `finish`.
macro_rules! waitable_round {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> hpc_comm::internal::progress::Sealed for $type {
            fn wait_loop(this: &Self) -> hpc_comm::internal::progress::WaitLoop {
                hpc_comm::internal::progress::wait_loop(&this.buffers.comm)
            }

            fn is_finished(this: &mut Self) -> bool {
                this.buffers.exchange.poll_end()
            }
        }

        /// Waits until every message has arrived, and gives the round back, which then waits no more.
        impl<$($generics)*> hpc_comm::Waitable for $type {
            type Output = Self;
            type Error = $crate::Error;

            fn test(&mut self) -> Result<bool> {
                let BufferSystem { comm, exchange, .. } = &mut *self.buffers;
                let poll = || exchange.poll_end().then_some(());
                Ok(hpc_comm::internal::progress::poll(comm, poll)?.is_some())
            }

            fn wait(mut self) -> Result<Self> {
                self.finish().map(|()| self)
            }
        }
    };
}
pub(crate) use waitable_round;
