//! The header of a `.npy` file.

use std::io::Read;
use std::path::Path;

use hpc_comm::Comm;
use serde::{Deserialize, Serialize};

use super::{element, literal};
use crate::Scalar;
use crate::error::{Fault, Result};
use crate::plan::{call_on, publish};
use crate::scalar::StoredType;
use crate::storage::lookup::{self, Access, Refresh};

const MAGIC: &[u8] = b"\x93NUMPY";
/// As in NumPy, which refuses longer ones by default.
const LONGEST_TEXT: usize = 10_000;
const ALIGNMENT: usize = 64;

/// What a `.npy` file holds. All its methods but [`read`](Self::read) are local.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header(pub(super) Fields);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fields {
    descr: String,
    pub is_fortran_order: bool,
    pub shape: Vec<usize>,
    /// Where the elements start.
    pub offset: u64,
}

impl Header {
    /// Reads the header, and checks that the file has all its elements.
    ///
    /// Collective: all ranks must pass the same `path`. Rank 0 reads, and all get the same header
    /// or error.
    pub fn read(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::read_with_bytes(comm, path.as_ref())?.0)
    }

    /// Rank 0 also gets the header as it is in the file.
    pub(super) fn read_with_bytes(comm: &Comm, path: &Path) -> Result<(Self, Vec<u8>)> {
        let mut bytes = Vec::new();
        let fields = (comm.rank() == 0).then(|| Fields::of_file(path, &mut bytes)).transpose();
        let fields = publish(comm, call_on("npy::Header::read", path), path, fields)?;
        Ok((Self(fields.expect("rank 0 has read it")), bytes))
    }

    /// The length of each axis, as NumPy gives it.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// NumPy's name of the element type, such as `<f8`.
    pub fn dtype(&self) -> &str {
        &self.0.descr
    }

    /// Whether the elements are `T`, in either byte order.
    pub fn holds<T: Scalar>(&self) -> bool {
        let stored = element::stored_type(self.dtype());
        stored.is_ok_and(|stored| StoredType::native(stored.class, stored.size) == T::STORED_TYPE)
    }
}

/// What NumPy itself writes before an array of `T` in this machine's byte order.
pub(super) fn encode<T: Scalar>(shape: &[usize]) -> Vec<u8> {
    let lens = shape.iter().map(usize::to_string).collect::<Vec<_>>();
    let (dtype, comma) = (element::dtype::<T>(), if shape.len() == 1 { "," } else { "" });
    let shape = lens.join(", ") + comma;
    let text = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape}), }}");
    let before = MAGIC.len() + 4;
    let width = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
    let len = u16::try_from(width + 1).expect("there are at most 64 axes");
    [MAGIC, &[1, 0], &len.to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat()
}

impl Fields {
    fn of_file(path: &Path, bytes: &mut Vec<u8>) -> Result<Self, Fault> {
        let opened = lookup::open(path, Access::Read, Refresh::Folder);
        let (file, metadata) = opened.map_err(Fault::io("open"))?;
        let longest = (MAGIC.len() + 6 + LONGEST_TEXT) as u64;
        file.take(longest).read_to_end(bytes).map_err(Fault::io("read"))?;
        let fields = Self::parse(bytes).map_err(Fault::Npy)?;
        bytes.truncate(fields.offset as usize);
        fields.check_len(metadata.len()).map_err(Fault::Npy)?;
        Ok(fields)
    }

    /// An error is the rest of a sentence that starts with the file's name.
    fn parse(start: &[u8]) -> Result<Self, String> {
        let cut = || format!("is truncated: it ends inside its header, at {} bytes", start.len());
        let (len, before) = match start.strip_prefix(MAGIC) {
            None if start.is_empty() => return Err("is empty".to_owned()),
            None if MAGIC.starts_with(start) => return Err(cut()),
            None if start.starts_with(b"PK") => {
                return Err("is a zip archive, such as an .npz file, and not a .npy file".into());
            }
            None => return Err("is not a .npy file: it does not start with \\x93NUMPY".to_owned()),
            Some(&[1, _, a, b, ..]) => (u32::from_le_bytes([a, b, 0, 0]), MAGIC.len() + 4),
            Some(&[2 | 3, _, a, b, c, d, ..]) => {
                (u32::from_le_bytes([a, b, c, d]), MAGIC.len() + 6)
            }
            Some(&[version @ (0 | 4..), ..]) => {
                return Err(format!("is in version {version} of the .npy format, not 1, 2 or 3"));
            }
            Some(_) => return Err(cut()),
        };
        if len as usize > LONGEST_TEXT {
            return Err(format!("has a header of {len} bytes, and the limit is {LONGEST_TEXT}"));
        }
        let end = before + len as usize;
        let text = String::from_utf8_lossy(start.get(before..end).ok_or_else(cut)?);
        Self::from_text(text.trim(), end as u64).ok_or_else(|| {
            format!("has a damaged header: {:?}", text.trim().chars().take(200).collect::<String>())
        })
    }

    fn from_text(text: &str, offset: u64) -> Option<Self> {
        let entries = literal::items(text, ['{', '}'])?;
        let get = |key| literal::value(&entries, key);
        let (descr, shape) = (get("descr")?, literal::items(get("shape")?, ['(', ')'])?);
        Some(Self {
            descr: literal::string(descr).unwrap_or(descr).to_owned(),
            is_fortran_order: literal::boolean(get("fortran_order")?)?,
            shape: shape.into_iter().map(literal::number).collect::<Option<_>>()?,
            offset,
        })
    }

    fn check_len(&self, len: u64) -> Result<(), String> {
        // Other types than numbers cannot be read here, so their length does not matter.
        let Ok(stored) = element::stored_type(&self.descr) else { return Ok(()) };
        match stored.bytes_in(&self.shape).saturating_add(self.offset) {
            needed if needed > len => Err(format!(
                "is truncated: an array of {:?} with shape {:?} needs {needed} bytes, but it has {len}",
                self.descr, self.shape
            )),
            _ => Ok(()),
        }
    }
}
