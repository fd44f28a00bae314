//! The calls for messages between two ranks, with and without a tag.

use std::rc::Rc;

use bytemuck::Pod;

use super::handle::Comm;
use crate::base::error::{Error, Result};
use crate::p2p::label::{Envelope, Topic};
use crate::p2p::matcher::Pattern;
use crate::p2p::peer::Peer;
use crate::p2p::sending::Outgoing;
use crate::progress::request::Request;

/// The messages of a [`Comm`] that have one tag. See [`Comm::tagged`].
#[derive(Debug, Clone)]
pub struct Tagged {
    comm: Comm,
    tag: u32,
}

/// The messages of one `Comm` and tag.
#[derive(Clone, Copy)]
pub(crate) struct Messages<'a> {
    comm: &'a Comm,
    topic: Topic,
}

impl Messages<'_> {
    #[inline]
    fn peer(self, rank: usize) -> Result<Rc<Peer>> {
        match self.comm.size() {
            size if rank < size => Ok(self.comm.0.matcher.peer(self.comm.group().address(rank))),
            size => Err(Error::NoSuchRank { rank, size }),
        }
    }

    /// `source` is `None` for any source.
    #[inline]
    fn pattern(self, source: Option<usize>) -> Result<Pattern> {
        let source = source.map(|rank| self.peer(rank).map(|peer| (rank, peer))).transpose()?;
        Ok(Pattern { topic: self.topic, source, rank: self.comm.rank(), size: self.comm.size() })
    }

    /// Sends `data` to `dest` while it receives from `source`.
    #[inline]
    pub fn exchange<T: Pod>(
        self,
        data: &[T],
        dest: usize,
        source: usize,
        into: &mut Vec<T>,
    ) -> Result<()> {
        let message = Outgoing::new(self.topic, self.comm.rank(), data);
        let (peer, pattern) = (self.peer(dest)?, self.pattern(Some(source))?);
        self.comm.0.matcher.exchange((&peer, message), &pattern, into).map(drop)
    }
}

/// The calls that a `Comm` and a `Tagged` both have.
macro_rules! calls {
    () => {
        /// Sends `data`, of any size. Messages with one tag, from one rank to another, arrive in order.
        ///
        /// Only the two ranks take part, and they must name the same `T`. Once it returns, `data` may
        /// change. This may wait until `dest` receives, unless that is this rank. So two ranks that send
        /// to each other must use [`isend`](Self::isend). Above 16 KiB it may also need `dest` to call
        /// this library after the message was sent: an earlier [`irecv`](Self::irecv) is not enough.
        #[inline]
        pub fn send<T: Pod>(&self, dest: usize, data: &[T]) -> Result<()> {
            let messages @ Messages { comm, topic } = self.messages();
            comm.0.matcher.send(&messages.peer(dest)?, Outgoing::new(topic, comm.rank(), data))
        }

        /// Starts to send `data`, which [`Request::wait`] hands back. Only the two ranks take part, and
        /// they must name the same `T`.
        pub fn isend<T: Pod>(&self, dest: usize, data: Vec<T>) -> Result<Request<Vec<T>>> {
            let messages @ Messages { comm, topic } = self.messages();
            let _call = comm.waiter().time_call("isend");
            comm.engine().start_call()?;
            Ok(comm.0.matcher.post_send(messages.peer(dest)?, (topic, comm.rank()), data))
        }

        /// Receives the next message from `source`, whatever its length, and returns its elements. Only
        /// the two ranks take part.
        ///
        /// If it holds another type than `T`, that is an error, and it stays the next message. Types for
        /// which some bits are invalid cannot be received at all:
        ///
        /// ```compile_fail,E0277
        /// fn flags(comm: &hpc_comm::Comm) -> Vec<bool> {
        ///     comm.recv::<bool>(0).unwrap()
        /// }
        /// ```
        pub fn recv<T: Pod>(&self, source: usize) -> Result<Vec<T>> {
            let (messages, mut elements) = (self.messages(), Vec::new());
            messages.comm.0.matcher.receive(&messages.pattern(Some(source))?, &mut elements)?;
            Ok(elements)
        }

        /// Receives the next message from `source` into the start of `into`, and returns its length.
        /// Only the two ranks take part.
        ///
        /// A message that is too long gives [`Error::TooLong`], and stays the next message.
        #[inline]
        pub fn recv_into<T: Pod>(&self, source: usize, mut into: &mut [T]) -> Result<usize> {
            let messages = self.messages();
            Ok(messages.comm.0.matcher.receive(&messages.pattern(Some(source))?, &mut into)?.len)
        }

        /// Receives a message from any rank, and returns that rank and the elements. Only the two ranks
        /// take part.
        ///
        /// Ranks whose messages are waiting take turns, so none starves. Errors are those of
        /// [`recv`](Self::recv).
        pub fn recv_any<T: Pod>(&self) -> Result<(usize, Vec<T>)> {
            let (messages, mut elements) = (self.messages(), Vec::new());
            let envelope =
                messages.comm.0.matcher.receive(&messages.pattern(None)?, &mut elements)?;
            Ok((envelope.source, elements))
        }

        /// Receives a message from any rank into the start of `into`, and returns that rank and the
        /// length. It chooses as [`recv_any`](Self::recv_any), and fails as [`recv_into`](Self::recv_into).
        #[inline]
        pub fn recv_any_into<T: Pod>(&self, mut into: &mut [T]) -> Result<(usize, usize)> {
            let messages = self.messages();
            let envelope = messages.comm.0.matcher.receive(&messages.pattern(None)?, &mut into)?;
            Ok((envelope.source, envelope.len))
        }

        /// Starts a [`recv`](Self::recv). A message goes to the earliest receive that asks for it.
        /// [`Request::wait`] returns the elements.
        pub fn irecv<T: Pod>(&self, source: usize) -> Result<Request<Vec<T>>> {
            self.irecv_into(source, Vec::new())
        }

        /// Starts a [`recv`](Self::recv) that uses the memory of `buffer`, if the message fits there.
        /// [`Request::wait`] returns the message's elements, and none of the old ones.
        pub fn irecv_into<T: Pod>(&self, source: usize, buffer: Vec<T>) -> Result<Request<Vec<T>>> {
            let messages @ Messages { comm, .. } = self.messages();
            let _call = comm.waiter().time_call("irecv");
            comm.engine().start_call()?;
            let receive = comm.0.matcher.post_receive(messages.pattern(Some(source))?, buffer);
            Ok(Request::new(comm.waiter(), "recv", receive))
        }

        /// Starts a [`recv_any`](Self::recv_any). [`Request::wait`] returns the source and the elements.
        pub fn irecv_any<T: Pod>(&self) -> Result<Request<(usize, Vec<T>)>> {
            let messages @ Messages { comm, .. } = self.messages();
            let _call = comm.waiter().time_call("irecv");
            comm.engine().start_call()?;
            let receive = comm.0.matcher.post_receive::<T>(messages.pattern(None)?, Vec::new());
            Ok(Request::new(comm.waiter(), "recv", receive))
        }

        /// Waits for the message that a [`recv`](Self::recv) from `source` would take, and returns its
        /// length. The message stays. Local.
        pub fn probe(&self, source: usize) -> Result<Envelope> {
            let messages = self.messages();
            messages.comm.0.matcher.probe(&messages.pattern(Some(source))?)
        }

        /// Waits for the message that a [`recv_any`](Self::recv_any) would take, and returns its source
        /// and length. The message stays. Local.
        pub fn probe_any(&self) -> Result<Envelope> {
            let messages = self.messages();
            messages.comm.0.matcher.probe(&messages.pattern(None)?)
        }

        /// A [`probe`](Self::probe) that returns `None` and does not wait if no message is there. Local.
        pub fn iprobe(&self, source: usize) -> Result<Option<Envelope>> {
            let messages = self.messages();
            messages.comm.0.matcher.try_probe(&messages.pattern(Some(source))?)
        }

        /// A [`probe_any`](Self::probe_any) that returns `None` and does not wait if no message is
        /// there. Local.
        pub fn iprobe_any(&self) -> Result<Option<Envelope>> {
            let messages = self.messages();
            messages.comm.0.matcher.try_probe(&messages.pattern(None)?)
        }
    };
}

impl Comm {
    /// The messages that have `tag`. They never meet those of another tag, nor those without one, so
    /// tags can be received in any order. Local, and it needs no set-up.
    ///
    /// ```
    /// hpc_comm::Threads::new(2).run(|comm| {
    ///     let (work, stop) = (comm.tagged(7), comm.tagged(u32::MAX));
    ///     if comm.rank() == 0 {
    ///         let sent = [work.isend(1, vec![1.5])?, stop.isend(1, vec![0.0])?];
    ///         hpc_comm::wait_all(sent)?;
    ///     } else {
    ///         stop.recv::<f64>(0)?;
    ///         assert_eq!(work.recv_any()?, (0, vec![1.5]));
    ///     }
    ///     Ok(())
    /// })?;
    /// # Ok::<(), hpc_comm::Error>(())
    /// ```
    #[inline]
    pub fn tagged(&self, tag: u32) -> Tagged {
        Tagged { comm: self.clone(), tag }
    }

    #[inline]
    pub(crate) fn messages(&self) -> Messages<'_> {
        Messages { comm: self, topic: Topic { comm: self.channel().id(), tag: None } }
    }

    calls!();
}

impl Tagged {
    #[inline]
    fn messages(&self) -> Messages<'_> {
        Messages {
            comm: &self.comm,
            topic: Topic { comm: self.comm.channel().id(), tag: Some(self.tag) },
        }
    }

    calls!();
}
