//! Calls into Level Zero's loader.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::Library;

use super::types::{DeviceProperties, MemoryProperties, PciProperties};
use crate::loader::{self, function};
use crate::{Gpu, Uuid};

const LOADER: &str = "libze_loader.so.1";
const GPU_DRIVERS_ONLY: u32 = 1;

type Handle = *mut c_void;
type Status = u32;
const SUCCESS: Status = 0;
/// What `zeInit` returns if there is no driver, or none that has a device.
const UNINITIALIZED: Status = 0x7800_0001;

struct LevelZero {
    /// What `zeInit` has returned.
    start: Status,
    drivers: unsafe extern "C" fn(*mut u32, *mut Handle) -> Status,
    devices: unsafe extern "C" fn(Handle, *mut u32, *mut Handle) -> Status,
    properties: unsafe extern "C" fn(Handle, *mut DeviceProperties) -> Status,
    memories: unsafe extern "C" fn(Handle, *mut u32, *mut MemoryProperties) -> Status,
    /// It is an extension, which a loader or a driver may lack.
    pci: Option<unsafe extern "C" fn(Handle, *mut PciProperties) -> Status>,
    _library: Library,
}

/// The GPUs that this process sees, by ordinal. `None` if Level Zero is not installed.
pub(super) fn list() -> Result<Option<Vec<Gpu>>, String> {
    // Never unloaded, so that the drivers start only once.
    static LOADED: OnceLock<Result<Option<LevelZero>, String>> = OnceLock::new();
    match LOADED.get_or_init(load) {
        Ok(loaded) => loaded.as_ref().map(LevelZero::list).transpose(),
        Err(cause) => Err(format!("the Level Zero loader cannot be loaded: {cause}")),
    }
}

fn load() -> Result<Option<LevelZero>, String> {
    // SAFETY: only Level Zero's loader goes by this name, and its initializers ask nothing of us.
    // The types are those of `ze_api.h`, and the functions are stored with their library.
    unsafe {
        let Some(library) = loader::open_first(&[LOADER])? else { return Ok(None) };
        let init: unsafe extern "C" fn(u32) -> Status = function(&library, "zeInit")?;
        Ok(Some(LevelZero {
            drivers: function(&library, "zeDriverGet")?,
            devices: function(&library, "zeDeviceGet")?,
            properties: function(&library, "zeDeviceGetProperties")?,
            memories: function(&library, "zeDeviceGetMemoryProperties")?,
            pci: function(&library, "zeDevicePciGetPropertiesExt").ok(),
            start: init(GPU_DRIVERS_ONLY),
            _library: library,
        }))
    }
}

impl LevelZero {
    fn list(&self) -> Result<Vec<Gpu>, String> {
        if self.start == UNINITIALIZED {
            return Ok(Vec::new());
        }
        check("zeInit", self.start)?;
        let mut gpus = Vec::new();
        // SAFETY: `fetch` passes no list, or one with room for `count` handles.
        let drivers = |count: &mut u32, list| unsafe { (self.drivers)(count, list) };
        for driver in fetch("zeDriverGet", null_mut(), drivers)? {
            // SAFETY: as above, and the loader made the driver's handle.
            let devices = |count: &mut u32, list| unsafe { (self.devices)(driver, count, list) };
            for device in fetch("zeDeviceGet", null_mut(), devices)? {
                // SAFETY: the driver made the handle.
                let gpu = unsafe { self.inspect(gpus.len(), device) };
                gpus.extend(gpu.map_err(|cause| format!("at ordinal {}, {cause}", gpus.len()))?);
            }
        }
        Ok(gpus)
    }

    /// `None` for a device that is no GPU.
    ///
    /// # Safety
    ///
    /// `device` must be a handle from `zeDeviceGet`.
    unsafe fn inspect(&self, ordinal: usize, device: Handle) -> Result<Option<Gpu>, String> {
        let (mut properties, mut pci) = (DeviceProperties::BLANK, PciProperties::BLANK);
        // SAFETY: the handle is valid, and the structure is of the kind that its head states.
        check("zeDeviceGetProperties", unsafe { (self.properties)(device, &mut properties) })?;
        if !properties.is_gpu() {
            return Ok(None);
        }
        // SAFETY: as above.
        let has_address = self.pci.is_some_and(|get| unsafe { get(device, &mut pci) } == SUCCESS);
        // SAFETY: as above, and `fetch` passes no list, or one with room for `count` structures.
        let memories = |count: &mut u32, list| unsafe { (self.memories)(device, count, list) };
        let memories = fetch("zeDeviceGetMemoryProperties", MemoryProperties::BLANK, memories)?;
        Ok(Some(Gpu {
            name: loader::text(&properties.name),
            pci_address: has_address.then(|| pci.address()),
            memory_bytes: memories.iter().map(|memory| memory.bytes).reduce(u64::saturating_add),
            ..Gpu::new(ordinal, Uuid::from_bytes(properties.uuid))
        }))
    }
}

/// Level Zero hands out a list in two calls: one for its length, and one to fill it.
fn fetch<T: Copy>(
    function: &str,
    blank: T,
    call: impl Fn(&mut u32, *mut T) -> Status,
) -> Result<Vec<T>, String> {
    let mut count = 0;
    check(function, call(&mut count, null_mut()))?;
    let mut list = vec![blank; count as usize];
    if count > 0 {
        check(function, call(&mut count, list.as_mut_ptr()))?;
    }
    list.truncate(count as usize);
    Ok(list)
}

/// Old loaders have no function that describes an error.
fn check(function: &str, status: Status) -> Result<(), String> {
    let meaning = match status {
        SUCCESS => return Ok(()),
        0x7000_0001 => "the device is lost",
        0x7001_0000 => "permission is denied",
        0x7002_0000 => "a dependency of the driver is missing",
        _ => "Level Zero error",
    };
    Err(format!("{function} failed: {meaning} ({status:#x})"))
}
