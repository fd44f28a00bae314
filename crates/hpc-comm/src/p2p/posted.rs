//! The calls that return a request. A short message needs no task, and no allocation once warm.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use bytemuck::Pod;

use super::label::{Label, Route, Topic};
use super::matcher::{Accepted, MOST_IN_A_POLL, Matcher, Pattern, Posted};
use super::peer::Peer;
use super::room::{bytes_of, bytes_of_mut};
use super::sending::Outgoing;
use crate::base::error::{Error, Result};
use crate::base::future::until;
use crate::net::prefetch::Upcoming;
use crate::net::transfer::Transfer;
use crate::progress::request::{Operation, Request, request};
use crate::progress::task::Task;

/// The most receives of one type that are kept for reuse.
const MOST_SPARE: usize = 1024;

enum State<T> {
    Idle,
    /// With the number by which to withdraw it.
    Posted(Pattern, u64),
    Announced(Rc<Peer>, Route),
    Fetching(Task<Vec<T>>),
    Failed(Box<Error>),
}

pub(crate) struct Receive<T> {
    /// The matcher holds this receive while it is posted or spare.
    matcher: Weak<Matcher>,
    state: RefCell<State<T>>,
    elements: RefCell<Vec<T>>,
    /// The sender's rank, once a message has matched.
    source: Cell<usize>,
}

impl<T: Pod> Receive<T> {
    #[inline]
    fn try_accept(
        &self,
        matcher: &Matcher,
        rank: usize,
        peer: &Rc<Peer>,
        label: Label,
        bytes: &[u8],
    ) -> bool {
        let accepted = matcher.accept((rank, &mut *self.elements.borrow_mut()), peer, label, bytes);
        let is_taken = accepted.is_ok();
        self.source.set(label.source());
        *self.state.borrow_mut() = match accepted {
            Ok(Accepted { rest: None, .. }) => State::Idle,
            Ok(Accepted { rest: Some((peer, route)), .. }) => State::Announced(peer, route),
            Err(error) => State::Failed(error.into()),
        };
        is_taken
    }

    #[inline]
    fn poll(&self) -> bool {
        let pattern = match &*self.state.borrow() {
            State::Posted(pattern, _) => pattern.clone(),
            State::Fetching(task) => return task.is_finished(),
            _ => return true,
        };
        let Some(matcher) = self.matcher.upgrade() else { return false };
        let is_posted = || matches!(*self.state.borrow(), State::Posted(..));
        match &pattern.source {
            Some((_, peer)) => {
                _ = (0..MOST_IN_A_POLL).all(|_| matcher.take_in_one(peer) && is_posted())
            }
            None => matcher.take_in_from_all(1),
        }
        if !is_posted() {
            return self.poll();
        }
        matcher.note_awaited(&pattern);
        false
    }

    #[inline]
    fn result(&self) -> Result<Vec<T>> {
        match self.state.replace(State::Idle) {
            State::Fetching(task) => Ok(task.try_take().expect("the task has finished")),
            State::Failed(error) => Err(*error),
            _ => Ok(self.elements.take()),
        }
    }

    #[inline]
    fn retire(self: Rc<Self>) {
        let Some(matcher) = self.matcher.upgrade() else { return };
        if let State::Posted(pattern, number) = self.state.replace(State::Idle) {
            matcher.withdraw(&pattern, number);
        }
        self.elements.take();
        let mut spare = matcher.spare_receives.borrow_mut();
        let spare = spare.entry(TypeId::of::<T>()).or_default();
        if spare.len() < MOST_SPARE {
            spare.push(self);
        }
    }
}

impl<T: Pod> Posted for Receive<T> {
    fn accept(&self, matcher: &Matcher, peer: &Rc<Peer>, label: Label, bytes: &[u8]) -> bool {
        let State::Posted(Pattern { rank, .. }, _) = *self.state.borrow() else { return false };
        self.try_accept(matcher, rank, peer, label, bytes)
    }

    fn fetch_rest(&self, matcher: &Rc<Matcher>) {
        let (peer, route) = match &*self.state.borrow() {
            State::Announced(peer, route) => (Rc::clone(peer), *route),
            _ => return,
        };
        let (owned, mut elements) = (Rc::clone(matcher), self.elements.take());
        if let Route::Transport(tag, serial) = route {
            let send = Upcoming { serial, tag: tag.into(), len: size_of_val(&elements[..]) as u64 };
            matcher.waiter.endpoint.prefetch_if_paced(peer.address, send);
        }
        let task = Task::spawn(&matcher.waiter, "recv", async move {
            match route {
                Route::Pieces(number) => {
                    owned.receive_pieces(&peer, number, bytes_of_mut(&mut elements)).await;
                    elements
                }
                Route::Transport(_, serial) if owned.is_prefetched(&peer, serial) => {
                    owned.receive_prefetched(&peer, serial, bytes_of_mut(&mut elements)).await;
                    elements
                }
                Route::Transport(tag, _) => {
                    let carrier = &owned.waiter.endpoint.carrier;
                    let mut transfer = Transfer::receive(carrier, peer.address, tag, elements);
                    owned.complete_receive(&peer, || transfer.finish(carrier)).await.0
                }
            }
        });
        self.state.replace(State::Fetching(task));
    }
}

/// Implements [`Operation`] for a form of the result.
macro_rules! operation {
    ($output:ty, |$receive:ident| $take:expr) => {
        impl<T: Pod> Operation<$output> for Receive<T> {
            fn is_finished(&self) -> bool {
                self.poll()
            }

            fn take(&self) -> Result<$output> {
                let $receive = self;
                $take
            }

            fn release(self: Rc<Self>) {
                self.retire();
            }
        }
    };
}
operation!(Vec<T>, |receive| receive.result());
operation!((usize, Vec<T>), |receive| Ok((receive.source.get(), receive.result()?)));

impl Matcher {
    /// Starts a receive that uses the memory of `buffer`, if the message fits there.
    #[inline]
    pub fn post_receive<T: Pod>(
        self: &Rc<Self>,
        pattern: Pattern,
        buffer: Vec<T>,
    ) -> Rc<Receive<T>> {
        let spare = self.spare_receives.borrow_mut().get_mut(&TypeId::of::<T>()).and_then(Vec::pop);
        let receive = spare.and_then(|spare| spare.downcast().ok()).unwrap_or_else(|| {
            let (matcher, state) = (Rc::downgrade(self), State::Idle.into());
            Rc::new(Receive { matcher, state, elements: RefCell::default(), source: Cell::new(0) })
        });
        receive.elements.replace(buffer);
        let look = |peer: &_, label, bytes: &_| {
            ((), receive.try_accept(self, pattern.rank, peer, label, bytes))
        };
        if self.next_filed(&pattern, look).is_some() {
            receive.fetch_rest(self);
        } else {
            let number = self.post(&pattern, Rc::clone(&receive) as _);
            receive.state.replace(State::Posted(pattern, number));
        }
        receive
    }

    /// `rank` is this rank's number in the `Comm`.
    #[inline]
    pub fn post_send<T: Pod>(
        self: &Rc<Self>,
        peer: Rc<Peer>,
        (topic, rank): (Topic, usize),
        mut data: Vec<T>,
    ) -> Request<Vec<T>> {
        let announced = self.start_send(&peer, Outgoing::new(topic, rank, &data));
        if announced.is_none() && peer.tx.borrow().unsent.get() == 0 {
            return Request::finished(&self.waiter, "send", data);
        }
        let matcher = Rc::clone(self);
        request(Task::spawn(&self.waiter, "send", async move {
            if let Some(announced) = announced {
                let (place, carrier) = (&announced.place, &matcher.waiter.endpoint.carrier);
                if let Route::Transport(tag, _) = announced.route {
                    let mut transfer = Transfer::send(carrier, peer.address, tag, data, true);
                    let test = || transfer.finish(carrier);
                    (data, _) = matcher.complete_send(&peer, (topic, tag), place, test).await;
                } else {
                    matcher.send_pieces(&peer, topic, place, bytes_of(&data)).await;
                }
            }
            let place = peer.sends.join();
            until(|| {
                place.park_unless_first(&matcher.waiter.engine.tasks);
                matcher.has_reached(&peer)
            })
            .await;
            Ok(data)
        }))
    }
}
