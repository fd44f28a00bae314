//! Reading: rank 0 looks a dataset up in the metadata, and every rank fetches its own block.

mod boxes;
mod catalog;
mod chunks;
mod datatype;
mod filters;
mod headers;
mod reader;
mod source;
mod storage;
mod text;
mod verify;

pub use self::datatype::Dtype;
pub use self::reader::Reader;
