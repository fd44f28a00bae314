//! Rank 0's view of a file's metadata, through the `hdf5-pure` crate.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use hdf5_pure::{AttrValue, Dataset, Datatype, File, FormatError, Group};
use hpc_comm::ErrorKind;
use serde::{Deserialize, Serialize};

use super::boxes;
use super::datatype::Content;
use super::source::Source;
use super::storage::{self, Chunk, Problem, Storage, damaged, unsupported};
use crate::error::Fault;
use crate::hdf5::attribute::Attribute;
use crate::hdf5::{checksum, name};
use crate::scalar::StoredType;

/// A damaged shape can claim any number of elements that were never written. So a call that sizes
/// its result by the file takes only this many bytes of them.
pub(super) const MOST_UNWRITTEN_BYTES: usize = 256 << 20;

/// A dataset of numbers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Numbers {
    pub stored: StoredType,
    pub shape: Vec<usize>,
    pub storage: Storage,
    pub checksum: Option<u32>,
}

pub(super) struct Catalog {
    file: File,
    source: Source,
    /// The datasets of each group that was looked into. Finding each by its path would go through
    /// all of the group's links every time.
    datasets: HashMap<String, HashMap<String, Dataset>>,
}

/// Runs `question` about `object`, and puts any failure in words.
fn guard<T>(
    source: &Source,
    object: &str,
    question: impl FnOnce() -> Result<T, Problem>,
) -> Result<T, Fault> {
    use hdf5_pure::Error::{Format, NotADataset, NotAGroup};
    source.start_question();
    let answer = catch_unwind(AssertUnwindSafe(question));
    if let Some(fault) = source.take_fault() {
        return Err(fault);
    }
    let (input, data) = (ErrorKind::InvalidInput, ErrorKind::InvalidData);
    let (kind, cause) = match answer.unwrap_or_else(|_| Err(damaged("its metadata is senseless"))) {
        Ok(answer) => return Ok(answer),
        Err(Problem::Own(kind, cause)) => (kind, cause),
        Err(Problem::Parser(error)) => match error {
            Format(FormatError::PathNotFound(..)) => (input, "is not in the file".into()),
            NotADataset(..) => (input, "is not a dataset".into()),
            NotAGroup(..) => (input, "is not a group, or not in one".into()),
            Format(FormatError::SignatureNotFound) => (data, "is not an HDF5 file".into()),
            Format(FormatError::TruncatedFile { expected_eof, actual_len, .. }) => {
                (data, format!("is truncated: it has {actual_len} of its {expected_eof} bytes"))
            }
            Format(FormatError::Source(how)) => (data, format!("is damaged: {how}")),
            Format(FormatError::UnsupportedExternalStorage) => {
                (data, "has external storage in other files, which cannot be read".into())
            }
            other => (data, format!("cannot be read: {other}")),
        },
    };
    Err(Fault::hdf5(object, kind, cause))
}

impl Catalog {
    pub fn open(source: Source) -> Result<Self, Fault> {
        let file = guard(&source, "", || Ok(File::from_source(source.clone())?))?;
        Ok(Self { file, source, datasets: HashMap::new() })
    }

    /// Runs a question about the `object` with this normal name.
    pub fn ask<T>(
        &mut self,
        object: &str,
        question: impl FnOnce(&mut Self, &str) -> Result<T, Problem>,
    ) -> Result<T, Fault> {
        guard(&self.source.clone(), object, || question(self, object))
    }

    fn group(&self, name: &str) -> Result<Group, hdf5_pure::Error> {
        if name.is_empty() { Ok(self.file.root()) } else { self.file.group(name) }
    }

    fn dataset(&mut self, name: &str) -> Result<&Dataset, hdf5_pure::Error> {
        let (group, member) = name::split(name).unwrap_or_default();
        if !self.datasets.contains_key(group) {
            // A damaged neighbour must not hide this dataset, so a failure only costs time.
            let all = self.group(group).and_then(|group| Ok(group.iter_datasets()?.collect()));
            self.datasets.insert(group.to_owned(), all.unwrap_or_default());
            self.source.start_question();
        }
        let known = self.datasets.entry(group.to_owned()).or_default();
        if !known.contains_key(member) {
            known.insert(member.to_owned(), self.file.dataset(name)?);
        }
        Ok(&known[member])
    }

    pub fn groups(&mut self, group: &str) -> Result<Vec<String>, Problem> {
        Ok(sorted(self.group(group)?.groups()?))
    }

    pub fn datasets(&mut self, group: &str) -> Result<Vec<String>, Problem> {
        Ok(sorted(self.group(group)?.datasets()?))
    }

    /// What a dataset holds, and its shape with the axes of a datatype that is an array.
    pub fn describe(&mut self, name: &str) -> Result<(Content, Vec<usize>), Problem> {
        let dataset = self.dataset(name)?;
        let (content, axes) = Content::of(&dataset.datatype()?);
        Ok((content, [shape_of(dataset)?, axes].concat()))
    }

    pub fn numbers(&mut self, name: &str) -> Result<(Numbers, Vec<Chunk>), Problem> {
        let (stored, shape) = match self.describe(name)? {
            (Content::Numbers(stored), shape) => (stored, shape),
            (Content::Text, _) => return Err(mismatch("holds text, but numbers were asked for")),
            (other, _) => return Err(unsupported(&format!("holds {other}"))),
        };
        let (file_len, dataset) = (self.source.len, self.dataset(name)?);
        let own_shape = shape_of(dataset)?;
        if stored.bytes_in(&shape[own_shape.len()..]) != u64::from(dataset.datatype()?.type_size())
        {
            return Err(damaged("its datatype has two sizes"));
        }
        let (storage, chunks) = storage::find(dataset, &own_shape, file_len)?;
        let checksum = match dataset.attrs()?.get(checksum::ATTRIBUTE) {
            Some(&AttrValue::U32(checksum)) => Some(checksum),
            _ => None,
        };
        Ok((Numbers { stored, shape, storage, checksum }, chunks))
    }

    pub fn text(&mut self, name: &str) -> Result<Vec<String>, Problem> {
        let (content, shape) = self.describe(name)?;
        if content != Content::Text {
            return Err(mismatch(&format!("holds {content}, but text was asked for")));
        }
        let (file_len, dataset) = (self.source.len, self.dataset(name)?);
        let size = size_of::<String>() + dataset.datatype()?.type_size() as usize;
        match storage::find(dataset, &shape, file_len)?.0 {
            _ if boxes::volume(&boxes::whole(&shape)) == 0 => Ok(Vec::new()),
            Storage::Chunked(it) if it.unwritten.saturating_mul(size) > MOST_UNWRITTEN_BYTES => {
                Err(unsupported("has over 256 MiB of text that was never written"))
            }
            _ => Ok(dataset.read_string()?),
        }
    }

    /// Each attribute's type, and the values that the parser understands.
    fn all_attributes(&mut self, object: &str) -> Result<Attributes, Problem> {
        match self.dataset(object) {
            Ok(dataset) => Ok((dataset.attr_datatypes()?, dataset.attrs()?)),
            Err(error)
                if !object.is_empty() && !matches!(error, hdf5_pure::Error::NotADataset(..)) =>
            {
                Err(error.into())
            }
            Err(_) => {
                let group = self.group(object)?;
                Ok((group.attr_datatypes()?, group.attrs()?))
            }
        }
    }

    pub fn attributes(&mut self, object: &str) -> Result<Vec<String>, Problem> {
        let names = self.all_attributes(object)?.0.into_keys();
        Ok(sorted(names.filter(|name| name != checksum::ATTRIBUTE).collect()))
    }

    pub fn attribute(&mut self, object: &str, name: &str) -> Result<Attribute, Problem> {
        let (types, values) = self.all_attributes(object)?;
        let datatype =
            types.get(name).ok_or_else(|| mismatch(&format!("has no attribute {name:?}")))?;
        let content = Content::of(datatype).0;
        let value = values.get(name).and_then(attribute).or_else(|| {
            let Content::Numbers(stored) = content else { return None };
            // Opening the object once more makes its header the last one.
            self.file
                .group(object)
                .map(drop)
                .or_else(|_| self.file.dataset(object).map(drop))
                .ok()?;
            let bytes = self.source.last_header().attribute(name, datatype.type_size() as usize)?;
            let shape = vec![bytes.len() / stored.size];
            bytes.len().is_multiple_of(stored.size).then_some(Attribute::Numbers {
                stored,
                shape,
                bytes,
            })
        });
        value.ok_or_else(|| unsupported(&format!("has an attribute {name:?} of {content}")))
    }
}

type Attributes = (HashMap<String, Datatype>, HashMap<String, AttrValue>);

fn mismatch(cause: &str) -> Problem {
    Problem::Own(ErrorKind::InvalidInput, cause.to_owned())
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names
}

fn shape_of(dataset: &Dataset) -> Result<Vec<usize>, hdf5_pure::Error> {
    Ok(dataset.shape()?.into_iter().map(|len| len as usize).collect())
}

fn attribute(value: &AttrValue) -> Option<Attribute> {
    macro_rules! numbers {
        ($($one:ident $many:ident),*) => {
            match value {
                $(AttrValue::$one(number) => return Some(Attribute::of(&[], &[*number])),
                AttrValue::$many(all) => return Some(Attribute::of(&[all.len()], all)),)*
                _ => {}
            }
        };
    }
    numbers!(F32 F32Array, F64 F64Array, I8 I8Array, I16 I16Array, I32 I32Array, I64 I64Array);
    numbers!(U8 U8Array, U16 U16Array, U32 U32Array, U64 U64Array);
    value
        .as_strings()
        .map(|texts| Attribute::Texts { shape: vec![texts.len()], texts: texts.to_vec() })
}
