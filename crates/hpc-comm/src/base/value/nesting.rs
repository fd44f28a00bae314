//! The bound on how deep a value may be, which keeps serde's recursion inside the stack.

use super::common::{Error, Result};

const MOST_LEVELS: u32 = 4096;
/// Half of what Rust gives a thread. A level's frames are the user's, and may have any size.
const MOST_STACK: usize = 1 << 20;
/// A value that is no deeper than this is not recursive, and may need the stack for large arrays.
const SHALLOW: u32 = 16;

/// What a level counts if it is read without its type. Serde keeps those of `flatten` and of
/// untagged and internally tagged enums, and later recurses through them where we cannot watch.
pub(super) const UNTYPED_LEVEL: u32 = 16;

pub(super) struct Nesting {
    levels: u32,
    stack_at_start: usize,
}

impl Nesting {
    #[inline]
    pub fn new() -> Self {
        Self { levels: 0, stack_at_start: stack_position() }
    }

    #[inline]
    pub fn enter(&mut self, levels: u32) -> Result<()> {
        self.levels += levels;
        if self.levels > SHALLOW { self.check() } else { Ok(()) }
    }

    #[inline]
    pub fn leave(&mut self, levels: u32) {
        self.levels -= levels;
    }

    fn check(&self) -> Result<()> {
        if self.levels > MOST_LEVELS {
            let untyped = MOST_LEVELS / UNTYPED_LEVEL;
            return Err(Error::new(format_args!(
                "it is nested too deeply: the limit is {MOST_LEVELS} levels, or {untyped} that are \
                 flattened, untagged or otherwise read without their type"
            )));
        }
        if self.stack_at_start.abs_diff(stack_position()) > MOST_STACK {
            return Err(Error::new("it is nested too deeply for 1 MiB of stack"));
        }
        Ok(())
    }

    /// Fails if a collection was never left: what follows it would be taken for its rest.
    #[inline]
    pub fn finish(&self) -> Result<()> {
        match self.levels {
            0 => Ok(()),
            _ => Err(Error::new("its type went on after an error inside a collection")),
        }
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}
