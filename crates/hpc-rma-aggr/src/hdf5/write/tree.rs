//! The groups, datasets and attributes of a snapshot: all that the ranks must agree on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use hpc_comm::ErrorKind;
use serde::{Deserialize, Serialize};

use crate::error::Fault;
use crate::hdf5::attribute::Attribute;
use crate::hdf5::{checksum, name};
use crate::scalar::StoredType;

/// HDF5's limit.
const MOST_AXES: usize = 32;
/// A name, or an attribute with its name, must fit one header message of 64 KiB, with the
/// attribute's type and shape.
const LONGEST_MESSAGE: usize = 65_000;
/// A text's place in the global heap.
pub(super) const TEXT_REFERENCE_LEN: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Dataset {
    pub stored: StoredType,
    pub shape: Vec<usize>,
    /// Whether the ranks' rows lie end to end. Until they are counted, the first axis has length 0.
    pub is_rows: bool,
}

/// A group, unless it is a dataset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Object {
    pub dataset: Option<Dataset>,
    pub attributes: BTreeMap<String, Attribute>,
}

/// By normal name, so that a group comes before all that it holds.
pub(super) type Objects = BTreeMap<String, Object>;

pub(super) struct Tree {
    pub objects: Objects,
    /// The objects that can no longer become datasets. One that only has attributes still can.
    groups: BTreeSet<String>,
}

pub(super) fn invalid(object: &str, cause: impl Into<String>) -> Fault {
    Fault::hdf5(object, ErrorKind::InvalidInput, cause)
}

impl Tree {
    pub fn new() -> Self {
        let root = String::new;
        Self { objects: [(root(), Object::default())].into(), groups: [root()].into() }
    }

    /// Makes the object, if it is new, and the groups above it.
    fn object(&mut self, name: &str) -> Result<&mut Object, Fault> {
        if name.contains('\0') {
            return Err(invalid(name, "holds a NUL character, which HDF5's names cannot"));
        }
        if name.len() > LONGEST_MESSAGE {
            let start: String = name.chars().take(40).collect();
            return Err(invalid(&start, format!("starts a name of over {LONGEST_MESSAGE} bytes")));
        }
        let mut below = name;
        while let Some((group, _)) = name::split(below)
            && self.groups.insert(group.to_owned())
        {
            if self.objects.entry(group.to_owned()).or_default().dataset.is_some() {
                return Err(invalid(group, format!("is a dataset, and so cannot hold {name:?}")));
            }
            below = group;
        }
        Ok(self.objects.entry(name.to_owned()).or_default())
    }

    pub fn add_group(&mut self, name: &str) -> Result<(), Fault> {
        if self.object(name)?.dataset.is_some() {
            return Err(invalid(name, "is used twice, for a dataset and for a group"));
        }
        self.groups.insert(name.to_owned());
        Ok(())
    }

    pub fn add_dataset(&mut self, name: &str, dataset: Dataset) -> Result<(), Fault> {
        let cause = if name.is_empty() {
            return Err(invalid("/", "is the root group; a dataset needs a name"));
        } else if self.groups.contains(name) {
            "is used twice, for a group and for a dataset".to_owned()
        } else if dataset.shape.len() > MOST_AXES {
            format!("has {} axes, but HDF5 allows {MOST_AXES}", dataset.shape.len())
        } else if self.object(name)?.dataset.replace(dataset).is_some() {
            "is used twice, for two datasets".to_owned()
        } else {
            return Ok(());
        };
        Err(invalid(name, cause))
    }

    pub fn add_attribute(
        &mut self,
        object: &str,
        name: &str,
        value: Attribute,
    ) -> Result<(), Fault> {
        let (len, axes, texts) = match &value {
            Attribute::Numbers { bytes, shape, .. } => (bytes.len(), shape.len(), &[][..]),
            Attribute::Texts { texts, .. } => (TEXT_REFERENCE_LEN * texts.len(), 1, &texts[..]),
            Attribute::Ascii(text) => (text.len(), 0, &[][..]),
        };
        let problem = if name.is_empty() || name.contains('\0') {
            "a name must not be empty or hold a NUL character".to_owned()
        } else if name == checksum::ATTRIBUTE {
            "that name is kept for the checksum".to_owned()
        } else if len + name.len() > LONGEST_MESSAGE || axes > MOST_AXES {
            format!("it is past {LONGEST_MESSAGE} bytes or {MOST_AXES} axes; make it a dataset")
        } else if texts.iter().any(|text| text.contains('\0') || text.len() > i32::MAX as usize) {
            "HDF5's texts cannot hold a NUL character, or 2 GiB".to_owned()
        } else if self.object(object)?.attributes.insert(name.to_owned(), value).is_some() {
            "the name is used twice".to_owned()
        } else {
            return Ok(());
        };
        Err(invalid(object, format!("cannot take the attribute {name:?}: {problem}")))
    }

    /// The datasets that `group` itself holds.
    pub fn datasets_in<'a>(
        &'a self,
        group: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Dataset)> {
        self.objects.iter().filter_map(move |(name, object)| {
            name::split(name).filter(|(holder, _)| *holder == group)?;
            Some((name.as_str(), object.dataset.as_ref()?))
        })
    }

    /// The first difference between the objects of this `rank` and those of rank 0.
    pub fn difference(&self, rank: usize, on_rank_0: &Objects) -> Option<Fault> {
        let (name, other, own) = first_difference(on_rank_0, &self.objects)?;
        let (subject, other, own) = match (other, own) {
            (Some(other), Some(own)) if other.dataset == own.dataset => {
                let (name, other, own) = first_difference(&other.attributes, &own.attributes)?;
                (format!(" in its attribute {name:?}"), shown(other), shown(own))
            }
            _ => (String::new(), shown(other), shown(own)),
        };
        let cause = format!(
            "differs between the ranks{subject}: rank 0 has {other}, rank {rank} has {own}"
        );
        Some(Fault::hdf5(name, ErrorKind::Disagreement, cause))
    }
}

fn first_difference<'a, T: PartialEq>(
    a: &'a BTreeMap<String, T>,
    b: &'a BTreeMap<String, T>,
) -> Option<(&'a str, Option<&'a T>, Option<&'a T>)> {
    let name = a.keys().chain(b.keys()).find(|&name| a.get(name) != b.get(name))?;
    Some((name, a.get(name), b.get(name)))
}

fn shown(value: Option<&impl fmt::Display>) -> String {
    value.map_or("nothing of that name".to_owned(), ToString::to_string)
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.dataset {
            None => write!(f, "a group"),
            Some(Dataset { stored, shape, is_rows: true }) => {
                write!(f, "rows of {stored}, each in the shape {:?}", &shape[1..])
            }
            Some(Dataset { stored, shape, .. }) => write!(f, "{stored} in the shape {shape:?}"),
        }
    }
}
