//! Installs `hpc-armci` as a C library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use test_launch::{Installation, workspace};

use crate::cargo;

#[derive(clap::Args)]
pub struct Options {
    /// openmpi, mpich, or the prefix of another installation
    #[arg(long, default_value = "openmpi")]
    pub mpi: String,
    /// The folder that gets lib/ and include/
    #[arg(long, value_name = "DIR")]
    pub prefix: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let (mpi, prefix) = (Installation::find(&options.mpi)?, std::path::absolute(&options.prefix)?);
    // The build takes minutes, so a prefix that cannot be written should fail first.
    for folder in ["lib/pkgconfig", "include"].map(|name| prefix.join(name)) {
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let build = build(&mpi)?;
    let headers = ["armci.h", "message.h"].map(|name| workspace().join(HEADERS).join(name));
    for (files, folder) in [(&build.libraries[..], "lib"), (&headers, "include")] {
        files.iter().try_for_each(|file| install(file, &prefix.join(folder)))?;
    }
    fs::write(prefix.join("lib/pkgconfig/armci.pc"), pkg_config(&prefix, &mpi.name, &build))?;
    println!("Installed ARMCI for {} in {}", mpi.name, prefix.display());
    Ok(())
}

const HEADERS: &str = "crates/hpc-armci/include";

#[derive(Default)]
struct Build {
    version: String,
    libraries: Vec<PathBuf>,
    /// The linker's arguments for all that the static library needs.
    needed: Vec<String>,
}

fn build(mpi: &Installation) -> Result<Build> {
    let arguments = "rustc --release --package hpc-armci --lib --features mpi \
                     --message-format=json -- --print=native-static-libs";
    let output = cargo::command(Some(mpi), arguments).stderr(Stdio::inherit()).output()?;
    let strings = |list: &Value| -> Vec<String> {
        list.as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
    };
    let mut build = Build::default();
    for report in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let report = report?;
        let message = &report["message"];
        match message["message"].as_str().and_then(|text| text.strip_prefix("native-static-libs:"))
        {
            Some(libraries) => build.needed.extend(libraries.split_whitespace().map(Into::into)),
            None if message["level"] == "note" => {}
            None => eprint!("{}", message["rendered"].as_str().unwrap_or_default()),
        }
        // What build scripts have compiled is inside the static library. The other folders are MPI's.
        for folder in strings(&report["linked_paths"]) {
            let folder = folder.strip_prefix("native=").unwrap_or(&folder);
            let option = format!("-L{folder}");
            if !Path::new(folder).starts_with(&mpi.target_dir) && !build.needed.contains(&option) {
                build.needed.push(option);
            }
        }
        if report["reason"] == "compiler-artifact" && report["target"]["name"] == "armci" {
            let files = strings(&report["filenames"]).into_iter();
            build.libraries.extend(files.filter(|file| !file.ends_with(".rlib")).map(Into::into));
            let id = report["package_id"].as_str().unwrap_or_default();
            build.version = id.rsplit(['#', '@']).next().unwrap_or_default().to_owned();
        }
    }
    ensure!(output.status.success(), "the build failed");
    ensure!(build.libraries.len() == 2, "cargo has built {:?}", build.libraries);
    Ok(build)
}

/// A running program may have mapped the old file, so that is replaced and not overwritten.
fn install(file: &Path, folder: &Path) -> Result<()> {
    let installed = folder.join(file.file_name().unwrap_or_default());
    let replace = || {
        let copy = tempfile::NamedTempFile::new_in(folder)?;
        fs::copy(file, &copy)?;
        anyhow::Ok(copy.persist(&installed).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", installed.display()))
}

fn pkg_config(prefix: &Path, mpi: &str, Build { version, needed, .. }: &Build) -> String {
    let escaped = |word: &str| {
        let escape = |letter| matches!(letter, ' ' | '\\' | '\'' | '"' | '#').then_some('\\');
        String::from_iter(
            word.chars().flat_map(|letter| escape(letter).into_iter().chain([letter])),
        )
    };
    let prefix = escaped(&prefix.to_string_lossy());
    let needed = Vec::from_iter(needed.iter().map(|word| escaped(word))).join(" ");
    format!(
        "prefix={prefix}\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n\
         Name: armci\nDescription: ARMCI from hpc-armci, for the mpicc of {mpi}\nVersion: {version}\n\
         Cflags: -I${{includedir}}\nLibs: -L${{libdir}} -larmci\nLibs.private: {needed}\n"
    )
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn pkg_config_keeps_paths_with_spaces_whole() {
        let needed = vec!["-L/opt/an mpi/lib".to_owned(), "-lmpi".to_owned()];
        let build = Build { version: "1.2.3".to_owned(), needed, libraries: Vec::new() };
        let folder = tempfile::tempdir().unwrap();
        let text = pkg_config("/opt/my armci".as_ref(), "MPI", &build);
        fs::write(folder.path().join("armci.pc"), text).unwrap();
        let script = r#"eval "printf '%s\n' $(pkg-config --static --cflags --libs armci)""#;
        let mut shell = Command::new("sh");
        let words =
            shell.args(["-c", script]).env("PKG_CONFIG_PATH", folder.path()).output().unwrap();
        let expected =
            "-I/opt/my armci/include\n-L/opt/my armci/lib\n-larmci\n-L/opt/an mpi/lib\n-lmpi\n";
        assert_eq!(String::from_utf8_lossy(&words.stdout), expected);
    }
}
