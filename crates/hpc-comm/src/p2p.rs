//! Typed messages between two ranks.
//!
//! A small message travels whole. A large one is announced, and moves once its receive has begun.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use crate::Comm;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::net::channel::{Channel, kinds};
use crate::net::tags::Tag;
use crate::net::transfer::{Heap, Transfer};
use crate::request::{Request, request};
use crate::runtime::Interruptible;
use crate::runtime::task::{Task, until};

const LARGEST_EAGER: usize = 16 << 10;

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

/// The receives that wait for one source, oldest first.
#[derive(Default)]
struct Queue {
    tickets: VecDeque<u64>,
    /// A message that a receive of another type has turned down.
    refused: Option<Buffer>,
}

pub(crate) struct Post {
    channel: Channel,
    queues: RefCell<BTreeMap<usize, Queue>>,
    next_ticket: Cell<u64>,
    pub refusals: Rc<Refusals>,
}

/// How many refused messages each address has waiting, on all `Comm`s of one endpoint.
#[derive(Default)]
pub(crate) struct Refusals(RefCell<BTreeMap<usize, usize>>);

impl Refusals {
    fn add(&self, address: usize) {
        *self.0.borrow_mut().entry(address).or_default() += 1;
    }

    fn remove(&self, address: usize) {
        self.0.borrow_mut().entry(address).and_modify(|count| *count -= 1);
    }

    pub fn senders(&self) -> Vec<usize> {
        self.0
            .borrow()
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(&address, _)| address)
            .collect()
    }
}

impl Post {
    pub fn new(channel: Channel, refusals: Rc<Refusals>) -> Self {
        Self { channel, queues: RefCell::default(), next_ticket: Cell::default(), refusals }
    }

    /// Sends the label. Returns the tag under which the data must follow, if it did not go along.
    fn announce<T: Pod>(&self, dest: usize, data: &[T]) -> Option<Tag> {
        let endpoint = self.channel.endpoint();
        // The simulator treats small messages like large ones now and then, as MPI may.
        let coin = || endpoint.runtime.host.simulator().is_some_and(|simulator| simulator.coin());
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
        self.channel.send(dest, kinds::POINT_TO_POINT, message);
        tag.inspect(|_| self.channel.count_sent(dest, size_of_val(data)))
    }

    /// A poll: whether `dest` needs nothing more of this rank. Sends to others must not hold it up.
    fn has_reached(&self, dest: usize) -> Option<()> {
        let is_busy = self.channel.endpoint().has_transfer_with(self.channel.address(dest));
        (!is_busy || self.channel.is_flushed()).then_some(())
    }

    async fn complete<H: Heap>(&self, peer: usize, mut transfer: Transfer<H>) -> H {
        let endpoint = self.channel.endpoint();
        until(|| {
            let finished = transfer.finish(endpoint);
            if finished.is_none() {
                endpoint.note_transfer(self.channel.address(peer));
            }
            finished.map(|(memory, _)| memory)
        })
        .await
    }

    async fn receive<T: Pod>(
        &self,
        place: Place,
        matched: &Cell<bool>,
        mut spare: Vec<T>,
    ) -> Result<Vec<T>> {
        let (source, address) = (place.source, self.channel.address(place.source));
        let mut message = until(|| {
            let mut queues = self.queues.borrow_mut();
            let queue = queues.get_mut(&source)?;
            if queue.tickets[0] != place.ticket {
                self.channel.note_awaited([source]);
                return None;
            }
            let refused = queue.refused.take().inspect(|_| self.refusals.remove(address));
            refused.or_else(|| self.channel.take(source, kinds::POINT_TO_POINT))
        })
        .await;
        let label: Label = message.pop();
        let (data, name) = message.split_at(message.len() - usize::from(label.name_len));
        let elements = if name != name_of::<T>() || label.element_size as usize != size_of::<T>() {
            let (sent, rank) = (String::from_utf8_lossy(name), self.channel.group().rank);
            let sides =
                format!("rank {source} sent {sent} but rank {rank} receives {}", type_name::<T>());
            Err(Error::Mismatch { subject: "type".to_owned(), sides })
        } else if label.elements <= spare.capacity() as u64 {
            spare.resize(label.elements as usize, T::zeroed());
            Ok(spare)
        } else {
            bytemuck::try_zeroed_vec(label.elements as usize).map_err(|()| {
                Error::failed(
                    self.channel.group().rank,
                    format!("no memory for {} elements", label.elements),
                )
            })
        };
        let mut elements: Vec<T> = match elements {
            Ok(elements) => elements,
            Err(error) => {
                message.push(label);
                self.queues.borrow_mut().entry(source).or_default().refused = Some(message);
                self.refusals.add(address);
                return Err(error);
            }
        };
        matched.set(true);
        drop(place);
        if label.tag == 0 {
            elements.bytes().copy_from_slice(data);
            return Ok(elements);
        }
        self.channel.count_received(source, size_of_val(&elements[..]));
        let _matched = self.channel.endpoint().runtime.matched_receives.mark();
        Ok(self
            .complete(
                source,
                Transfer::receive(self.channel.endpoint(), address, label.tag, elements),
            )
            .await)
    }
}

fn bytes_of<T: Pod>(data: &[T]) -> &[u8] {
    if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(data) }
}

fn name_of<T>() -> &'static [u8] {
    let name = type_name::<T>().as_bytes();
    &name[..name.len().min(u16::MAX.into())]
}

/// A receive's place in its source's queue, which it gives up when dropped.
struct Place {
    comm: Comm,
    source: usize,
    ticket: u64,
}

impl Place {
    fn take(comm: &Comm, source: usize) -> Self {
        let post = &comm.0.post;
        let ticket = post.next_ticket.replace(post.next_ticket.get() + 1);
        post.queues.borrow_mut().entry(source).or_default().tickets.push_back(ticket);
        Self { comm: comm.clone(), source, ticket }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut queues = self.comm.0.post.queues.borrow_mut();
        let queue = queues.entry(self.source).or_default();
        if let Ok(index) = queue.tickets.binary_search(&self.ticket) {
            queue.tickets.remove(index);
        }
        if queue.tickets.is_empty() && queue.refused.is_none() {
            queues.remove(&self.source);
        }
    }
}

impl Comm {
    fn check_peer(&self, rank: usize) -> Result<()> {
        self.runtime().host.checkpoint()?;
        let size = self.size();
        if rank < size { Ok(()) } else { Err(Error::NoSuchRank { rank, size }) }
    }

    /// Sends `data`, of any size. Messages from one rank to another arrive in order.
    ///
    /// This may wait until `dest` receives, unless that is this rank. So two ranks that send to
    /// each other must use [`Comm::isend`].
    pub fn send<T: Pod>(&self, dest: usize, data: &[T]) -> Result<()> {
        self.check_peer(dest)?;
        let (post, endpoint) = (&self.0.post, self.endpoint());
        endpoint.runtime.within_call(|| {
            if let Some(tag) = post.announce(dest, data) {
                endpoint.send_borrowed("send", post.channel.address(dest), tag, bytes_of(data))?;
                endpoint.rendezvous_tags.borrow_mut().give_back(tag);
            }
            endpoint.wait("send", Interruptible::No, || post.has_reached(dest))
        })
    }

    /// Starts to send `data`, which [`Request::wait`] hands back.
    pub fn isend<T: Pod>(&self, dest: usize, mut data: Vec<T>) -> Result<Request<Vec<T>>> {
        self.check_peer(dest)?;
        let comm = self.clone();
        Ok(request(Task::spawn(self.endpoint(), "send", async move {
            let (post, endpoint) = (&comm.0.post, comm.endpoint());
            let _passive = endpoint.runtime.passive_jobs.mark();
            if let Some(tag) = post.announce(dest, &data) {
                let transfer =
                    Transfer::send(endpoint, post.channel.address(dest), tag, data, true);
                data = post.complete(dest, transfer).await;
                endpoint.rendezvous_tags.borrow_mut().give_back(tag);
            }
            until(|| post.has_reached(dest)).await;
            Ok(data)
        })))
    }

    /// Receives the next message from `source`, whatever its length.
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
        self.runtime().within_call(|| request.wait())
    }

    /// Starts a [`Comm::recv`]. Receives from one source take its messages in the order of their calls.
    pub fn irecv<T: Pod>(&self, source: usize) -> Result<Request<Vec<T>>> {
        self.irecv_into(source, Vec::new())
    }

    /// Like [`Comm::irecv`], but the message takes the memory of `buffer` if it fits there.
    pub fn irecv_into<T: Pod>(&self, source: usize, buffer: Vec<T>) -> Result<Request<Vec<T>>> {
        self.check_peer(source)?;
        let (comm, place) = (self.clone(), Place::take(self, source));
        let matched = Rc::new(Cell::new(false));
        let flag = Rc::clone(&matched);
        let task = Task::spawn(self.endpoint(), "recv", async move {
            let _passive = comm.runtime().passive_jobs.mark();
            comm.0.post.receive(place, &flag, buffer).await
        });
        Ok(Request { task, matched: Some(matched) })
    }
}
