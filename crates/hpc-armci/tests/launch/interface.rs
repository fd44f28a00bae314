//! The headers, against the library's symbols and against the headers of Debian's ARMCI-MPI.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;

use test_launch::{Armci, Launcher};

use crate::programs::{in_crate, in_target, mpi};

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn is_of_armci(name: &str) -> bool {
    name.to_lowercase().starts_with("armci_")
}

/// What the compiler makes of one `armci.h`.
struct Headers {
    /// By name, with the types of the arguments only.
    prototypes: BTreeMap<String, String>,
    layout: String,
}

impl Headers {
    /// Those in the `include` folder, or else the system's. `name` is that of the files to make.
    fn read(launcher: &Launcher, name: &str, include: Option<PathBuf>) -> Self {
        let (program, list) = (in_target(name), in_target(name).with_extension("txt"));
        let mut compiler = mpi(launcher).compiler();
        compiler.args(include.iter().flat_map(|folder| ["-I".as_ref(), folder.as_os_str()]));
        compiler.arg(in_crate("tests/launch/layout.c")).arg("-aux-info").arg(&list);
        output_of(compiler.arg("-o").arg(&program));
        let named = |line: &str| {
            let (_, prototype) = line.split_once("*/ ")?;
            let name = prototype.split_once(" (")?.0.rsplit([' ', '*']).next()?;
            is_of_armci(name).then(|| (name.to_owned(), prototype.to_owned()))
        };
        let prototypes = std::fs::read_to_string(list).unwrap().lines().filter_map(named).collect();
        Self { prototypes, layout: output_of(&mut Command::new(program)) }
    }
}

pub fn the_headers_declare_what_the_library_exports(launcher: &Launcher) {
    let declared = Headers::read(launcher, "declared", Some(in_crate("include"))).prototypes;
    let library = Armci::Shared.library(mpi(launcher)).unwrap();
    let mut list = Command::new("nm");
    let exported = output_of(list.args(["-D", "--defined-only", "-j"]).arg(library));
    assert!(declared.contains_key("ARMCI_Malloc_local") && declared.contains_key("armci_msg_sel"));
    assert_eq!(
        BTreeSet::from_iter(exported.lines()),
        declared.keys().map(|name| &**name).collect()
    );
}

pub fn the_interface_is_that_of_armci_mpi(launcher: &Launcher) {
    let ours = Headers::read(launcher, "ours", Some(in_crate("include")));
    let debian = Headers::read(launcher, "debian", None);
    assert!(ours.layout.contains("sizeof(armci_hdl_t) = 8"));
    assert_eq!(ours.layout, debian.layout);
    assert!(debian.prototypes.contains_key("armci_exchange_address"), "these are not Debian's");
    for (name, theirs) in &debian.prototypes {
        let is_listed = include_str!("../../README.md").contains(&format!("`{name}`"));
        match ours.prototypes.get(name) {
            Some(ours) => assert_eq!(ours, theirs),
            None => assert!(is_listed, "the README does not say that {name} is missing"),
        }
    }
}
