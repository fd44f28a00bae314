//! `hpc-gpu-env exec`: assigns a node's GPUs without MPI, and then becomes the program.
//!
//! The ranks meet, and take two rounds. In the first they say what they see, and get their parts.
//! In the second they say that they are ready, so that the program starts on all of them or on none.

mod binding;
mod deadline;
mod failure;
mod hydra;
mod meeting;
mod parts;
mod place;
mod probe;
mod program;
mod system;
mod visibility;
mod wire;

use std::convert::Infallible;
use std::process::ExitCode;
use std::time::Duration;

use hpc_gpu_env::{Gpu, Vendor, View};

use self::failure::{Failure, say};
use self::meeting::Meeting;
use self::parts::{Part, Request};
use self::place::Place;
use self::program::Program;
use self::visibility::Settings;
use crate::options::{self, Command, Demand, Exec, Options, VendorName};

/// `options` are `None` if the command line is wrong, which the other ranks must still learn.
pub fn main(options: Option<Options>) -> ExitCode {
    let vendor = options.as_ref().and_then(|options| options.vendor).unwrap_or(VendorName::Any);
    let order = match options {
        Some(Options { command: Some(Command::Probe), .. }) => return probe::answer(vendor),
        Some(Options { json: true, .. }) => Err("--json does not go with exec".to_owned()),
        Some(Options { command: Some(Command::Exec(exec)), demand, .. }) => Ok((exec, demand)),
        _ => Err("its command line is wrong".to_owned()),
    };
    let place = place::find();
    let rank = place.as_ref().ok().map(|place| place.rank);
    let Err(failure) = place.map_err(Failure::from).and_then(|place| run(&place, vendor, order));
    let failure = failure.report(rank);
    if place::is_under_hydra() {
        hydra::end_job(failure.status);
    }
    ExitCode::from(failure.status)
}

fn run(
    place: &Place,
    vendor: VendorName,
    order: Result<(Exec, Demand), String>,
) -> Result<Infallible, Failure> {
    let usual = options::time(options::PATIENCE).expect("the default is a time");
    let timeout = order.as_ref().map_or(usual, |(exec, _)| exec.timeout);
    let mut meeting = Meeting::join(place, timeout)?;

    let prepared = order.map_err(Failure::from).and_then(|(exec, demand)| {
        let program = Program::find(exec.words)?;
        let (vendor, view) = probe::look(vendor, &Settings::new(), timeout)?;
        Ok((program, vendor, Request { demand, wants_binding: exec.bind, view }))
    });
    let request = prepared.as_ref().map(|(_, _, request)| request.clone()).map_err(Failure::clone);
    let part = meeting.round(request, parts::plan)?;
    let (program, vendor, request) = prepared?;

    let settings = take(&part, &request.view, vendor, timeout).map_err(Failure::from);
    let readiness = settings.as_ref().map(drop).map_err(Failure::clone);
    meeting.round(readiness, |_, ready| Ok(ready))?;
    drop(meeting);
    if let Some(warning) = warning(&request, &part) {
        say("warning", Some(place.rank), &warning);
    }
    Err(program.start(&settings?))
}

/// Binds this process, and returns the variables that leave the program its GPUs.
fn take(
    part: &Part,
    view: &View,
    vendor: Option<Vendor>,
    timeout: Duration,
) -> Result<Settings, String> {
    part.cpus.as_ref().map_or(Ok(()), binding::apply)?;
    let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let settings = visibility::narrow(vendor, view.gpus.len(), &part.gpus, variable);
    if settings.iter().all(|(name, value)| variable(name).as_ref() == Some(value)) {
        return Ok(settings);
    }
    // Releases differ in how they read their variables, and a wrong guess would make two ranks
    // share a GPU unnoticed. So the runtime itself is asked what the program will see.
    let vendor = vendor.and_then(VendorName::of).unwrap_or(VendorName::Any);
    let (_, seen) = probe::look(vendor, &settings, timeout)?;
    let [wanted, got] = [&part.gpus, &seen.gpus].map(|gpus| names(gpus));
    if wanted != got {
        let setting = seen.visibility.unwrap_or_default();
        return Err(format!("it was given {wanted}, but the driver shows it {got} ({setting})"));
    }
    Ok(settings)
}

/// What identifies these GPUs, whatever their ordinals.
fn names(gpus: &[Gpu]) -> String {
    let name = |gpu: &Gpu| format!("{} at {}", gpu.uuid, gpu.pci_address.as_deref().unwrap_or("?"));
    let mut names = Vec::from_iter(gpus.iter().map(name));
    names.sort();
    if names.is_empty() { "no GPU".to_owned() } else { names.join(" and ") }
}

/// A rank that sees no GPU is not warned, since a node without any is no mistake.
fn warning(Request { view, wants_binding, .. }: &Request, part: &Part) -> Option<String> {
    if part.gpus.is_empty() {
        let setting = view.visibility.as_deref().unwrap_or_default();
        return (!view.gpus.is_empty()).then(|| format!("no GPU is left for it ({setting})"));
    }
    let why = match &part.gpus[0].near_cpus {
        None => "the CPUs near its GPU are unknown".to_owned(),
        Some(_) => format!("none of its CPUs ({}) is near its GPU; start it unbound", view.cpus),
    };
    (*wants_binding && part.cpus.is_none()).then(|| format!("--bind has no effect: {why}"))
}
