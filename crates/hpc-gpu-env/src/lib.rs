#![doc = include_str!("../README.md")]

mod amd;
mod any_vendor;
mod assign;
mod config;
mod cpus;
mod discovery;
mod error;
mod gpu;
mod intel;
mod loader;
mod locality;
mod nvidia;
#[cfg(target_os = "linux")]
mod openmp;
mod parsing;
mod plan;
mod uuid;

pub use amd::Amd;
pub use any_vendor::{AnyVendor, Vendor};
pub use assign::{assign, find_private_gpu};
pub use config::{Config, Policy};
pub use cpus::CpuSet;
pub use cudarc;
pub use discovery::{Discovery, View};
pub use error::{Competitors, Error, Shortage};
pub use gpu::{ComputeMode, Gpu};
pub use hpc_comm;
pub use intel::Intel;
pub use nvidia::Nvidia;
pub use plan::{Assignment, plan_node};
pub use uuid::Uuid;
