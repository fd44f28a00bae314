//! What all ranks of a collective must agree on, and the error when they do not.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Comm;
use crate::error::Error;

/// A value that must be the same on every rank.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum Fact {
    Number(u64),
    Text(Cow<'static, str>),
}

macro_rules! facts {
    ($($type:ty => $make:expr),*) => {$(
        impl From<$type> for Fact {
            #[inline]
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}
facts!(
    u64 => Self::Number,
    usize => |value| Self::Number(value as u64),
    &'static str => |value| Self::Text(Cow::Borrowed(value)),
    String => |value| Self::Text(Cow::Owned(value))
);

/// Why a rank cannot do its part, as that rank says it.
#[derive(Debug, Clone)]
struct OwnFailure {
    cause: String,
    detail: Vec<u8>,
}

/// A failure that has been traced to its rank.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Failure {
    /// Counted in the `Comm` of the call.
    rank: usize,
    cause: String,
    detail: Vec<u8>,
    /// The culprit's rank in the whole job, if there is a single one, and its own words.
    origin: (Option<usize>, String),
    /// An older failure wins over those that it may have caused.
    pub age: u32,
}

impl Failure {
    /// This rank's failure. If `cause` only passes on an agreed error, that error's rank is blamed.
    pub fn new(comm: &Comm, cause: &str, detail: Vec<u8>) -> Self {
        let origin = match comm.runtime().agreed_errors.trace(cause).map(|agreed| agreed.error) {
            Some(Error::Failed { rank, cause, .. }) => (Some(rank), cause),
            Some(error) => (None, error.to_string()),
            None => (Some(comm.job_rank(comm.rank())), cause.to_owned()),
        };
        let culprit = (0..comm.size()).find(|&rank| Some(comm.job_rank(rank)) == origin.0);
        let (rank, cause) = match (culprit, &origin) {
            (Some(rank), (_, cause)) => (rank, cause.clone()),
            (None, (Some(rank), cause)) => {
                (comm.rank(), format!("it learnt that the job's rank {rank} failed: {cause}"))
            }
            (None, (None, _)) => (comm.rank(), cause.to_owned()),
        };
        Self { rank, cause, detail, origin, age: 0 }
    }

    /// The error for the ranks of `comm`, which all have this failure.
    pub fn into_error(self, comm: &Comm) -> Error {
        let Self { rank, cause, detail, origin, .. } = self;
        let in_job = match origin {
            (Some(rank), cause) => Error::Failed { rank, cause, detail: detail.clone() },
            (None, cause) => Error::Agreed { cause },
        };
        let error = Error::Failed { rank, cause, detail };
        comm.remember_agreed(error.to_string(), in_job);
        error
    }
}

/// The header of a collective: its name, the arguments that must match, and any local failure.
#[derive(Debug, Clone)]
pub struct Call {
    pub(super) name: &'static str,
    facts: SmallVec<[(&'static str, Fact); 5]>,
    fingerprint: u64,
    failure: Option<Box<OwnFailure>>,
}

impl Call {
    /// A call that matches only calls of the same `name`.
    #[inline]
    pub fn new(name: &'static str) -> Self {
        Self { name, facts: SmallVec::new(), fingerprint: mix_text(0, name), failure: None }
    }

    /// What reports of stuck jobs call it.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Requires `value` to be equal everywhere. The error reads "ranks disagree on the `subject`".
    #[inline(always)]
    #[must_use]
    pub fn same(mut self, subject: &'static str, value: impl Into<Fact>) -> Self {
        let value = value.into();
        self.fingerprint = match &value {
            Fact::Number(number) => mix(self.fingerprint, *number),
            Fact::Text(text) => mix_text(self.fingerprint, text),
        };
        self.facts.push((subject, value));
        self
    }

    /// Requires the same element type everywhere.
    #[inline(always)]
    #[must_use]
    pub fn same_type<T>(self) -> Self {
        // Two types can have one name, and then equal lengths would not be equal numbers of bytes.
        self.same("type", std::any::type_name::<T>()).same("size of the type", size_of::<T>())
    }

    /// Makes the call fail on every rank if this rank has a `cause`. The first one given counts.
    #[inline]
    #[must_use]
    pub fn failing(mut self, cause: Option<impl Display>) -> Self {
        if let (Some(cause), None) = (cause, &self.failure) {
            let cause = cause.to_string();
            self.failure = Some(Box::new(OwnFailure { cause, detail: Vec::new() }));
        }
        self
    }

    /// Like [`Call::failing`], and every rank can get the value back with [`failure_detail`].
    #[must_use]
    pub fn failing_with(mut self, cause: Option<&(impl Display + Serialize)>) -> Self {
        if let (Some(cause), None) = (cause, &self.failure) {
            let detail = postcard::to_stdvec(cause).unwrap_or_default();
            self.failure = Some(Box::new(OwnFailure { cause: cause.to_string(), detail }));
        }
        self
    }

    /// Zero stands for a failure.
    #[inline]
    pub(crate) fn fingerprint(&self) -> u64 {
        if self.failure.is_some() { 0 } else { self.fingerprint | 1 }
    }

    /// This rank's side of a call that has gone wrong. It may know of a `failure` from before.
    pub(crate) fn testimony(&self, comm: &Comm, failure: Option<Failure>) -> Verdict {
        let rank = comm.rank();
        let show = |(subject, fact): &(&str, Fact)| match fact {
            Fact::Number(number) => ((*subject).to_owned(), number.to_string()),
            Fact::Text(text) => ((*subject).to_owned(), text.to_string()),
        };
        let first =
            Side { rank, name: self.name.to_owned(), facts: self.facts.iter().map(show).collect() };
        let own =
            self.failure.as_ref().map(|own| Failure::new(comm, &own.cause, own.detail.clone()));
        let failure = failure.or(own);
        Verdict { failure, first, dissenter: None }
    }
}

/// The value that the failing rank gave to [`Call::failing_with`].
pub fn failure_detail<T: DeserializeOwned>(error: &Error) -> Option<T> {
    match error {
        Error::Failed { detail, .. } if !detail.is_empty() => postcard::from_bytes(detail).ok(),
        _ => None,
    }
}

#[inline]
pub(crate) fn mix(state: u64, word: u64) -> u64 {
    // SplitMix64's finalizer: a bijection, so a change in any one word changes the state.
    let mut x = (state.rotate_left(23) ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[inline]
fn mix_text(state: u64, text: &str) -> u64 {
    let (words, rest) = text.as_bytes().as_chunks::<8>();
    let state = words.iter().fold(state, |state, word| mix(state, u64::from_le_bytes(*word)));
    mix(state, rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)))
}

#[derive(Debug, Serialize, Deserialize)]
struct Side {
    rank: usize,
    name: String,
    facts: Vec<(String, String)>,
}

/// Why a header exchange failed. Merging gives the same verdict in any order.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Verdict {
    failure: Option<Failure>,
    /// The lowest rank, and the lowest whose call differs from that.
    first: Side,
    dissenter: Option<Side>,
}

impl Verdict {
    pub fn merge(self, other: Self) -> Self {
        let failures = [self.failure, other.failure].into_iter().flatten();
        let failure = failures.min_by_key(|failure| (Reverse(failure.age), failure.rank));
        let sides = [Some(self.first), self.dissenter, Some(other.first), other.dissenter];
        let mut sides: Vec<_> = sides.into_iter().flatten().collect();
        sides.sort_by_key(|side| side.rank);
        let first = sides.remove(0);
        let dissenter =
            sides.into_iter().find(|side| (&side.name, &side.facts) != (&first.name, &first.facts));
        Self { failure, first, dissenter }
    }

    pub fn calls_differ(&self) -> bool {
        self.dissenter.is_some()
    }

    /// The error for the ranks of `comm`, which all have this verdict.
    pub fn into_error(self, comm: &Comm) -> Error {
        if let Some(failure) = self.failure {
            return failure.into_error(comm);
        }
        let (first, second) =
            (self.first, self.dissenter.expect("equal calls have equal fingerprints"));
        let (a, b) = (first.rank, second.rank);
        let error = mismatch((a, &first), (b, &second));
        let in_job = mismatch((comm.job_rank(a), &first), (comm.job_rank(b), &second));
        comm.remember_agreed(error.to_string(), in_job);
        error
    }
}

fn mismatch((a, first): (usize, &Side), (b, second): (usize, &Side)) -> Error {
    let difference = first.facts.iter().zip(&second.facts).find(|(ours, theirs)| ours != theirs);
    match difference {
        Some(((subject, ours), (_, theirs))) if first.name == second.name => Error::Mismatch {
            subject: subject.clone(),
            sides: format!("in {}, rank {a} has {ours} but rank {b} has {theirs}", first.name),
        },
        _ => Error::Mismatch {
            subject: "call".to_owned(),
            sides: format!("rank {a} is in {} but rank {b} is in {}", first.name, second.name),
        },
    }
}
