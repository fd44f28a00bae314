//! What a one-sided call asks for, whichever route it takes.

use std::ops::Range;

use hpc_comm::internal::native::NativeType;

use crate::copy::Input;
use crate::number::Update;
use crate::section::Section;

/// Some of a target's elements.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Strided(&'a Section),
    /// The indices, and the smallest range that holds them.
    Listed(&'a [usize], &'a Range<usize>),
}

impl Place<'_> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Strided(section) => section.len(),
            Self::Listed(indices, _) => indices.len(),
        }
    }

    #[inline]
    pub(crate) fn span(self) -> Range<usize> {
        match self {
            Self::Strided(section) => section.plan().remote(),
            Self::Listed(_, span) => span.clone(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Action {
    Put,
    Get,
    Accumulate(Update),
    /// An accumulate, never scaled, whose result is the old values.
    Fetch(Update),
    AtomicGet(NativeType),
    /// On a list of one index. The operand is the new value and then the expected one.
    CompareSwap(NativeType),
}

impl Action {
    #[inline]
    pub(super) fn is_atomic(&self) -> bool {
        !matches!(self, Self::Put | Self::Get)
    }

    #[inline]
    pub(super) fn has_result(&self) -> bool {
        !matches!(self, Self::Put | Self::Accumulate(_))
    }

    #[inline]
    pub(super) fn update(&self) -> Option<&Update> {
        match self {
            Self::Accumulate(update) | Self::Fetch(update) => Some(update),
            _ => None,
        }
    }
}

/// An operation whose rank, bounds and shapes have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub target: usize,
    pub place: Place<'a>,
    pub action: Action,
    pub operand: Option<Input<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It takes effect after earlier blocking calls. Once it is finished, later ones cannot pass it.
    Blocking,
    /// Once it is finished, it has taken effect.
    NonBlocking,
}
