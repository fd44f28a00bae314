//! Calls into the HIP runtime.
//!
//! None takes `hipDeviceProp_t`, whose layout differs between releases.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::path::PathBuf;
use std::sync::OnceLock;

use libloading::Library;

use crate::loader::{self, function};
use crate::{Gpu, Uuid};

/// The link comes first, since it leads to the release that the user's module has chosen.
const NAMES: [&str; 4] =
    ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];

type Status = c_int;
const SUCCESS: Status = 0;
const INSUFFICIENT_DRIVER: Status = 35;
const NO_DEVICE: Status = 100;

type GetText = unsafe extern "C" fn(*mut u8, c_int, c_int) -> Status;

struct Hip {
    error_name: unsafe extern "C" fn(Status) -> *const c_char,
    count: unsafe extern "C" fn(*mut c_int) -> Status,
    device: unsafe extern "C" fn(*mut c_int, c_int) -> Status,
    name: GetText,
    pci_address: GetText,
    memory: unsafe extern "C" fn(*mut usize, c_int) -> Status,
    /// The first releases of HIP 5 lack it.
    uuid: Option<unsafe extern "C" fn(*mut [u8; 16], c_int) -> Status>,
    _library: Library,
}

/// The GPUs that this process sees, by ordinal. `None` if HIP is not installed.
pub(super) fn list() -> Result<Option<Vec<Gpu>>, String> {
    // Never unloaded, since the runtime starts threads.
    static HIP: OnceLock<Result<Option<Hip>, String>> = OnceLock::new();
    match HIP.get_or_init(load) {
        Ok(hip) => hip.as_ref().map(Hip::list).transpose(),
        Err(cause) => Err(format!("the HIP runtime cannot be loaded: {cause}")),
    }
}

fn places() -> Vec<PathBuf> {
    // A second release must not be loaded beside the one that the program has linked.
    let linked = NAMES[1..].iter().find(|name| loader::is_loaded(name));
    // Programs often find ROCm through their own run path, so the loader may know of none, or only
    // of the distribution's older one.
    let chosen = std::env::var_os("ROCM_PATH").and_then(|path| std::path::absolute(path).ok());
    let folders = chosen.map(|root| root.join("lib")).into_iter();
    let folders = folders.chain([PathBuf::new(), "/opt/rocm/lib".into()]);
    let installed = folders.flat_map(|folder| NAMES.map(|name| folder.join(name)));
    linked.map(PathBuf::from).into_iter().chain(installed).collect()
}

fn load() -> Result<Option<Hip>, String> {
    // SAFETY: only AMD's runtime goes by these names, and its initializers ask nothing of us. The
    // types are those of `hip_runtime_api.h`, and the functions are stored with their library.
    unsafe {
        let Some(library) = loader::open_first(&places())? else { return Ok(None) };
        Ok(Some(Hip {
            error_name: function(&library, "hipGetErrorName")?,
            count: function(&library, "hipGetDeviceCount")?,
            device: function(&library, "hipDeviceGet")?,
            name: function(&library, "hipDeviceGetName")?,
            pci_address: function(&library, "hipDeviceGetPCIBusId")?,
            memory: function(&library, "hipDeviceTotalMem")?,
            uuid: function(&library, "hipDeviceGetUuid").ok(),
            _library: library,
        }))
    }
}

impl Hip {
    fn list(&self) -> Result<Vec<Gpu>, String> {
        let mut count = 0;
        // This starts the runtime. `hipInit` would too, but calls a lack of devices "invalid".
        // SAFETY: `count` is there to be written.
        match unsafe { (self.count)(&mut count) } {
            NO_DEVICE | INSUFFICIENT_DRIVER => return Ok(Vec::new()),
            status => self.check("hipGetDeviceCount", status)?,
        }
        let gpu =
            |ordinal| self.inspect(ordinal).map_err(|why| format!("at ordinal {ordinal}, {why}"));
        (0..count).map(gpu).collect()
    }

    fn inspect(&self, ordinal: c_int) -> Result<Gpu, String> {
        let (mut device, mut memory, mut uuid) = (0, 0, [0; 16]);
        let (mut name, mut address) = ([0; 256], [0; 32]);
        // SAFETY: each pointer is to a value of the type that the call writes, or to a buffer of
        // the length that it is given. The runtime checks the numbers of devices.
        unsafe {
            self.check("hipDeviceGet", (self.device)(&mut device, ordinal))?;
            self.check("hipDeviceTotalMem", (self.memory)(&mut memory, device))?;
            let status = (self.name)(name.as_mut_ptr(), name.len() as c_int, device);
            self.check("hipDeviceGetName", status)?;
            let status = (self.pci_address)(address.as_mut_ptr(), address.len() as c_int, ordinal);
            self.check("hipDeviceGetPCIBusId", status)?;
            // A UUID is 16 hexadecimal digits as text. A GPU without one has "XX" there.
            let is_known = self.uuid.is_some_and(|get| get(&mut uuid, device) == SUCCESS);
            if !is_known || uuid.starts_with(b"XX\0") {
                uuid = [0; 16];
            }
        }
        Ok(Gpu {
            name: loader::text(&name),
            pci_address: loader::text(&address).map(|address| address.to_ascii_lowercase()),
            memory_bytes: Some(memory as u64),
            ..Gpu::new(ordinal as usize, Uuid::from_bytes(uuid))
        })
    }

    fn check(&self, function: &str, status: Status) -> Result<(), String> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: it takes any status, and returns a C string that lives as long as the library.
        let name = unsafe {
            let name = (self.error_name)(status);
            if name.is_null() { c"an error" } else { CStr::from_ptr(name) }
        };
        Err(format!("{function} failed: {} ({status})", name.to_string_lossy()))
    }
}
