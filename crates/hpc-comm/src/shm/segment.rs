//! Zeroed, page-aligned memory that one rank makes and others attach to.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use super::address::{Location, PAGE, SegmentAddress};
#[cfg(target_os = "linux")]
use super::memfd;

/// How the ranks of a node come to see the same memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// They are processes, and map one file. This needs Linux.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    Files,
    /// They live in one process.
    Heap,
}

/// Keeps a segment's address valid. Drop it once the peers have attached: it holds a descriptor.
pub struct Offer(Location);

impl Offer {
    /// The address to send to the peers.
    pub fn address(&self) -> SegmentAddress {
        bytemuck::cast(self.0)
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        on_offer().remove(&self.0.token);
    }
}

/// Says whether every peer has attached to a segment.
pub(super) type IsTaken = fn(&Segment) -> bool;

struct Offered {
    segment: Segment,
    _file: Option<File>,
    is_taken: IsTaken,
}

/// The open offers of this process, by their tokens.
fn on_offer() -> MutexGuard<'static, BTreeMap<u64, Offered>> {
    static ON_OFFER: Mutex<BTreeMap<u64, Offered>> = Mutex::new(BTreeMap::new());
    ON_OFFER.lock().expect("nothing panics under this lock")
}

static NEXT_TOKEN: AtomicU64 = AtomicU64::new(1);

/// The memory lives until its last clone, on any rank, is dropped.
#[derive(Clone)]
pub(crate) struct Segment {
    base: *mut u8,
    len: usize,
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: a segment only hands out raw pointers, and its owner is `Send` and `Sync`.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Makes a segment of `len` bytes, and the offer by which peers attach. `own` is the range that
    /// this rank will use most: its pages are reserved now, on this rank's NUMA node.
    pub fn create(sharing: Sharing, len: usize, own: Range<usize>) -> io::Result<(Self, Offer)> {
        Self::offer(sharing, len, own, |_| false)
    }

    /// Like [`Segment::create`], for an offer that may stay open for long. A process keeps only a
    /// few descriptors for those, and beyond that this fails with [`io::ErrorKind::WouldBlock`].
    pub(super) fn create_for_later(
        sharing: Sharing,
        len: usize,
        is_taken: IsTaken,
    ) -> io::Result<(Self, Offer)> {
        #[cfg(target_os = "linux")]
        if sharing == Sharing::Files {
            let mut open = on_offer();
            open.retain(|_, offered| !(offered.is_taken)(&offered.segment));
            if open.len() >= memfd::most_open_offers() {
                let message = format!("has {} segments whose peers have yet to attach", open.len());
                return Err(io::Error::new(io::ErrorKind::WouldBlock, message));
            }
        }
        Self::offer(sharing, len, 0..len, is_taken)
    }

    fn offer(
        sharing: Sharing,
        len: usize,
        own: Range<usize>,
        is_taken: IsTaken,
    ) -> io::Result<(Self, Offer)> {
        let (segment, location, file) = match sharing {
            Sharing::Heap => {
                let token = NEXT_TOKEN.fetch_add(1, Ordering::Relaxed);
                let location = Location { token, len: len as u64, process: 0, descriptor: -1 };
                (Self::private(len)?, location, None)
            }
            Sharing::Files => {
                check_room(len, own.len())?;
                Self::create_in_file(len, own).map_err(|error| cannot_allocate(len, &error))?
            }
        };
        let offered = Offered { segment: segment.clone(), _file: file, is_taken };
        on_offer().insert(location.token, offered);
        Ok((segment, Offer(location)))
    }

    /// Maps a peer's segment, which must still be on offer. `own` is as in [`Segment::create`].
    pub fn attach(
        sharing: Sharing,
        address: SegmentAddress,
        own: Range<usize>,
    ) -> io::Result<Self> {
        let location: Location = bytemuck::cast(address);
        let attached = match sharing {
            Sharing::Heap => {
                let segment =
                    on_offer().get(&location.token).map(|offered| offered.segment.clone());
                segment.ok_or(io::ErrorKind::NotFound.into())
            }
            Sharing::Files => Self::attach_to_file(&location, own),
        };
        attached.map_err(|error| {
            let message = format!("cannot attach to a segment of {} bytes: {error}", location.len);
            io::Error::new(error.kind(), message)
        })
    }

    /// Memory that no other process can attach to.
    pub fn private(len: usize) -> io::Result<Self> {
        check_room(len, len)?;
        // Asking the allocator for the alignment would make it write the zeros, page by page.
        let mut bytes = bytemuck::try_zeroed_vec::<u8>(len.saturating_add(PAGE))
            .map_err(|()| cannot_allocate(len, &io::ErrorKind::OutOfMemory.into()))?;
        let start = bytes.as_mut_ptr();
        let base = start.wrapping_add(start.addr().wrapping_neg() % PAGE);
        Ok(Self { base, len, owner: Arc::new(bytes) })
    }

    /// A handle whose clones [`Segment::is_last`] counts, without those of the ranks in this process.
    pub(super) fn counted_apart(self) -> Self {
        Self { owner: Arc::new(self.owner), ..self }
    }

    /// Whether all other clones of this handle have been dropped.
    pub(super) fn is_last(&mut self) -> bool {
        Arc::get_mut(&mut self.owner).is_some()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The address of `len` bytes at `offset`. Panics unless they lie inside.
    #[inline]
    pub fn bytes(&self, offset: usize, len: usize) -> *mut [u8] {
        assert!(offset <= self.len && len <= self.len - offset, "outside the segment");
        std::ptr::slice_from_raw_parts_mut(self.base.wrapping_add(offset), len)
    }

    /// # Safety
    /// `T` must consist of atomics, and every rank must use these bytes as a `T` only.
    #[inline]
    pub unsafe fn atomics<T: Sync>(&self, offset: usize) -> &T {
        assert!(offset.is_multiple_of(align_of::<T>()));
        // SAFETY: in bounds, aligned, alive as long as `self`; any bits are valid atomics.
        unsafe { &*self.bytes(offset, size_of::<T>()).cast() }
    }
}

#[cfg(target_os = "linux")]
impl Segment {
    fn create_in_file(len: usize, own: Range<usize>) -> io::Result<(Self, Location, Option<File>)> {
        let (file, location) = memfd::create(len)?;
        Ok((Self::mapped(&file, &location, own)?, location, Some(file)))
    }

    fn attach_to_file(location: &Location, own: Range<usize>) -> io::Result<Self> {
        Self::mapped(&memfd::open(location)?, location, own)
    }

    fn mapped(file: &File, location: &Location, own: Range<usize>) -> io::Result<Self> {
        let map = memfd::map(file, location.len as usize, own)?;
        Ok(Self { base: map.as_mut_ptr(), len: map.len(), owner: Arc::new(map) })
    }
}

#[cfg(not(target_os = "linux"))]
impl Segment {
    fn create_in_file(
        _len: usize,
        _own: Range<usize>,
    ) -> io::Result<(Self, Location, Option<File>)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn attach_to_file(_location: &Location, _own: Range<usize>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn cannot_allocate(len: usize, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot allocate a segment of {len} bytes: {error}"))
}

/// Fails if `len` is more than the memory that is available to the node's ranks, or `own` to this one.
/// Linux itself grants a segment of any size, and kills a process when the pages run out.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn check_room(len: usize, own: usize) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    for (bytes, is_shared) in [(len, true), (own, false)] {
        if bytes > 64 << 20
            && let Some(available) = memfd::available_memory(is_shared).filter(|&room| bytes > room)
        {
            let message = format!("only {available} bytes of memory are available");
            return Err(cannot_allocate(len, &io::Error::new(io::ErrorKind::OutOfMemory, message)));
        }
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn an_address_works_only_while_on_offer_and_with_its_own_token() {
        for sharing in [Sharing::Files, Sharing::Heap] {
            let (made, offer) = Segment::create(sharing, PAGE, 0..PAGE).unwrap();
            let attached = Segment::attach(sharing, offer.address(), 0..0).unwrap();
            // SAFETY: both use the first word as an atomic only.
            let [made, attached] = [&made, &attached].map(|s| unsafe { s.atomics::<AtomicU64>(0) });
            made.store(7, Ordering::SeqCst);
            assert_eq!(attached.load(Ordering::SeqCst), 7);

            let stranger = bytemuck::cast(Location { token: 0, ..offer.0 });
            assert!(Segment::attach(sharing, stranger, 0..0).is_err());
            let address = offer.address();
            drop(offer);
            assert!(Segment::attach(sharing, address, 0..0).is_err());
        }
    }
}
