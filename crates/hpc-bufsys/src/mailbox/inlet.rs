//! The receiving end of a link.

use std::collections::VecDeque;
use std::io::ErrorKind;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::{PrepostedRecv, ShmBufferReader};
use hpc_comm::internal::progress;

use super::credit::Run;
use super::table::Link;
use super::{Context, Label, Reach, ShmBuffers, kinds};
use crate::packing::Message;

/// Where this round's message stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// None is known to come, or it has been read.
    Idle,
    Awaited,
    Arrived,
    /// The user may be reading it.
    Lent,
}

pub(crate) struct Inlet {
    pub(super) source: usize,
    pub(super) stage: Stage,
    /// Whether the next message will probably come through the channel.
    pub(super) expects_mail: bool,
    shm_buffers: Option<ShmBuffers<ShmBufferReader>>,
    preposted: Option<PrepostedRecv>,
    /// This round's message, unless it is in a shm buffer.
    mail: Option<(Label, Buffer)>,
    /// Messages that have come before their round.
    early: VecDeque<(Label, Buffer)>,
    declared_size: Option<usize>,
    /// `None` unless the link is one-way.
    run: Option<Run>,
    is_used: bool,
}

impl Link for Inlet {
    fn peer(&self) -> usize {
        self.source
    }
}

impl Inlet {
    pub fn new(comm: &Comm, source: usize) -> Self {
        Self {
            source,
            stage: Stage::Idle,
            expects_mail: Reach::of(comm, source) != Reach::Itself,
            shm_buffers: None,
            preposted: None,
            mail: None,
            early: VecDeque::new(),
            declared_size: None,
            run: None,
            is_used: false,
        }
    }

    pub fn declared(
        self,
        size: Option<usize>,
        preposted: Option<PrepostedRecv>,
        is_one_way: bool,
    ) -> Self {
        Self { declared_size: size, preposted, run: is_one_way.then(Run::default), ..self }
    }

    /// Whether a message can come by a route other than the channel.
    #[inline]
    pub(super) fn needs_watching(&self) -> bool {
        self.shm_buffers.is_some() || self.preposted.is_some()
    }

    /// Keeps a message that has come through the channel or the preposted receive, until its round
    /// accepts it.
    pub(super) fn keep(&mut self, mut message: Buffer) {
        self.early.push_back((message.pop(), message));
    }

    /// Accepts the message of `round` if it has been kept.
    #[inline]
    pub(super) fn accept_kept(&mut self, context: &mut Context, round: u64) -> bool {
        let position = self.early.iter().position(|(label, _)| label.round() == round);
        let kept = position.and_then(|position| self.early.remove(position));
        kept.map(|(label, message)| self.accept_mail(context, label, message)).is_some()
    }

    fn accept_mail(&mut self, context: &mut Context, label: Label, mut message: Buffer) {
        self.expects_mail = self.source != context.comm.rank();
        if label.has_offer() {
            // If this fails, the sender sees no reader and keeps to messages.
            let readers = context.channel.attach_shm_buffers(message.pop());
            // A sender that has dropped its system has taken back the offer, which is no fault.
            let is_withdrawn = readers.as_ref().is_err_and(|e| e.kind() == ErrorKind::NotFound);
            let readers = (!is_withdrawn).then(|| context.channel.or_messages(readers));
            self.shm_buffers = readers.flatten().map(ShmBuffers::new);
        }
        if self.run.as_mut().is_some_and(|run| run.ends_with(message.len())) {
            context.channel.send(self.source, kinds::CREDIT, Buffer::new());
        }
        self.mail = Some((label, message));
        self.accept(context);
    }

    /// Accepts the message of `round` if it is in a shm buffer or the preposted receive.
    #[inline]
    pub(super) fn watch(&mut self, context: &mut Context, round: u64) -> bool {
        if let Some(shm_buffers) = &self.shm_buffers {
            let waiting =
                shm_buffers.current().peek().filter(|&(of, _)| Label(of).round() == round);
            let Some((_, bytes)) = waiting else { return false };
            shm_buffers.current().warm_up();
            context.channel.count_received(self.source, bytes.len());
            self.expects_mail = false;
            self.accept(context);
            return true;
        }
        let Some(message) = self.preposted.as_ref().and_then(PrepostedRecv::take) else {
            return false;
        };
        self.keep(message);
        self.accept_kept(context, round)
    }

    #[inline]
    fn accept(&mut self, context: &mut Context) {
        (self.stage, self.is_used) = (Stage::Arrived, true);
        let len = self.message().len();
        context.counts.messages_received += 1;
        context.counts.bytes_received += len as u64;
        context.check_size(self.source, context.comm.rank(), self.declared_size, len);
    }

    /// The message that has been accepted.
    #[inline]
    pub(super) fn message(&self) -> Message<'_> {
        let (label, bytes) = match &self.mail {
            Some((label, bytes)) => (*label, &**bytes),
            None => {
                let waiting =
                    self.shm_buffers.as_ref().and_then(|shm_buffers| shm_buffers.current().peek());
                let (label, bytes) = waiting.expect("an accepted message stays until its release");
                (Label(label), bytes)
            }
        };
        Message::new(self.source, bytes, label.has_tags())
    }

    /// Lets go of the message that has been accepted.
    #[inline]
    pub(super) fn release(&mut self, comm: &Comm) {
        self.stage = Stage::Idle;
        if let (None, Some(shm_buffers)) = (self.mail.take(), &mut self.shm_buffers) {
            shm_buffers.current_mut().release();
            shm_buffers.advance();
            progress::note_progress(comm);
        }
    }

    /// Between rounds: frees shm buffers that the sender has given up. Returns whether the link is
    /// in use.
    pub(super) fn review(&mut self) -> bool {
        self.expects_mail |=
            self.shm_buffers.take_if(|shm_buffers| shm_buffers.current().is_abandoned()).is_some();
        std::mem::take(&mut self.is_used) || self.shm_buffers.is_some() || !self.early.is_empty()
    }
}
