//! Rank 0's view of a file's metadata, through the `hdf5-pure` crate.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use hdf5_pure::{AttrValue, Dataset, Datatype, File, FormatError, Group};
use hpc_comm::ErrorKind;
use serde::{Deserialize, Serialize};

use super::datatype::Content;
use super::source::Source;
use super::storage::{self, Chunk, Problem, Storage, damaged, unsupported};
use super::text;
use crate::error::Fault;
use crate::hdf5::attribute::Attribute;
use crate::hdf5::{checksum, name};
use crate::scalar::StoredType;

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
    groups: Members<Group>,
    datasets: Members<Dataset>,
    /// Those of the object that was asked about last, with its name.
    attributes: Option<(String, Attributes)>,
}

/// The members of each group that was looked into. Finding each by its path would go through all of
/// the group's links every time.
type Members<T> = HashMap<String, HashMap<String, T>>;

/// Each attribute's type, and the values that the parser understands.
type Attributes = (HashMap<String, Datatype>, HashMap<String, AttrValue>);

/// Runs `question` about `object`, and puts any failure in words.
fn guard<T>(
    source: &Source,
    object: &str,
    question: impl FnOnce() -> Result<T, Problem>,
) -> Result<T, Fault> {
    use hdf5_pure::Error::{FileMarkedInUse, Format, NotADataset, NotAGroup};
    source.start_question();
    let answer = catch_unwind(AssertUnwindSafe(question));
    // A failure of the file system explains any other.
    if let Some(fault) = source.file.take_fault() {
        return Err(fault);
    }
    let (input, data) = (ErrorKind::InvalidInput, ErrorKind::InvalidData);
    let (kind, cause) = match answer.unwrap_or_else(|_| Err(damaged("its metadata is senseless"))) {
        Ok(answer) => return Ok(answer),
        Err(Problem::Own(kind, cause)) => (kind, cause),
        Err(Problem::Parser(error)) => match error {
            Format(FormatError::PathNotFound(..)) => (input, "is not in the file".into()),
            FileMarkedInUse { .. } => {
                (data, "is open for writing, or was not closed; then `h5clear -s` mends it".into())
            }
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
        Ok(Self {
            file,
            source,
            groups: HashMap::new(),
            datasets: HashMap::new(),
            attributes: None,
        })
    }

    /// Runs a question about the `object` with this normal name.
    pub fn ask<T>(
        &mut self,
        object: &str,
        question: impl FnOnce(&mut Self, &str) -> Result<T, Problem>,
    ) -> Result<T, Fault> {
        guard(&self.source.clone(), object, || question(self, object))
    }

    fn group(&mut self, name: &str) -> Result<Group, hdf5_pure::Error> {
        let mut group = self.file.root();
        let mut holder = String::new();
        for member in name.split('/').filter(|member| !member.is_empty()) {
            let list = || group.iter_groups().map(Iterator::collect).unwrap_or_default();
            match self.groups.entry(holder.clone()).or_insert_with(list).get(member) {
                Some(found) => group = found.clone(),
                // It may be behind a soft link, or beside a damaged object.
                None => {
                    self.source.start_question();
                    return self.file.group(name);
                }
            }
            holder = format!("{holder}/{member}");
        }
        Ok(group)
    }

    fn datasets_in(&mut self, group: &str) -> &mut HashMap<String, Dataset> {
        if !self.datasets.contains_key(group) {
            // A damaged neighbour must not hide a dataset, so a failure only costs time.
            let all = self.group(group).and_then(|group| Ok(group.iter_datasets()?.collect()));
            self.datasets.insert(group.to_owned(), all.unwrap_or_default());
            self.source.start_question();
        }
        self.datasets.entry(group.to_owned()).or_default()
    }

    fn dataset(&mut self, name: &str) -> Result<&Dataset, hdf5_pure::Error> {
        let (group, member) = name::split(name).unwrap_or_default();
        if !self.datasets_in(group).contains_key(member) {
            let dataset = self.file.dataset(name)?;
            self.datasets_in(group).insert(member.to_owned(), dataset);
        }
        Ok(&self.datasets_in(group)[member])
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
        let dataset = self.dataset(name)?.clone();
        text::read(&self.source, self.file.superblock(), &dataset, &shape)
    }

    fn all_attributes(&mut self, object: &str) -> Result<&Attributes, Problem> {
        let attributes = match self.attributes.take().filter(|(known, _)| known == object) {
            Some((_, attributes)) => attributes,
            None => {
                let (holder, member) = name::split(object).unwrap_or_default();
                // The datasets are listed first, so that none is searched for among the groups.
                if let Some(dataset) = self.datasets_in(holder).get(member) {
                    (dataset.attr_datatypes()?, dataset.attrs()?)
                } else if let Ok(group) = self.group(object) {
                    (group.attr_datatypes()?, group.attrs()?)
                } else {
                    let dataset = self.dataset(object)?;
                    (dataset.attr_datatypes()?, dataset.attrs()?)
                }
            }
        };
        Ok(&self.attributes.insert((object.to_owned(), attributes)).1)
    }

    pub fn attributes(&mut self, object: &str) -> Result<Vec<String>, Problem> {
        let names = self.all_attributes(object)?.0.keys().cloned();
        Ok(sorted(names.filter(|name| name != checksum::ATTRIBUTE).collect()))
    }

    pub fn attribute(&mut self, object: &str, name: &str) -> Result<Attribute, Problem> {
        let (types, values) = self.all_attributes(object)?;
        let datatype =
            types.get(name).ok_or_else(|| mismatch(&format!("has no attribute {name:?}")))?;
        let ((content, axes), size) = (Content::of(datatype), datatype.type_size() as usize);
        let value = values.get(name).and_then(attribute).or_else(|| {
            let Content::Numbers(stored) = content else { return None };
            // Opening the object once more makes its header the last one.
            self.file
                .group(object)
                .map(drop)
                .or_else(|_| self.file.dataset(object).map(drop))
                .ok()?;
            let bytes = self.source.last_header().attribute(name, size)?;
            let shape = vec![bytes.len() / stored.size];
            bytes.len().is_multiple_of(stored.size).then_some(Attribute::Numbers {
                stored,
                shape,
                bytes,
            })
        });
        value.ok_or_else(|| match content {
            Content::Text => damaged(&format!("the text of its attribute {name:?} is missing")),
            _ if axes.is_empty() => unsupported(&format!("has an attribute {name:?} of {content}")),
            _ => unsupported(&format!("has an attribute {name:?} of fixed arrays of {content}")),
        })
    }
}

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
