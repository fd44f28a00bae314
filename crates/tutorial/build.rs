//! Joins the pieces of Rust in the tutorial.

use std::path::Path;
use std::{env, fs, io};

const PAGE: &str = "../../docs/tutorial.md";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PAGE}");
    let page = fs::read_to_string(PAGE)?;
    let code = String::from_iter(page.split("```").filter_map(|piece| piece.strip_prefix("rust")));
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("main.rs"), code)
}
