//! The protocol by which the members of a shm group publish bytes to each other, in lockstep.
//!
//! Each member has two buffers, and uses them in turn. In each *step* a member
//! fills a buffer, raises its flag, and waits for the flags of all others. It raises the flag only
//! after its reads of the step before, so once all flags are up, that step's buffers are free.
//!
//! A large group uses a [tree](super::tree) instead. A member then waits for its children before it
//! raises its flag, and afterwards for the root's, which stands for all.
//!
//! A cache line is several times cheaper to write for the core that read it last. So the members of
//! a pair keep trading their buffers, and a member avoids reading back what it has published.
//!
//! The flags, and *narrow* buffers for headers, lie in the member's slot. For bulk data the members
//! switch to *wide* buffers elsewhere, all between the same two steps.
#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use super::atomic::{AtomicU64, Ordering::Relaxed};
use super::atomics::SeqFlag;
use super::segment::Segment;

#[repr(C)]
struct Header {
    flag: SeqFlag,
    len: AtomicU64,
    /// The [`Summary`] of the member's subtree, or of itself if the group has no tree.
    fingerprint: AtomicU64,
    longest: AtomicU64,
}

/// What some members have published in one step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Summary {
    /// Zero unless they have all given the same.
    pub fingerprint: u64,
    pub longest: usize,
}

impl Summary {
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        let fingerprint = if self.fingerprint == other.fingerprint { self.fingerprint } else { 0 };
        Self { fingerprint, longest: self.longest.max(other.longest) }
    }
}

impl Header {
    #[inline]
    fn summary(&self) -> Summary {
        let longest = self.longest.load(Relaxed) as usize;
        Summary { fingerprint: self.fingerprint.load(Relaxed), longest }
    }
}

/// Up to this many members, reading all flags at once is faster than the hops of a tree.
pub(crate) const MOST_WITHOUT_TREE: usize = 8;

/// The value of a flag once its member has published in `step`. One less says that the member has
/// entered the step, and waits for its children.
#[inline]
fn published_in(step: u64) -> u64 {
    2 * step
}

/// A few values share the flag's cache line, and so arrive with it.
const DATA_OFFSET: usize = 32;
pub(crate) const NARROW: usize = 16 << 10;
/// Pieces of this size stay in the L2 cache.
const WIDE: usize = 256 << 10;
const STRIDE: usize = (DATA_OFFSET + NARROW).next_multiple_of(128);
/// A slot starts with a count of departures, and its two narrow buffers follow here.
const FIRST_HEADER: usize = 128;
pub(super) const SLOT_LEN: usize = FIRST_HEADER + 2 * STRIDE;
/// The bytes of one member's wide buffers.
pub(crate) const STAGING_LEN: usize = 2 * WIDE;

/// The offsets of one member's memory.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Seat {
    pub(super) slot: usize,
    pub(super) staging: usize,
    /// The slot's count of departures when the seat was taken.
    pub(super) departures: u64,
}

impl Seat {
    /// Stands in for the seat of a member that has no free slot.
    pub(super) fn without_slot(staging: usize) -> Self {
        Self { slot: usize::MAX, staging, departures: 0 }
    }

    pub fn has_slot(self) -> bool {
        self.slot != usize::MAX
    }

    /// This seat's slot, with the staging area of the same rank's seat in an older arena.
    pub fn with_staging_of(self, older: Self) -> Self {
        Self { staging: older.staging, ..self }
    }
}

/// How many members have ever left the allgathers whose first seat was in `slot`.
pub(super) fn departures(segment: &Segment, slot: usize) -> &SeqFlag {
    // SAFETY: a slot starts with this count on every rank.
    unsafe { segment.atomics(slot) }
}

#[inline]
fn header(segment: &Segment, slot: usize, turn: usize) -> &Header {
    // SAFETY: a narrow buffer starts with a header on every rank, and its data comes after that.
    unsafe { segment.atomics(slot + FIRST_HEADER + turn * STRIDE) }
}

/// Readies a slot, which all have left, for another allgather.
pub(super) fn reset(segment: &Segment, slot: usize) {
    (0..2).for_each(|turn| header(segment, slot, turn).flag.raise(0));
}

/// A flag that a member waits for, which another party can look at in its place.
pub(crate) struct AwaitedFlag {
    segment: Segment,
    slot: usize,
    turn: usize,
    value: u64,
}

impl AwaitedFlag {
    pub fn is_up(&self) -> bool {
        header(&self.segment, self.slot, self.turn).flag.has_reached(self.value)
    }
}

/// Which buffers hold the data of a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Width {
    Narrow,
    /// The members' staging areas. A member may use them only while all are in one blocking call, and
    /// must end that with a narrow step, so that all have finished their reads.
    Staged,
    /// The buffers of [`Member::own_wide`].
    OwnWide,
}

/// One member's side of the protocol. Nothing here waits.
pub(crate) struct Member {
    segment: Segment,
    seats: Box<[Seat]>,
    /// The segment of the seats' staging areas, if they have any.
    pub staging: Option<Segment>,
    pub has_tree: bool,
    /// Wide buffers for this allgather alone: [`STAGING_LEN`] bytes for each member.
    pub own_wide: Option<Segment>,
    /// Of the next step.
    pub width: Width,
    last_width: Width,
    index: usize,
    step: u64,
    /// How many steps were wide. Their buffers take turns among themselves.
    wide_steps: u64,
    /// The members before this one are known to have published in the current step. It stays below
    /// their number for good if the step is abandoned.
    arrived: usize,
    /// What this member published last.
    own_header: (usize, Summary),
}

impl Member {
    pub(super) fn new(
        segment: Segment,
        seats: Box<[Seat]>,
        index: usize,
        staging: Option<Segment>,
    ) -> Self {
        Self {
            segment,
            arrived: seats.len(),
            has_tree: seats.len() > MOST_WITHOUT_TREE,
            seats,
            staging,
            own_wide: None,
            width: Width::Narrow,
            last_width: Width::Narrow,
            index,
            step: 0,
            wide_steps: 0,
            own_header: (0, Summary { fingerprint: 0, longest: 0 }),
        }
    }

    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The most bytes that the next step can carry.
    #[inline]
    pub fn capacity(&self) -> usize {
        if self.width == Width::Narrow { NARROW } else { WIDE }
    }

    /// The seat whose buffers the member at `index` uses in `step`, and which of the two.
    #[inline]
    fn place(&self, index: usize, step: u64) -> (usize, usize) {
        (index ^ usize::from(self.seats.len() == 2 && step / 2 % 2 == 1), (step % 2) as usize)
    }

    #[inline]
    fn header(&self, index: usize, ahead: u64) -> &Header {
        let (seat, turn) = self.place(index, self.step + ahead);
        header(&self.segment, self.seats[seat].slot, turn)
    }

    /// The first `len` bytes of a buffer, or all of it if that is less. `ahead` is 0 for the last
    /// step and 1 for the next.
    #[inline]
    fn buffer(&self, index: usize, ahead: u64, width: Width, len: usize) -> *mut [u8] {
        let steps = if width == Width::Narrow { self.step } else { self.wide_steps };
        let (seat, turn) = self.place(index, steps + ahead);
        let Seat { slot, staging, .. } = self.seats[seat];
        if width == Width::Narrow {
            let start = slot + FIRST_HEADER + turn * STRIDE + DATA_OFFSET;
            return self.segment.bytes(start, len.min(NARROW));
        }
        let (segment, start) = match (width, &self.staging) {
            (Width::Staged, Some(segment)) => (segment, staging),
            _ => (self.own_wide.as_ref().expect("it has wide buffers"), seat * STAGING_LEN),
        };
        segment.bytes(start + turn * WIDE, len.min(WIDE))
    }

    #[inline]
    fn assert_between_steps(&self) {
        assert!(self.arrived == self.seats.len(), "an exchange was abandoned");
    }

    /// The length that the member at `index` published in the last step.
    #[inline]
    pub fn len_of(&self, index: usize) -> usize {
        if index == self.index {
            return self.own_header.0;
        }
        self.header(index, 0).len.load(Relaxed) as usize
    }

    /// What all members published in the last step.
    #[inline]
    pub fn summary(&self) -> Summary {
        let awaited = self.awaited().filter(|&index| index != self.index);
        awaited.map(|index| self.header(index, 0).summary()).fold(self.own_header.1, Summary::merge)
    }

    /// The members whose flags end a step.
    #[inline]
    fn awaited(&self) -> std::ops::Range<usize> {
        0..if self.has_tree { 1 } else { self.seats.len() }
    }

    /// The bytes that the member at `index` published in the last step.
    #[inline]
    pub fn part(&self, index: usize) -> &[u8] {
        self.assert_between_steps();
        // SAFETY: its writer has raised the flag, and nobody writes here again until our next step
        // has begun, which needs `&mut self`.
        unsafe { &*self.buffer(index, 0, self.last_width, self.len_of(index)) }
    }

    /// The space for what this member publishes next, and `self` to read the last step's parts.
    #[inline]
    pub fn split(&mut self) -> (&Self, &mut [u8]) {
        self.assert_between_steps();
        // SAFETY: all members have finished reading this buffer (see the module's comment), and
        // read it again only after we raise its flag. `part` reaches the other buffers only.
        (self, unsafe { &mut *self.buffer(self.index, 1, self.width, usize::MAX) })
    }

    /// In a tree, between steps: says that this member has come, though it cannot publish yet.
    pub fn enter(&self) {
        self.assert_between_steps();
        self.header(self.index, 1).flag.raise(published_in(self.step + 1) - 1);
    }

    /// A poll, after [`Member::enter`]: what a child has published for the coming step.
    pub fn of_child(&self, child: usize) -> Option<(Summary, &[u8])> {
        self.assert_between_steps();
        assert!(self.has_tree && super::tree::parent(child) == Some(self.index));
        let header = self.header(child, 1);
        header.flag.has_reached(published_in(self.step + 1)).then(|| {
            let len = header.len.load(Relaxed) as usize;
            // SAFETY: the child has raised its flag, and cannot end the step before we publish,
            // which needs `&mut self`.
            (header.summary(), unsafe { &*self.buffer(child, 1, self.width, len) })
        })
    }

    /// Starts a step. Of a `len` above the capacity, the others see only the first bytes.
    ///
    /// In a tree, all children must have published, and `summary` must include theirs.
    #[inline]
    pub fn publish(&mut self, len: usize, summary: Summary) {
        self.assert_between_steps();
        (self.step, self.arrived, self.own_header) = (self.step + 1, 0, (len, summary));
        self.last_width = self.width;
        self.wide_steps += u64::from(self.width != Width::Narrow);
        let header = self.header(self.index, 0);
        header.len.store(len as u64, Relaxed);
        header.fingerprint.store(summary.fingerprint, Relaxed);
        header.longest.store(summary.longest as u64, Relaxed);
        header.flag.raise(published_in(self.step));
    }

    /// For reports: the members that have yet to come to the step that this one is in.
    pub fn late(&self) -> impl Iterator<Item = usize> {
        let ahead = u64::from(self.arrived == self.seats.len());
        let entered = published_in(self.step + ahead) - 1;
        let is_late = move |&index: &usize| !self.header(index, ahead).flag.has_reached(entered);
        (0..self.seats.len()).filter(is_late)
    }

    /// The flag by which the member at `index` publishes in the step that this one is in.
    pub fn flag_of(&self, index: usize) -> AwaitedFlag {
        let step = self.step + u64::from(self.arrived == self.seats.len());
        let ((seat, turn), segment) = (self.place(index, step), self.segment.clone());
        AwaitedFlag { segment, slot: self.seats[seat].slot, turn, value: published_in(step) }
    }

    /// A poll: ends the step if all members have published.
    #[inline]
    pub fn try_finish(&mut self) -> bool {
        let is_up = |index| self.header(index, 0).flag.has_reached(published_in(self.step));
        let mut awaited = self.arrived..self.awaited().end;
        let first_late = awaited.find(|&index| index != self.index && !is_up(index));
        self.arrived = first_late.unwrap_or(self.seats.len());
        first_late.is_none()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        departures(&self.segment, self.seats[0].slot).raise_by_one();
    }
}
