//! The tree of what a rank has timed. A *scope* is a region or a call, inside one chain of others.

use serde::{Deserialize, Serialize};

/// A program that puts the step's number into its names must not fill the memory.
const MOST_REGIONS: usize = 1000;
const OTHER_REGIONS: &str = "(other regions)";

/// Where a line of a profile comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RegionKind {
    /// All of the time since the profile started.
    Program,
    /// A scope that the program has named with [`Comm::region`](crate::Comm::region).
    Region,
    /// A call of this library.
    Call,
}

/// A time, and two parts of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Times {
    pub all: u64,
    pub waiting: u64,
    pub files: u64,
}

impl Times {
    /// Adds what has passed between two readings of running totals.
    #[inline]
    pub fn add_between(&mut self, earlier: Self, later: Self) {
        self.all += later.all - earlier.all;
        self.waiting += later.waiting - earlier.waiting;
        self.files += later.files - earlier.files;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub name: Box<str>,
    pub kind: RegionKind,
    /// It is always lower than the scope's own index, except on the root.
    pub parent: u32,
    pub calls: u64,
    pub times: Times,
    #[serde(skip)]
    children: Vec<u32>,
}

/// The whole program has the index 0.
pub(crate) struct Scopes {
    pub all: Vec<Scope>,
    regions: usize,
}

impl Scopes {
    pub fn new() -> Self {
        let mut scopes = Self { all: Vec::new(), regions: 0 };
        scopes.add(0, RegionKind::Program, "program");
        scopes
    }

    /// The scope called `name` inside `parent`. `None` for a region inside those past the limit.
    #[inline]
    pub fn child(&mut self, parent: u32, kind: RegionKind, name: &str) -> Option<u32> {
        let is_it = |&child: &u32| {
            let scope = &self.all[child as usize];
            scope.kind == kind && *scope.name == *name
        };
        let known = self.all[parent as usize].children.iter().copied().find(is_it);
        known.or_else(|| self.new_child(parent, kind, name))
    }

    #[cold]
    fn new_child(&mut self, parent: u32, kind: RegionKind, name: &str) -> Option<u32> {
        if kind == RegionKind::Region && self.regions >= MOST_REGIONS {
            if *self.all[parent as usize].name == *OTHER_REGIONS {
                return None;
            } else if name != OTHER_REGIONS {
                return self.child(parent, kind, OTHER_REGIONS);
            }
        }
        let child = self.add(parent, kind, name);
        self.all[parent as usize].children.push(child);
        Some(child)
    }

    fn add(&mut self, parent: u32, kind: RegionKind, name: &str) -> u32 {
        let (calls, times, children) = Default::default();
        self.regions += usize::from(kind == RegionKind::Region);
        self.all.push(Scope { name: name.into(), kind, parent, calls, times, children });
        self.all.len() as u32 - 1
    }
}
