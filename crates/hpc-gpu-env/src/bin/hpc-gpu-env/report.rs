//! What the program prints.

use std::io::Write;

use hpc_gpu_env::hpc_comm::BoxError;
use hpc_gpu_env::{Assignment, Gpu};
use serde::Serialize;
use tabwriter::TabWriter;

use crate::survey::Rank;
use crate::warnings::Warning;

#[derive(Serialize)]
pub struct Report {
    pub ranks: Vec<Rank>,
    pub warnings: Vec<Warning>,
}

impl Report {
    pub fn json(&self) -> Result<String, BoxError> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// A line for each GPU of each rank, and then the warnings.
    pub fn table(&self) -> Result<String, BoxError> {
        let mut table = TabWriter::new(Vec::new());
        writeln!(table, "HOST\tRANK\tCPUS\tTHREADS\tGPU\tNUMA\tNAME\tUUID")?;
        for Rank { host, rank, assignment, .. } in &self.ranks {
            let Assignment { gpus, cpus, threads, .. } = assignment;
            let cpus = if cpus.is_empty() { "?".to_owned() } else { cpus.to_string() };
            let start = format!("{host}\t{rank}\t{cpus}\t{threads}");
            if gpus.is_empty() {
                writeln!(table, "{start}\t-\t-\t-\t-")?;
            }
            for Gpu { ordinal, numa_node, name, uuid, .. } in gpus {
                let name = name.as_deref().unwrap_or("?");
                let numa_node = numa_node.map_or("?".to_owned(), |node| node.to_string());
                writeln!(table, "{start}\t{ordinal}\t{numa_node}\t{name}\t{uuid}")?;
            }
        }
        let mut text = table.into_inner()?;
        if !self.warnings.is_empty() {
            writeln!(text)?;
        }
        for Warning { host, message, .. } in &self.warnings {
            writeln!(text, "warning: {host}: {message}")?;
        }
        Ok(String::from_utf8(text)?)
    }
}
