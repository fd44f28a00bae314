//! What ranks can do with a window while it is open.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};

use super::memory::{Guard, Lease};
use super::shared::{Route, Shared};
use super::view::{View, ViewMut};
use super::{requests, target_side};
use crate::base::buffer::Buffer;
use crate::base::error::Result;
use crate::base::future::until;
use crate::base::lengths::Lengths;
use crate::comm::handle::Comm;
use crate::progress::task::Task;
use crate::progress::wait::Interruptible;
use crate::record::recorder::Direction;
use crate::shm::atomics::Access;
use crate::transport::native::NativeCall;
use crate::transport::window::NativeWindow;

/// Access to all ranks' bytes. Ranks and ranges must be in bounds, or its calls panic.
///
/// No call is collective. A *direct* target is one whose [`Route`] is `Direct`. Calls "for use
/// inside a poll" never enter the wait loop, so a closure that the wait loop polls may make them.
///
/// Once a peer has failed, the calls that return a `Result` return that failure.
pub struct Epoch {
    pub(super) window: Rc<Shared>,
}

/// Stands for the answer to one [`Epoch::ask`].
#[derive(Debug)]
pub struct Question(u64);

impl Epoch {
    /// The window's communicator.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.window.comm
    }

    /// The number of bytes on each rank.
    #[inline]
    pub fn lens(&self) -> &Lengths {
        &self.window.lens
    }

    /// How this rank reaches `target`.
    #[inline]
    pub fn route(&self, target: usize) -> Route {
        self.window.route(target)
    }

    /// MPI's window over all ranks, if that is the route between shm groups.
    #[inline]
    pub fn native(&self) -> Option<&NativeWindow> {
        self.window.native()
    }

    #[inline(always)]
    pub(super) fn index_of(&self, target: usize) -> usize {
        self.window.index_of(target).expect("the target is in this rank's shm group")
    }

    /// Where this process finds the bytes of `target`, if that is a direct one.
    pub fn address_of(&self, target: usize) -> Option<*mut u8> {
        Some(self.window.memory.address_of(self.window.index_of(target)?))
    }

    /// The length of a direct target's stripes. Accesses contend only if they share a stripe.
    pub fn stripe_len(&self, target: usize) -> usize {
        self.window.memory.stripe_len(self.index_of(target))
    }

    /// For use inside a poll: runs `read` on bytes of a direct target, unless they are locked.
    #[inline]
    pub fn try_read<R>(
        &self,
        target: usize,
        range: Range<usize>,
        read: impl FnOnce(View<'_>) -> R,
    ) -> Option<R> {
        Some(read(self.try_lock(target, range, Access::Shared)?.bytes()))
    }

    /// For use inside a poll: runs `write` on bytes of a direct target, unless they are locked.
    #[inline]
    pub fn try_write<R>(
        &self,
        target: usize,
        range: Range<usize>,
        write: impl FnOnce(ViewMut<'_>) -> R,
    ) -> Option<R> {
        Some(write(self.try_lock(target, range, Access::Exclusive)?.bytes_mut()))
    }

    /// For use inside a poll: runs `write` on bytes of a direct target, after the ranks that have
    /// waited longer for them. Returns `None` only if they stay locked for 100 ms or more.
    pub fn write_in_turn<R>(
        &self,
        target: usize,
        range: Range<usize>,
        write: impl FnOnce(ViewMut<'_>) -> R,
    ) -> Option<R> {
        self.window.memory.write_in_turn(self.index_of(target), range, write)
    }

    /// For use inside a poll: locks some of this rank's own bytes for as long as the lease lives.
    /// Returns `None` if they are locked already.
    pub fn try_lease(&self, range: Range<usize>) -> Option<Lease> {
        self.window.memory.try_lease(range)
    }

    #[inline(always)]
    pub(super) fn try_lock(
        &self,
        target: usize,
        range: Range<usize>,
        access: Access,
    ) -> Option<Guard<'_>> {
        self.window.memory.try_lock(self.index_of(target), range, access)
    }

    #[inline(always)]
    fn lock(&self, target: usize, range: Range<usize>, access: Access) -> Result<Guard<'_>> {
        self.comm().engine().tick()?;
        self.window
            .memory
            .lock(self.index_of(target), range, access, |poll| self.wait_for_lock(poll))
    }

    #[cold]
    fn wait_for_lock(&self, poll: &mut dyn FnMut() -> Option<()>) -> Result<()> {
        self.comm().waiter().wait("a window's lock", Interruptible::Yes, poll)
    }

    /// Runs `read` on bytes of a direct target. It holds their lock and must not communicate.
    #[inline(always)]
    pub fn read<R>(
        &self,
        target: usize,
        range: Range<usize>,
        read: impl FnOnce(View<'_>) -> R,
    ) -> Result<R> {
        Ok(read(self.lock(target, range, Access::Shared)?.bytes()))
    }

    /// Runs `write` on bytes of a direct target. It holds their lock and must not communicate.
    #[inline(always)]
    pub fn write<R>(
        &self,
        target: usize,
        range: Range<usize>,
        write: impl FnOnce(ViewMut<'_>) -> R,
    ) -> Result<R> {
        Ok(write(self.lock(target, range, Access::Exclusive)?.bytes_mut()))
    }

    /// Records an operation on a direct target as traffic and as progress.
    #[inline(always)]
    pub fn count_direct(&self, target: usize, sent: Option<usize>, received: Option<usize>) {
        let channel = &self.window.channel;
        self.comm().state().count_nearby(sent, received);
        sent.inspect(|&bytes| channel.count_for_profile(target, Direction::Sent, bytes));
        received.inspect(|&bytes| channel.count_for_profile(target, Direction::Fetched, bytes));
    }

    /// Records a direct or native operation as traffic and as progress.
    #[inline]
    pub fn count(&self, target: usize, sent: usize, received: usize) {
        if sent > 0 {
            self.window.channel.count_sent(target, sent);
        }
        if received > 0 {
            self.window.channel.count_received(target, received);
            self.window.channel.count_for_profile(target, Direction::Fetched, received);
        }
    }

    /// Records a native operation as traffic alone: a poll that finds nothing new is no progress.
    pub fn count_quietly(&self, target: usize, sent: usize, received: usize) {
        let activity = &self.comm().state().activity;
        let before = activity.get();
        self.count(target, sent, received);
        activity.set(before);
    }

    fn assert_inside(&self, target: usize, range: &Range<usize>) {
        assert!(
            range.start <= range.end && range.end <= self.lens().of(target),
            "outside the window"
        );
    }

    fn check(&self, target: usize, range: &Range<usize>) -> Result<()> {
        self.assert_inside(target, range);
        self.comm().engine().tick()
    }

    /// Has the window's handler run `request` on `range` of `target`. A target serves one rank's
    /// requests in order. This waits only if the target has fallen far behind.
    ///
    /// A small request that [continues a burst](Epoch::continues_burst) waits in a batch.
    pub fn post(&self, target: usize, range: Range<usize>, request: Buffer) -> Result<()> {
        self.post_as(requests::CUSTOM, target, range, request)
    }

    /// For use inside a poll: like [`Epoch::post`], but it neither waits nor is held back.
    pub fn post_now(&self, target: usize, range: Range<usize>, request: Buffer) {
        self.assert_inside(target, &range);
        self.window.requests().post(target, requests::CUSTOM, range, request);
        self.send_batches();
    }

    /// Sends the requests that wait in batches. A flush does so too, and so does any call once the burst
    /// is over.
    pub fn send_batches(&self) {
        self.window.requests().send_batches();
    }

    /// Whether targets can make calls to MPI on themselves. A progress thread makes none.
    pub fn can_call_at_target(&self) -> bool {
        !self.comm().endpoint().has_thread()
    }

    /// Has the target make `call` on itself, as a [post](Epoch::post). The call must have no result.
    pub fn post_at_target(&self, call: &NativeCall<'_>, operand: Buffer) -> Result<()> {
        self.post_as(requests::AT_TARGET, call.target, 0..0, target_side::encode(call, operand))
    }

    /// Asks `target` for an empty answer as soon as the bytes at `offset` equal `value`.
    pub fn watch(&self, target: usize, offset: usize, value: &[u8]) -> Result<Question> {
        let range = offset..offset + value.len();
        self.check(target, &range)?;
        Ok(Question(self.window.requests().watch(target, range, value)))
    }

    pub(super) fn post_as(
        &self,
        kind: u32,
        target: usize,
        range: Range<usize>,
        request: Buffer,
    ) -> Result<()> {
        self.check(target, &range)?;
        let is_behind = self.window.requests().post(target, kind, range, request);
        if self.window.requests().has_batches() && !self.window.has_batch_task.replace(true) {
            self.send_batches_after_a_pause();
        }
        if is_behind { self.complete(Some(target)) } else { Ok(()) }
    }

    fn send_batches_after_a_pause(&self) {
        let (window, mut is_first_poll) = (Rc::clone(&self.window), true);
        Task::spawn(self.comm().waiter(), "a one-sided call", async move {
            let mut is_sent = || {
                !std::mem::take(&mut is_first_poll)
                    && window.requests().send_batches_after_a_pause()
            };
            until(|| is_sent().then_some(())).await;
            window.has_batch_task.set(false);
        });
    }

    /// Has the window's handler run `request` on `range` of `target`, in order with this rank's
    /// posts. [`Epoch::answer`] returns the handler's answer.
    pub fn ask(&self, target: usize, range: Range<usize>, request: Buffer) -> Result<Question> {
        self.ask_as(requests::CUSTOM, target, range, request)
    }

    /// Asks the target to make `call` on itself. The answer is the call's result.
    pub fn call_at_target(&self, call: &NativeCall<'_>, operand: Buffer) -> Result<Question> {
        self.ask_as(requests::AT_TARGET, call.target, 0..0, target_side::encode(call, operand))
    }

    /// Waits while `target` is far behind with its answers. Call it before a batch of questions.
    pub fn keep_pace(&self, target: usize) -> Result<()> {
        let is_near = || self.window.requests().is_near(target);
        let poll = || is_near().then_some(());
        self.comm().waiter().wait("a one-sided call", Interruptible::Yes, poll)
    }

    pub(super) fn ask_as(
        &self,
        kind: u32,
        target: usize,
        range: Range<usize>,
        request: Buffer,
    ) -> Result<Question> {
        self.check(target, &range)?;
        Ok(Question(self.window.requests().ask(target, kind, range, request)))
    }

    /// For use inside a poll: takes the answer, if it has come.
    pub fn try_answer(&self, question: &Question) -> Option<Buffer> {
        self.window.requests().take_answer(question.0)
    }

    /// Waits for the answer.
    pub fn answer(&self, question: Question) -> Result<Buffer> {
        self.comm()
            .waiter()
            .wait("a one-sided call", Interruptible::Yes, || self.try_answer(&question))
    }

    /// Waits until this rank's operations on `target`, or on all ranks, have taken effect.
    #[inline]
    pub fn flush(&self, target: Option<usize>) -> Result<()> {
        // A small put is a plain store, which a later load could overtake.
        if self.window.has_plain_stores.take() {
            fence(Ordering::SeqCst);
        }
        if self.window.deferred.get() == 0 && self.window.shm_groups.count() == 1 {
            return Ok(());
        }
        self.complete(target).map(|()| self.window.requests().end_burst())
    }

    /// A flush that keeps two operations in order, and that the program has not asked for.
    pub fn complete(&self, target: Option<usize>) -> Result<()> {
        self.comm().waiter().wait("a flush", Interruptible::Yes, || self.poll_flush(target))?;
        self.native().inspect(|native| native.flush(target));
        self.prolong_burst();
        Ok(())
    }

    /// Waits until the requests so far need no more of this rank's polls to arrive.
    pub fn finish_sends(&self) -> Result<()> {
        let is_sent = || self.window.channel.is_flushed().then_some(());
        if is_sent().is_some() {
            return Ok(());
        }
        self.comm().waiter().wait("a one-sided call", Interruptible::Yes, is_sent)
    }

    pub(super) fn poll_flush(&self, target: Option<usize>) -> Option<()> {
        let is_served = self.window.requests().is_flushed(target);
        (is_served && self.window.deferred.get() == 0).then_some(())
    }

    /// Once all of this rank's operations so far have taken effect, polls `action` until it returns
    /// `true`. This never waits: any wait of the rank carries it on, and a flush waits for it.
    pub fn after_flush(&self, mut action: impl FnMut(&Epoch) -> bool + 'static) {
        if self.comm().state().host.is_finalized() || self.comm().endpoint().is_ending() {
            return;
        }
        let window = Rc::clone(&self.window);
        let last = window.requests().start_flush(None);
        window.deferred.set(window.deferred.get() + 1);
        Task::spawn(self.comm().waiter(), "a flush", async move {
            let is_served = || window.requests().is_answered(None, last);
            until(|| is_served().then_some(())).await;
            until(|| window.native().is_none_or(|native| native.try_flush(None)).then_some(()))
                .await;
            // The peers still serve this window: the end of an epoch waits for this task, and a
            // dropped window is not retired before it.
            let epoch = Epoch { window };
            until(|| action(&epoch).then_some(())).await;
            epoch.window.deferred.update(|deferred| deferred - 1);
        });
    }

    /// Copies `data` to `offset` of `target`, by any route. It is in place after a flush.
    pub fn put(&self, target: usize, offset: usize, data: &[u8]) -> Result<()> {
        let range = offset..offset + data.len();
        match (self.route(target), self.native()) {
            (Route::Direct, _) => {
                self.write(target, range, |bytes| bytes.whole().copy_from_slice(data))?
            }
            (_, Some(native)) => {
                self.check(target, &range).map(|()| native.put(target, offset, data))?
            }
            (_, None) => return self.post_as(requests::PUT, target, range, Buffer::copy_of(data)),
        }
        self.count(target, data.len(), 0);
        Ok(())
    }

    /// Fills `into` from `offset` of `target`, by any route.
    pub fn get(&self, target: usize, offset: usize, into: &mut [u8]) -> Result<()> {
        let range = offset..offset + into.len();
        match (self.route(target), self.native()) {
            (Route::Direct, _) => {
                self.read(target, range, |bytes| into.copy_from_slice(bytes.whole()))?
            }
            (_, Some(native)) => {
                self.check(target, &range).map(|()| native.get(target, offset, into))?
            }
            (_, None) => {
                let question = self.ask_as(requests::GET, target, range, Buffer::new())?;
                return self.answer(question).map(|answer| into.copy_from_slice(&answer));
            }
        }
        self.count(target, 0, into.len());
        Ok(())
    }
}
