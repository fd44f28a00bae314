//! Shares the devices of another vendor. Here every node pretends to have two.

use hpc_gpu_env::hpc_comm::{self, BoxError};
use hpc_gpu_env::{Config, Discovery, Gpu, Policy, Uuid, View};

struct Acme;

impl Discovery for Acme {
    fn discover(&self) -> Result<View, BoxError> {
        // A real one would ask the vendor's runtime for each device's UUID.
        Ok(View::new((0..2).map(|ordinal| {
            let mut gpu = Gpu::new(ordinal, Uuid::from_bytes([ordinal as u8 + 1; 16]));
            gpu.name = Some("Acme 9000".to_owned());
            gpu
        })))
    }
}

fn main() -> std::process::ExitCode {
    hpc_comm::run(|comm| {
        let assignment =
            hpc_gpu_env::assign(comm, &Config::default().policy(Policy::Share), &Acme)?;
        let (gpu, threads) = (&assignment.gpus[0], assignment.threads);
        println!("rank {}: {threads} thread(s), 1/{} of {gpu}", comm.rank(), gpu.sharers);
        assert_eq!(gpu.ordinal, comm.node_rank() % 2);
        assert!(gpu.sharers <= comm.node_size().div_ceil(2));
        Ok(())
    })
}
