//! The structures that Level Zero fills in, laid out as in `ze_api.h`.

use std::ffi::c_void;

/// What starts each structure: its kind, and a chain of extensions.
#[repr(C)]
#[derive(Clone, Copy)]
struct Head {
    kind: u32,
    next: *mut c_void,
}

const fn head(kind: u32) -> Head {
    Head { kind, next: std::ptr::null_mut() }
}

/// `ze_device_properties_t`.
#[repr(C)]
pub(super) struct DeviceProperties {
    head: Head,
    device_type: u32,
    _ids_flags_and_clock: [u32; 5],
    _largest_allocation: u64,
    _execution_units: [u32; 7],
    _timer_resolution: u64,
    _timestamp_bits: [u32; 2],
    pub uuid: [u8; 16],
    pub name: [u8; 256],
}

impl DeviceProperties {
    pub const BLANK: Self = Self {
        head: head(0x3),
        device_type: 0,
        _ids_flags_and_clock: [0; 5],
        _largest_allocation: 0,
        _execution_units: [0; 7],
        _timer_resolution: 0,
        _timestamp_bits: [0; 2],
        uuid: [0; 16],
        name: [0; 256],
    };

    pub fn is_gpu(&self) -> bool {
        self.device_type == 1
    }
}

/// `ze_device_memory_properties_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct MemoryProperties {
    head: Head,
    _flags_clock_and_width: [u32; 3],
    pub bytes: u64,
    _name: [u8; 256],
}

impl MemoryProperties {
    pub const BLANK: Self =
        Self { head: head(0x7), _flags_clock_and_width: [0; 3], bytes: 0, _name: [0; 256] };
}

/// `ze_pci_ext_properties_t`.
#[repr(C)]
pub(super) struct PciProperties {
    head: Head,
    address: [u32; 4],
    _link: [i32; 2],
    _bandwidth: i64,
}

impl PciProperties {
    pub const BLANK: Self =
        Self { head: head(0x10008), address: [0; 4], _link: [0; 2], _bandwidth: 0 };

    /// As Linux writes it.
    pub fn address(&self) -> String {
        let [domain, bus, device, function] = self.address;
        format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}
