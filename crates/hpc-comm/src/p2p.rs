//! Typed messages between two ranks.
//!
//! A small message travels whole. A large one is announced, and moves once its receive has begun.

use std::any::type_name;
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};

use crate::base::buffer::Buffer;
use crate::base::error::{Error, Result};
use crate::base::future::until;
use crate::comm::handle::Comm;
use crate::comm::peers::{P2pState, Peer};
use crate::net::counts::Class;
use crate::net::inbox::kinds;
use crate::net::transfer::{Heap, Transfer};
use crate::progress::queue::Place;
use crate::progress::request::{Request, request};
use crate::progress::task::Task;
use crate::progress::wait::Interruptible;
use crate::state::blame::Agreed;
use crate::transport::tags::Tag;

const LARGEST_EAGER: usize = 16 << 10;
/// How long a small send waits for a receiver that takes nothing in. That rank may be in an MPI call
/// of its own, which only this rank's next call ends.
const PATIENCE_WITH_RECEIVER: Duration = Duration::from_millis(10);
/// The most sends to one rank that are left to finish by themselves.
const MOST_LEFT_BEHIND: usize = 1024;

/// Ends a message, after its data (if that travels along) and the name of its element type.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    elements: u64,
    element_size: u32,
    name_len: u16,
    /// Zero if the data travels along.
    tag: Tag,
}

impl P2pState {
    /// Starts a call that concerns `rank`.
    fn peer(&self, rank: usize) -> Result<Rc<Peer>> {
        let size = self.channel.group().size();
        self.waiter.engine.start_call()?;
        if rank >= size {
            return Err(Error::NoSuchRank { rank, size });
        }
        Ok(self.peers.get(self.channel.address(rank)))
    }

    /// Sends the label. Returns the tag under which the data must follow, if it did not go along.
    fn announce<T: Pod>(&self, peer: &Peer, dest: usize, data: &[T]) -> Option<Tag> {
        let endpoint = self.channel.endpoint();
        // The simulator treats small messages like large ones now and then, as MPI may.
        let coin = || endpoint.state.host.simulator().is_some_and(|simulator| simulator.coin());
        let is_large =
            dest != self.channel.group().rank && (size_of_val(data) > LARGEST_EAGER || coin());
        let tag = is_large.then(|| endpoint.rendezvous_tags.borrow_mut().take()).flatten();
        let mut message = Buffer::copy_of(if tag.is_some() { &[] } else { bytes_of(data) });
        let name = name_of::<T>();
        message.extend_from_slice(name);
        let (elements, element_size) = (data.len() as u64, size_of::<T>() as u32);
        message.push(Label {
            elements,
            element_size,
            name_len: name.len() as u16,
            tag: tag.unwrap_or(0),
        });
        if peer.unsent.get() == 0 {
            peer.stalled_since.set(None);
        }
        self.channel.start_send(dest, kinds::POINT_TO_POINT, message, false, &peer.unsent);
        tag.inspect(|_| self.channel.count_sent(dest, size_of_val(data)))
    }

    fn end_large_send(&self, tag: Tag) {
        let endpoint = self.channel.endpoint();
        endpoint.rendezvous_tags.borrow_mut().give_back(tag);
        endpoint.counts.add(Class::Acknowledgement, -1);
    }

    /// A poll: whether a send to `dest` may return. Sends to others must not hold it up.
    fn has_reached(&self, peer: &Peer, dest: usize) -> Option<()> {
        if peer.unsent.get() == 0 {
            return Some(());
        }
        self.channel.expect_messages();
        self.channel.note_awaited([dest]);
        if self.channel.endpoint().state.host.simulator().is_some() {
            return None;
        }
        let since = peer.stalled_since.get().unwrap_or_else(Instant::now);
        peer.stalled_since.set(Some(since));
        (since.elapsed() > PATIENCE_WITH_RECEIVER && peer.unsent.get() <= MOST_LEFT_BEHIND)
            .then_some(())
    }

    /// Transfers with one peer mostly end in order, so only the one in the first `place` is polled.
    async fn complete<H: Heap>(&self, rank: usize, place: &Place, mut transfer: Transfer<H>) -> H {
        let endpoint = self.channel.endpoint();
        until(|| {
            let finished = transfer.finish(&endpoint.carrier);
            if finished.is_none() {
                endpoint.note_transfer(self.channel.address(rank));
                place.park_unless_first(&self.waiter.engine.tasks);
            }
            finished.map(|(memory, _)| memory)
        })
        .await
    }

    /// An error of this rank alone, which `error` makes from the sender's rank and its own. It names
    /// its ranks already, so a job that it ends must not blame this one again.
    fn refusal(&self, source: usize, error: impl Fn(usize, usize) -> Error) -> Error {
        let (endpoint, rank) = (self.channel.endpoint(), self.channel.group().rank);
        let [from, to] = [source, rank].map(|rank| endpoint.job_rank(self.channel.address(rank)));
        let (own, error) = (error(source, rank), error(from, to));
        let text = own.to_string();
        endpoint.state.agreed_errors.remember(Agreed { text, error, is_reporter: true });
        own
    }

    async fn receive<T: Pod>(
        &self,
        (source, peer): (usize, &Peer),
        matched: &Cell<bool>,
        mut spare: Vec<T>,
    ) -> Result<Vec<T>> {
        let (endpoint, place) = (self.channel.endpoint(), peer.unmatched_receives.join());
        let mut message = until(|| {
            let message =
                place.is_first().then(|| peer.messages.borrow_mut().pop_front()).flatten();
            if message.is_none() {
                self.channel.expect_messages();
                self.channel.note_awaited([source]);
                place.park(&self.waiter.engine.tasks);
            }
            message
        })
        .await;
        let label: Label = message.pop();
        let (data, name) = message.split_at(message.len() - usize::from(label.name_len));
        let elements = if name != name_of::<T>() || label.element_size as usize != size_of::<T>() {
            let (sent, wanted) = (String::from_utf8_lossy(name), type_name::<T>());
            Err(self.refusal(source, |source, rank| {
                let sides = format!("rank {source} sent {sent} but rank {rank} receives {wanted}");
                Error::Mismatch { subject: "type".to_owned(), sides }
            }))
        } else if label.elements <= spare.capacity() as u64 {
            spare.resize(label.elements as usize, T::zeroed());
            Ok(spare)
        } else {
            let no_memory = |_, rank| {
                let cause = format!("no memory for {} elements", label.elements);
                Error::failed_as(crate::ErrorKind::OutOfMemory, rank, cause)
            };
            bytemuck::try_zeroed_vec(label.elements as usize)
                .map_err(|()| self.refusal(source, no_memory))
        };
        let mut elements: Vec<T> = match elements {
            Ok(elements) => elements,
            Err(error) => {
                message.push(label);
                peer.messages.borrow_mut().push_front(message);
                return Err(error);
            }
        };
        matched.set(true);
        drop(place);
        self.channel.counts_with(source).messages_received.add_one();
        self.channel.count_received(source, message.len() + size_of::<Label>());
        if label.tag == 0 {
            elements.bytes().copy_from_slice(data);
            return Ok(elements);
        }
        self.channel.count_received(source, size_of_val(&elements[..]));
        endpoint.counts.add(Class::Acknowledgement, 1);
        let _moving = endpoint.state.moving_transfers.mark();
        let transfer =
            Transfer::receive(&endpoint.carrier, self.channel.address(source), label.tag, elements);
        Ok(self.complete(source, &peer.matched_receives.join(), transfer).await)
    }
}

fn bytes_of<T: Pod>(data: &[T]) -> &[u8] {
    if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(data) }
}

fn name_of<T>() -> &'static [u8] {
    let name = type_name::<T>().as_bytes();
    &name[..name.len().min(u16::MAX.into())]
}

impl Comm {
    /// Sends `data`, of any size. Messages from one rank to another arrive in order.
    ///
    /// Only the two ranks take part, and they must name the same `T`. Once it returns, `data` may change.
    /// This may wait until `dest` receives, unless that is this rank. So two ranks that send to
    /// each other must use [`Comm::isend`]. Above 16 KiB it also needs `dest` to call this library
    /// after the message was sent: an [`irecv`](Comm::irecv) that came before is not enough.
    pub fn send<T: Pod>(&self, dest: usize, data: &[T]) -> Result<()> {
        let (p2p, endpoint) = (&self.0.p2p, self.endpoint());
        let peer = p2p.peer(dest)?;
        endpoint.state.within_call(|| {
            if let Some(tag) = p2p.announce(&peer, dest, data) {
                p2p.waiter.send_borrowed("send", p2p.channel.address(dest), tag, bytes_of(data))?;
                p2p.end_large_send(tag);
            }
            p2p.waiter.wait("send", Interruptible::No, || p2p.has_reached(&peer, dest))
        })
    }

    /// Starts to send `data`, which [`Request::wait`] hands back. Only the two ranks take part, and
    /// they must name the same `T`.
    pub fn isend<T: Pod>(&self, dest: usize, mut data: Vec<T>) -> Result<Request<Vec<T>>> {
        let (comm, peer) = (self.clone(), self.0.p2p.peer(dest)?);
        Ok(request(Task::spawn(self.waiter(), "send", async move {
            let (p2p, endpoint, place) = (&comm.0.p2p, comm.endpoint(), peer.sends.join());
            if let Some(tag) = p2p.announce(&peer, dest, &data) {
                let transfer =
                    Transfer::send(&endpoint.carrier, p2p.channel.address(dest), tag, data, true);
                data = p2p.complete(dest, &place, transfer).await;
                p2p.end_large_send(tag);
            }
            until(|| {
                place.park_unless_first(&p2p.waiter.engine.tasks);
                p2p.has_reached(&peer, dest)
            })
            .await;
            Ok(data)
        })))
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
        let request = self.irecv(source)?;
        self.state().within_call(|| request.wait())
    }

    /// Starts a [`Comm::recv`]. Receives from one source take its messages in the order of their
    /// calls. [`Request::wait`] returns the elements.
    pub fn irecv<T: Pod>(&self, source: usize) -> Result<Request<Vec<T>>> {
        self.irecv_into(source, Vec::new())
    }

    /// Starts a [`Comm::recv`] that uses the memory of `buffer`, if the message fits there.
    /// [`Request::wait`] returns the message's elements, and none of the old ones.
    pub fn irecv_into<T: Pod>(&self, source: usize, buffer: Vec<T>) -> Result<Request<Vec<T>>> {
        let (comm, peer) = (self.clone(), self.0.p2p.peer(source)?);
        let matched = Rc::new(Cell::new(false));
        let flag = Rc::clone(&matched);
        let task = Task::spawn(self.waiter(), "recv", async move {
            comm.0.p2p.receive((source, &peer), &flag, buffer).await
        });
        Ok(Request { task, matched: Some(matched) })
    }
}
