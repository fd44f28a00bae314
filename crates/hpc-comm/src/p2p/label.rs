//! What a message says of itself, and what a receive asks for.

use std::any::type_name;

use bytemuck::{Pod, Zeroable};

use crate::transport::tags::Tag;

/// A `Comm` and a tag. Messages of different topics never meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Topic {
    pub comm: u64,
    /// `None` for the messages of the `Comm` itself.
    pub tag: Option<u32>,
}

/// A type of element, as far as two programs can compare it.
#[derive(Clone, Copy)]
pub(crate) struct ElementType {
    pub name: &'static [u8],
    pub size: usize,
}

impl ElementType {
    #[inline]
    pub fn of<T>() -> Self {
        let name = type_name::<T>().as_bytes();
        Self { name: &name[..name.len().min(u16::MAX.into())], size: size_of::<T>() }
    }
}

/// Goes with a message's bytes: its data or its [`Announcement`], and then the name of its type.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Label {
    comm: u64,
    tag: u32,
    /// The sender's rank in that `Comm`.
    source: u32,
    element_size: u32,
    name_len: u16,
    has_tag: u8,
    pub is_announced: u8,
}

impl Label {
    #[inline]
    pub fn new(Topic { comm, tag }: Topic, source: usize, element: ElementType) -> Self {
        Self {
            comm,
            tag: tag.unwrap_or(0),
            source: source as u32,
            element_size: element.size as u32,
            name_len: element.name.len() as u16,
            has_tag: tag.is_some().into(),
            is_announced: 0,
        }
    }

    #[inline]
    pub fn topic(self) -> Topic {
        Topic { comm: self.comm, tag: (self.has_tag != 0).then_some(self.tag) }
    }

    #[inline]
    pub fn source(self) -> usize {
        self.source as usize
    }

    /// Takes the `bytes` of this label's message apart.
    #[inline]
    pub fn open(self, bytes: &[u8]) -> Contents<'_> {
        let (data, type_name) = bytes.split_at(bytes.len() - usize::from(self.name_len));
        let element_size = self.element_size as usize;
        if self.is_announced == 0 {
            let len = data.len() / element_size;
            return Contents { type_name, element_size, len, data, route: None };
        }
        let Announcement { len, number, tag } = bytemuck::pod_read_unaligned(data);
        let route = match (number, tag) {
            (0, 0) => None,
            (number, 0) => Some(Route::Pieces(number)),
            (number, tag) => Some(Route::Transport(tag as Tag, number)),
        };
        Contents { type_name, element_size, len: len as usize, data: &[], route }
    }
}

/// How the data of a long message travels.
#[derive(Clone, Copy)]
pub(crate) enum Route {
    /// Through the pipe, once the receiver asks for this number.
    Pieces(u64),
    /// In a synchronous send under this tag. The number tells it from the sender's other sends.
    Transport(Tag, u64),
}

/// Stands in for the data of a long message. Elements without a size have no data, and no route.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Announcement {
    len: u64,
    number: u64,
    tag: u64,
}

impl Announcement {
    pub fn new(len: usize, route: Option<Route>) -> Self {
        let (number, tag) = match route {
            None => (0, 0),
            Some(Route::Pieces(number)) => (number, 0),
            Some(Route::Transport(tag, number)) => (number, tag.into()),
        };
        Self { len: len as u64, number, tag }
    }
}

pub(crate) struct Contents<'a> {
    pub type_name: &'a [u8],
    pub element_size: usize,
    /// The number of elements.
    pub len: usize,
    /// Empty if the data takes a `route` of its own.
    pub data: &'a [u8],
    pub route: Option<Route>,
}

/// Who has sent a message, and how long it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The sender's rank.
    pub source: usize,
    /// The number of elements.
    pub len: usize,
    /// The number of bytes.
    pub bytes: usize,
}

impl Contents<'_> {
    #[inline]
    pub fn envelope(&self, label: Label) -> Envelope {
        Envelope { source: label.source(), len: self.len, bytes: self.len * self.element_size }
    }
}
