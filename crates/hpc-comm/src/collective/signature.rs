//! What all ranks of a collective must agree on, and the error when they do not.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::base::error::{Error, ErrorKind};
use crate::base::hash::{checksum, mix, mix_text};
use crate::comm::handle::Comm;
use crate::state::blame::Failure;

/// A value that must be the same on every rank.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum CheckedArg {
    Number(u64),
    Numbers(Box<[usize]>),
    Hash(u64),
    Text(Cow<'static, str>),
}

macro_rules! checked_args {
    ($($type:ty => $make:expr),*) => {$(
        impl From<$type> for CheckedArg {
            #[inline]
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}
checked_args!(
    u64 => Self::Number,
    usize => |value| Self::Number(value as u64),
    &[usize] => |values: &[usize]| Self::Numbers(values.into()),
    &'static str => |value| Self::Text(Cow::Borrowed(value)),
    String => |value| Self::Text(Cow::Owned(value))
);

/// Why a rank cannot do its part, as that rank says it.
#[derive(Debug, Clone)]
struct OwnFailure {
    cause: String,
    detail: Vec<u8>,
    kind: ErrorKind,
}

impl Failure {
    /// This rank's failure. If `cause` only passes on an agreed error, that error's rank is blamed.
    pub fn new(comm: &Comm, kind: ErrorKind, cause: &str, detail: Vec<u8>) -> Self {
        let origin = match comm.state().agreed_errors.trace(cause).map(|agreed| agreed.error) {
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
        Self { rank, cause, detail, kind, origin, age: 0 }
    }

    /// The error for the ranks of `comm`, which all have this failure.
    pub fn into_error(self, comm: &Comm) -> Error {
        let Self { rank, cause, detail, kind, origin, .. } = self;
        let in_job = match origin {
            (Some(rank), cause) => Error::Failed { rank, cause, detail: detail.clone(), kind },
            (None, cause) => Error::Agreed { cause },
        };
        let error = Error::Failed { rank, cause, detail, kind };
        comm.remember_agreed(error.to_string(), in_job);
        error
    }
}

/// The header of a collective: its name, the arguments that must match, and any local failure.
#[derive(Debug, Clone)]
pub struct Signature {
    pub(super) name: &'static str,
    checked_args: SmallVec<[(&'static str, CheckedArg); 5]>,
    fingerprint: u64,
    failure: Option<Box<OwnFailure>>,
}

impl Signature {
    /// A call that matches only calls of the same `name`.
    #[inline]
    pub fn new(name: &'static str) -> Self {
        Self { name, checked_args: SmallVec::new(), fingerprint: mix_text(0, name), failure: None }
    }

    /// What reports of stuck jobs call it.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Requires `value` to be equal everywhere. The error reads "ranks disagree on the `subject`".
    #[inline(always)]
    #[must_use]
    pub fn same(mut self, subject: &'static str, value: impl Into<CheckedArg>) -> Self {
        let value = value.into();
        self.fingerprint = match &value {
            CheckedArg::Number(number) | CheckedArg::Hash(number) => mix(self.fingerprint, *number),
            CheckedArg::Numbers(numbers) => mix(self.fingerprint, checksum(numbers)),
            CheckedArg::Text(text) => mix_text(self.fingerprint, text),
        };
        self.checked_args.push((subject, value));
        self
    }

    /// Requires the same element type everywhere.
    #[inline(always)]
    #[must_use]
    pub fn same_type<T>(self) -> Self {
        // Two types can have one name, and then equal lengths would not be equal numbers of bytes.
        self.same("type", std::any::type_name::<T>()).same("size of the type", size_of::<T>())
    }

    /// Makes the call fail on every rank if this rank has bad input. The first cause given counts.
    #[inline]
    #[must_use]
    pub fn failing(self, cause: Option<impl Display>) -> Self {
        self.failing_as(ErrorKind::InvalidInput, cause)
    }

    /// Makes the call fail on every rank, with an error of `kind`, if this rank has a `cause`.
    #[inline]
    #[must_use]
    pub fn failing_as(mut self, kind: ErrorKind, cause: Option<impl Display>) -> Self {
        if let (Some(cause), None) = (cause, &self.failure) {
            let cause = cause.to_string();
            self.failure = Some(Box::new(OwnFailure { cause, detail: Vec::new(), kind }));
        }
        self
    }

    /// Like [`Signature::failing`], and every rank can get the value back with [`failure_detail`].
    #[must_use]
    pub fn failing_with(mut self, cause: Option<&(impl Display + Serialize)>) -> Self {
        if let (Some(cause), None) = (cause, &self.failure) {
            let detail = postcard::to_stdvec(cause).unwrap_or_default();
            let (cause, kind) = (cause.to_string(), ErrorKind::InvalidInput);
            self.failure = Some(Box::new(OwnFailure { cause, detail, kind }));
        }
        self
    }

    /// Whether this rank makes the call fail.
    #[inline]
    pub fn is_failing(&self) -> bool {
        self.failure.is_some()
    }

    /// Zero stands for a failure.
    #[inline]
    pub(crate) fn fingerprint(&self) -> u64 {
        if self.failure.is_some() { 0 } else { self.fingerprint | 1 }
    }

    /// This rank's side of a call that has gone wrong. It may know of a `failure` from before.
    pub(crate) fn testimony(&self, comm: &Comm, failure: Option<Failure>) -> Verdict {
        let rank = comm.rank();
        let describe = |(subject, argument): &(&str, CheckedArg)| match argument {
            CheckedArg::Number(number) => ((*subject).to_owned(), number.to_string()),
            CheckedArg::Numbers(numbers) => ((*subject).to_owned(), format!("{numbers:?}")),
            CheckedArg::Hash(hash) => {
                ((*subject).to_owned(), format!("those of the hash {hash:x}"))
            }
            CheckedArg::Text(text) => ((*subject).to_owned(), text.to_string()),
        };
        let first = Side {
            rank,
            name: self.name.to_owned(),
            checked_args: self.checked_args.iter().map(describe).collect(),
        };
        let own = self
            .failure
            .as_ref()
            .map(|own| Failure::new(comm, own.kind, &own.cause, own.detail.clone()));
        let failure = failure.or(own);
        Verdict { failure, first, dissenter: None }
    }
}

/// The value that the failing rank gave to [`Signature::failing_with`].
pub fn failure_detail<T: DeserializeOwned>(error: &Error) -> Option<T> {
    match error {
        Error::Failed { detail, .. } if !detail.is_empty() => postcard::from_bytes(detail).ok(),
        _ => None,
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Side {
    rank: usize,
    name: String,
    checked_args: Vec<(String, String)>,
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
        let dissenter = sides
            .into_iter()
            .find(|side| (&side.name, &side.checked_args) != (&first.name, &first.checked_args));
        Self { failure, first, dissenter }
    }

    pub fn calls_differ(&self) -> bool {
        self.dissenter.is_some()
    }

    /// The arguments on the two sides, if they differ though both make the call `name`.
    pub fn rival_arguments(&self, name: &str) -> Option<[Vec<(String, String)>; 2]> {
        let sides = [&self.first, self.dissenter.as_ref()?];
        let is_same_call = sides.iter().all(|side| side.name == name);
        is_same_call.then(|| sides.map(|side| side.checked_args.clone()))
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
    let difference =
        first.checked_args.iter().zip(&second.checked_args).find(|(ours, theirs)| ours != theirs);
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
