//! Which CPUs are near a PCI device, as Linux tells in sysfs. What it does not tell is left out.

use std::path::Path;
use std::str::FromStr;

use crate::{CpuSet, Gpu};

pub(crate) fn add(gpus: &mut [Gpu]) {
    gpus.iter_mut().for_each(|gpu| locate(Path::new("/sys"), gpu));
}

fn locate(sysfs: &Path, gpu: &mut Gpu) {
    let Some((slot, function)) = gpu.pci_address.as_deref().and_then(|all| all.rsplit_once('.'))
    else {
        return;
    };
    // AMD numbers the partitions of a GPU as functions, of which only the first is on the bus.
    let folders = [function, "0"].map(|last| sysfs.join(format!("bus/pci/devices/{slot}.{last}")));
    let Some(device) = folders.iter().find(|folder| folder.exists()) else { return };
    // Linux writes -1 where the firmware names no node.
    gpu.numa_node = read(&device.join("numa_node"));
    gpu.near_cpus = read(&device.join("local_cpulist")).filter(|cpus: &CpuSet| !cpus.is_empty());
    gpu.socket_cpus = gpu.near_cpus.as_ref().and_then(|near| sockets_of(sysfs, near));
}

fn sockets_of(sysfs: &Path, cpus: &CpuSet) -> Option<CpuSet> {
    let mut all = CpuSet::default();
    for cpu in cpus.iter() {
        if !all.contains(cpu) {
            // Old kernels lack its newer name, `package_cpus_list`. An offline CPU has neither.
            let list = format!("devices/system/cpu/cpu{cpu}/topology/core_siblings_list");
            all.0.extend(read::<CpuSet>(&sysfs.join(list)).unwrap_or_default().0);
        }
    }
    (!all.is_empty()).then_some(all)
}

fn read<T: FromStr>(file: &Path) -> Option<T> {
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Uuid;

    #[test]
    fn an_address_gives_the_node_and_the_socket() {
        let sysfs = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("bus/pci/devices/0000:c1:00.0/numa_node", "3\n"),
            ("bus/pci/devices/0000:c1:00.0/local_cpulist", "5-7,70\n"),
            ("bus/pci/devices/0001:02:00.0/numa_node", "-1\n"),
            ("bus/pci/devices/0001:02:00.0/local_cpulist", "\n"),
            ("devices/system/cpu/cpu6/topology/core_siblings_list", "0-7,64-71\n"),
        ] {
            let path = sysfs.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let at = |address: &str| {
            let mut gpu = Gpu::new(0, Uuid::from_bytes([0; 16]));
            gpu.pci_address = Some(address.to_owned());
            locate(sysfs.path(), &mut gpu);
            (gpu.numa_node, gpu.near_cpus, gpu.socket_cpus)
        };
        let expected = (Some(3), "5-7,70".parse().ok(), "0-7,64-71".parse().ok());
        assert_eq!(at("0000:c1:00.0"), expected);
        assert_eq!(at("0000:c1:00.5"), expected);
        assert_eq!(at("0001:02:00.0"), (None, None, None));
        assert_eq!(at("0000:ff:00.0"), (None, None, None));
    }
}
