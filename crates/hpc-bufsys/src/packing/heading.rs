//! What this crate's own messages say of each array in them, so that none is read as another.

use std::any::type_name;

use super::{Message, SendBuffer};
use crate::error::{Error, Result};

/// What follows a heading.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Topic {
    Forward,
    Reverse,
    ForwardLists,
    ReverseLists,
    Migration,
    Planning,
    /// Nothing. The heading holds a cause in place of a type.
    Failure,
}

const TOPICS: [&str; 6] = [
    "a forward field",
    "a reverse field",
    "forward lists",
    "reverse lists",
    "migrating items",
    "a new plan's count",
];

impl SendBuffer<'_> {
    #[inline]
    pub(crate) fn put_heading<T>(&mut self, topic: Topic) -> &mut Self {
        self.put(&[topic as u32, size_of::<T>() as u32]).put_slice(type_name::<T>().as_bytes())
    }

    pub(crate) fn put_failure(&mut self, cause: &str) {
        self.put(&[Topic::Failure as u32, 0]).put_slice(cause.as_bytes());
    }
}

impl Message<'_> {
    /// Reads a heading, and fails unless it is that of `T`s on `topic`.
    #[inline]
    pub(crate) fn expect_heading<T>(&mut self, topic: Topic) -> Result<()> {
        let wanted = ([topic as u32, size_of::<T>() as u32], type_name::<T>().as_bytes());
        match self.get().ok().zip(self.get_slice().ok()) {
            Some(found) if found == wanted => Ok(()),
            found => Err(mismatch(self.source(), found, wanted)),
        }
    }
}

type Heading<'a> = ([u32; 2], &'a [u8]);

#[cold]
fn mismatch(sender: usize, found: Option<Heading<'_>>, wanted: Heading<'_>) -> Error {
    let describe = |([topic, size], name): Heading<'_>| {
        let name = String::from_utf8_lossy(name);
        Some(format!("{} of {name} ({size} bytes each)", TOPICS.get(topic as usize)?))
    };
    match found {
        Some(([topic, _], cause)) if topic == Topic::Failure as u32 => {
            Error::PeerFailed { sender, cause: String::from_utf8_lossy(cause).into_owned() }
        }
        _ => Error::WrongType {
            sender,
            packed: found.and_then(describe).unwrap_or("no such array".to_owned()),
            unpacked: describe(wanted).unwrap_or_default(),
        },
    }
}
