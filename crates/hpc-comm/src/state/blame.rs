//! Traces a program's error back to the rank that caused it.
//!
//! An *agreed* error is one that all ranks of a call get. Each of them may pass it on, wrapped in any
//! type, so the only way to know it again is by its text.

use std::cell::RefCell;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, ErrorKind};

/// A program may clean up, and meet more errors, before it passes on the first.
const MOST_REMEMBERED: usize = 8;

/// A failure that has been traced to its rank.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Failure {
    /// Counted in the `Comm` of the call.
    pub rank: usize,
    pub cause: String,
    pub detail: Vec<u8>,
    pub kind: ErrorKind,
    /// The culprit's rank in the whole job, if there is a single one, and its own words.
    pub origin: (Option<usize>, String),
    /// An older failure wins over those that it may have caused.
    pub age: u32,
}

#[derive(Clone)]
pub(crate) struct Agreed {
    /// As the program has seen it.
    pub text: String,
    /// The same error, with the ranks counted in the whole job.
    pub error: Error,
    /// Whether this rank is the one that prints it, if it ends the job.
    pub is_reporter: bool,
}

#[derive(Default)]
pub(crate) struct AgreedErrors(RefCell<VecDeque<Agreed>>);

impl AgreedErrors {
    pub fn remember(&self, agreed: Agreed) {
        let mut newest_first = self.0.borrow_mut();
        newest_first.truncate(MOST_REMEMBERED - 1);
        newest_first.push_front(agreed);
    }

    /// The agreed error that `text` quotes, with the words around the quote added to it.
    pub fn trace(&self, text: &str) -> Option<Agreed> {
        let newest_first = self.0.borrow();
        let (agreed, (before, after)) = newest_first
            .iter()
            .find_map(|agreed| Some((agreed, text.split_once(&agreed.text)?)))?;
        let mut error = agreed.error.clone();
        match &mut error {
            _ if text == agreed.text => {}
            Error::Failed { cause, .. } => *cause = format!("{before}{cause}{after}"),
            other => *other = Error::Agreed { cause: format!("{before}{other}{after}") },
        }
        Some(Agreed { text: text.to_owned(), error, is_reporter: agreed.is_reporter })
    }
}
