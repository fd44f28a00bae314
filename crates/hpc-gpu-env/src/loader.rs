//! Loads a vendor's library at run time, and tells a missing one from a damaged one.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::path::Path;

use hpc_comm::internal::errors::describe;
use libloading::Library;

/// The first of these libraries that is installed. One that cannot be loaded is an error.
///
/// # Safety
///
/// The libraries' initializers must ask nothing of the caller.
pub(crate) unsafe fn open_first(names: &[impl AsRef<Path>]) -> Result<Option<Library>, String> {
    for name in names.iter().map(AsRef::as_ref) {
        if name.is_absolute() && !name.exists() {
            continue;
        }
        // SAFETY: the caller vouches for the initializers.
        match unsafe { Library::new(name.as_os_str()) }.map_err(|error| cause(&error)) {
            Ok(library) => return Ok(Some(library)),
            Err(cause) if name.is_absolute() || is_damaged(name, &cause) => return Err(cause),
            Err(cause) => tracing::debug!(cause, "a GPU library is not installed"),
        }
    }
    Ok(None)
}

/// Whether the process holds this library already.
#[cfg(target_os = "linux")]
pub(crate) fn is_loaded(name: &str) -> bool {
    use libloading::os::unix;
    // SAFETY: with `RTLD_NOLOAD` no initializer runs, and the library has another holder.
    unsafe { unix::Library::open(Some(name), unix::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_loaded(_: &str) -> bool {
    false
}

/// A function of `library`.
///
/// # Safety
///
/// `F` must be the function's type, and the result must not be called once `library` is dropped.
pub(crate) unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
    // SAFETY: the caller vouches for the type and the lifetime.
    unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(|error| cause(&error))
}

/// The text that a C function has left in `buffer`, unless it is empty or has no end.
pub(crate) fn text(buffer: &[u8]) -> Option<String> {
    let text = CStr::from_bytes_until_nul(buffer).ok()?.to_string_lossy();
    (!text.is_empty()).then(|| text.into_owned())
}

fn cause(error: &libloading::Error) -> String {
    describe(std::error::Error::source(error).unwrap_or(error))
}

/// glibc starts its message with the bare name only if it found no file, or only one of another
/// word size. Otherwise it names the file's path, or the dependency that is missing. The rest of
/// the message may be translated.
fn is_damaged(name: &Path, cause: &str) -> bool {
    cfg!(all(target_os = "linux", target_env = "gnu"))
        && (!cause.starts_with(&*name.to_string_lossy()) || cause.contains("ELFCLASS"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_is_none_and_a_damaged_one_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("libvendor.so");
        // SAFETY: neither name is that of a library that can be loaded.
        let open = || unsafe { open_first(&[Path::new("libno-such-vendor.so.1"), &path]) };
        assert!(open().unwrap().is_none());
        std::fs::write(&path, "").unwrap();
        assert!(open().unwrap_err().contains("libvendor.so"));
    }
}
