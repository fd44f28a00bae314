//! Opening a context, on the stand-ins and, with `HPC_TEST_REAL_GPU=1`, on real hardware.

use std::io::Write;
use std::process::{Command, ExitCode};

use hpc_comm::BoxError;
use hpc_gpu_env::{Error, Gpu, find_private_gpu};
use test_launch::{Check, Launcher, checks};

use crate::conditions::{on_threads, only_if};
use crate::doubles::{self, job, uuid};

pub fn checks() -> Vec<Check> {
    let is_wanted = |_: &_| std::env::var("HPC_TEST_REAL_GPU").is_ok_and(|set| set.trim() == "1");
    [
        checks![the_hardware_test_passes_on_the_stand_ins],
        only_if(
            on_threads,
            checks![
                a_context_that_cannot_be_opened_is_an_error,
                a_stored_gpu_is_found_by_its_uuid,
                a_uuid_of_zeros_opens_the_gpu_at_its_address
            ],
        ),
        only_if(is_wanted, checks![real_hardware]),
    ]
    .concat()
}

fn nvidia_smi(options: &[&str]) -> Result<String, BoxError> {
    let output = Command::new("nvidia-smi").args(options).output()?;
    assert!(output.status.success(), "nvidia-smi failed: {output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

/// Each rank that gets a GPU copies data there and back, and checks it against `nvidia-smi`.
pub fn round_trip() -> ExitCode {
    doubles::apply_settings(std::env::current_exe().unwrap());
    hpc_comm::run(|comm| {
        let Some(gpu) = find_private_gpu(comm)? else { return Ok(()) };
        let context = gpu.open_context()?;
        assert_eq!(context.ordinal(), gpu.ordinal);

        let stream = context.default_stream();
        let data = Vec::from_iter((0..1 << 18).map(|index: u64| index * 31 + comm.rank() as u64));
        let returned = stream.clone_dtoh(&stream.clone_htod(&data)?)?;
        stream.synchronize()?;
        assert!(returned == data, "the data came back changed");

        let listed = nvidia_smi(&["-L"])?;
        assert!(listed.contains(&format!("(UUID: {})", gpu.uuid)), "{gpu} is not in {listed}");
        // The address shows that the UUID is this GPU's, and not merely that of some GPU.
        let addresses = nvidia_smi(&["--query-gpu=uuid,pci.bus_id", "--format=csv,noheader"])?;
        let whole = gpu.mig_parent.unwrap_or(gpu.uuid).to_string();
        let line = addresses.lines().find(|line| line.starts_with(&whole)).unwrap_or_default();
        let address = gpu.pci_address.as_deref().ok_or("the GPU has no PCI address")?;
        assert!(line.trim().to_lowercase().ends_with(address), "{gpu:?} is not in {addresses}");

        // One write, so that the launcher keeps the line whole.
        Ok(std::io::stdout().write_all(format!("verified {gpu}\n").as_bytes())?)
    })
}

fn real_hardware(launcher: &Launcher) {
    let output = launcher.scenario(2, "round trip").run().expect_success();
    assert!(output.contains("verified "), "no rank got a GPU");
    print!("{output}");
}

fn the_hardware_test_passes_on_the_stand_ins(launcher: &Launcher) {
    let output =
        job(launcher, "round trip", &["SEES=3,1 DOUBLE_CONTEXTS=0"; 4]).run().expect_success();
    for (ordinal, device) in [(0, 3), (1, 1)] {
        let line = format!("verified Double {device} (ordinal {ordinal}, {})", uuid(device));
        assert_eq!(output.matches(&line).count(), launcher.nodes, "{output}");
    }
}

fn a_context_that_cannot_be_opened_is_an_error(launcher: &Launcher) {
    let cause = format!("cannot open a context on {}: CUDA_ERROR_DEVICE_UNAVAILABLE", uuid(2));
    job(launcher, "round trip", &["SEES=2 DOUBLE_CONTEXTS=46"]).run().expect_failure(&[&cause]);
}

/// Opens GPU 5, which had ordinal 0 in some other process.
pub fn open_stored() -> ExitCode {
    doubles::apply_settings(std::env::current_exe().unwrap());
    hpc_comm::run(|_| {
        match Gpu::new(0, uuid(5).parse()?).open_context() {
            Ok(context) => println!("opened {}", context.name()?),
            Err(Error::NotVisible(uuid)) => println!("{uuid} is not visible"),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    })
}

fn a_stored_gpu_is_found_by_its_uuid(launcher: &Launcher) {
    let open = |settings| job(launcher, "stored", &[settings]).run().expect_success();
    assert_eq!(open("SEES=1,5 DOUBLE_CONTEXTS=0"), "opened Double 5\n");
    for settings in ["SEES=1", "DRIVER=none"] {
        assert_eq!(open(settings), format!("{} is not visible\n", uuid(5)));
    }
}

pub fn open_own() -> ExitCode {
    doubles::apply_settings(std::env::current_exe().unwrap());
    hpc_comm::run(|comm| {
        let gpu = find_private_gpu(comm)?.ok_or("it got no GPU")?;
        assert_eq!(gpu.open_context()?.ordinal(), comm.rank());
        Ok(())
    })
}

fn a_uuid_of_zeros_opens_the_gpu_at_its_address(launcher: &Launcher) {
    job(launcher, "own", &["DOUBLE_SAME_UUID=0 DOUBLE_CONTEXTS=0"; 3]).run().expect_success();
}
