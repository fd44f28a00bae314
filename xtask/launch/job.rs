//! The command line that starts a job, and what came of it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Flavour, Installation};

/// The positive sign that a job has come to its end: MPICH reports success for an early exit too.
pub const SIGN_OFF: &str = "all done";

/// `timeout` exits with one of these when it had to end the job.
const TIMED_OUT: [i32; 2] = [124, 137];

/// The root of this workspace.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package lies in the workspace")
}

/// Whether this user may make mount namespaces.
pub fn can_make_namespaces() -> bool {
    let probe = Command::new("unshare").args(["-Urm", "true"]).output();
    probe.is_ok_and(|output| output.status.success())
}

/// How ranks are started.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launcher {
    /// `None` for threads.
    pub mpi: Option<Installation>,
    /// More than one puts the ranks in network namespaces, joined by TCP.
    pub nodes: usize,
}

impl Launcher {
    /// The variable through which `cargo xtask` hands its launcher to a `launch` test target.
    pub const VARIABLE: &str = "HPC_TEST_LAUNCHER";

    /// One process, with a thread for each rank.
    pub const THREADS: Self = Self { mpi: None, nodes: 1 };

    /// The launcher of `mpi`, on `nodes` nodes.
    pub fn new(mpi: Installation, nodes: usize) -> Result<Self> {
        if nodes > 1 && mpi.flavour == Flavour::Mpich4 {
            std::fs::create_dir_all(&mpi.target_dir)?;
            let mut compile = Command::new(&mpi.mpicc);
            mpi.select_for(&mut compile).args(["-shared", "-fPIC", "-o"]).arg(finalize_shim(&mpi));
            let source = workspace().join("ci/settle-before-finalize.c");
            ensure!(
                compile.arg(&source).status()?.success(),
                "cannot compile {}",
                source.display()
            );
        }
        Ok(Self { mpi: Some(mpi), nodes })
    }

    /// A job of `program` on `ranks` ranks, with a time limit of two minutes.
    pub fn job(&self, ranks: usize, program: impl Into<OsString>) -> Job {
        let time_limit = Some(Duration::from_secs(120));
        Job {
            launcher: self.clone(),
            ranks,
            wrapper: Vec::new(),
            words: vec![program.into()],
            variables: Vec::new(),
            folder: ".".into(),
            time_limit,
        }
    }

    /// A job of one of this test target's scenarios.
    pub fn scenario(&self, ranks: usize, name: &str) -> Job {
        self.job(ranks, std::env::current_exe().expect("a test knows its path"))
            .env(crate::checks::SCENARIO, name)
    }
}

fn finalize_shim(mpi: &Installation) -> PathBuf {
    mpi.target_dir.join("settle-before-finalize.so")
}

/// A program on some ranks, not yet started.
#[derive(Debug, Clone)]
#[must_use]
pub struct Job {
    launcher: Launcher,
    ranks: usize,
    /// What comes before the launcher.
    wrapper: Vec<OsString>,
    words: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    folder: PathBuf,
    time_limit: Option<Duration>,
}

impl Job {
    /// Adds arguments for the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Sets a variable for the launcher and all ranks.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.to_owned(), value.into()));
        self
    }

    /// Runs a shell `script` in each rank's process before the program. `$RANK` is the rank.
    pub fn on_each_rank(mut self, script: &str) -> Self {
        let script = format!("RANK=${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}\n{script}\nexec \"$@\"");
        self.words.splice(..0, ["sh", "-c", &script, "sh"].map(Into::into));
        self
    }

    /// Runs the job where a fresh tmpfs of `size`, such as `64m`, covers `folder`.
    ///
    /// This needs [`can_make_namespaces`].
    pub fn with_tmpfs(mut self, folder: impl AsRef<Path>, size: &str) -> Self {
        let script = r#"mount -t tmpfs -o "size=$1" tmpfs "$2" && shift 2 && exec "$@""#;
        self.wrapper.extend(["unshare", "-Urm", "sh", "-c", script, "sh", size].map(Into::into));
        self.wrapper.push(folder.as_ref().into());
        self
    }

    /// Sets the working directory.
    pub fn in_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Changes the time after which the job is ended.
    pub fn time_limit(self, time_limit: Option<Duration>) -> Self {
        Self { time_limit, ..self }
    }

    /// The whole command. On one node, with a core for each rank, the launcher gets no tuning.
    pub fn command(&self) -> Command {
        let mut words: Vec<OsString> = Vec::new();
        let mut variables: Vec<(&str, OsString)> = Vec::new();
        if let Some(limit) = self.time_limit {
            words.extend(
                ["timeout", "--foreground", "--kill-after=10", &limit.as_secs().to_string()]
                    .map(Into::into),
            );
        }
        words.extend(self.wrapper.iter().cloned());
        match &self.launcher.mpi {
            Some(mpi) => self.add_launcher(mpi, &mut words, &mut variables),
            None => variables.push(("HPC_RANKS", self.ranks.to_string().into())),
        }
        words.extend(self.words.iter().cloned());
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .envs(variables)
            .envs(self.variables.iter().cloned())
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        command
    }

    fn add_launcher(
        &self,
        mpi: &Installation,
        words: &mut Vec<OsString>,
        variables: &mut Vec<(&str, OsString)>,
    ) {
        let (nodes, scripts) = (self.launcher.nodes.min(self.ranks), workspace().join("ci"));
        // Traffic stays on loopback, or on the bridge between our namespaces.
        let interface = if nodes > 1 { "mpi0" } else { "lo" };
        let names = [
            "OMPI_MCA_btl_tcp_if_include",
            "OMPI_MCA_oob_tcp_if_include",
            "UCX_NET_DEVICES",
            "FI_TCP_IFACE",
        ];
        variables.extend(names.map(|name| (name, interface.into())));
        variables.extend(
            ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"]
                .map(|name| (name, "1".into())),
        );
        variables.extend(mpi.variables().into_iter().map(|(name, value)| (name, value.into())));
        if mpi.flavour == Flavour::Intel {
            // Its first choices do not heed the interface above.
            variables.push(("FI_PROVIDER", "tcp".into()));
        }
        if nodes > 1 {
            // Open MPI 5 refuses loopback here. On one node it has no daemon to talk to anyway.
            variables.push(("PRTE_MCA_prte_if_include", interface.into()));
            words.extend([scripts.join("cluster.sh").into(), nodes.to_string().into()]);
        }
        words.push(mpi.mpirun.clone().into());
        let mut add = |options: &str| words.extend(options.split(' ').map(OsString::from));
        add(&format!("-n {}", self.ranks));
        let is_crowded = self.ranks > std::thread::available_parallelism().map_or(1, usize::from);
        match (mpi.uses_hydra(), is_crowded) {
            (true, _) => add(&format!("-iface {interface}")),
            (false, true) => add("--oversubscribe --bind-to none --mca mpi_yield_when_idle 1"),
            // Each namespace would bind its first rank to the same core.
            (false, false) if nodes > 1 => add("--bind-to none"),
            // Open MPI counts cores, and not the hardware threads that a virtual machine calls CPUs.
            (false, false) => add("--use-hwthread-cpus"),
        }
        if nodes == 1 {
            return;
        }
        let slots = |node: usize| {
            let (name, ranks) = (format!("n{}", node + 1), (self.ranks + nodes - 1 - node) / nodes);
            match mpi.flavour {
                // It ignores the count.
                Flavour::Intel => vec![name; ranks].join(","),
                _ => format!("{name}:{ranks}"),
            }
        };
        let hosts = (0..nodes).map(slots).collect::<Vec<_>>().join(",");
        add(&match mpi.flavour {
            Flavour::OpenMpi4 => {
                format!("--host {hosts} --mca plm_rsh_no_tree_spawn 1 --mca plm_rsh_agent")
            }
            Flavour::OpenMpi5 => format!(
                "--host {hosts} --mca pml ob1 --mca btl self,sm,tcp --mca osc sm,rdma \
                 --prtemca plm_ssh_no_tree_spawn 1 --prtemca plm_ssh_agent"
            ),
            Flavour::Mpich4 | Flavour::Mpich5 | Flavour::Mvapich => {
                format!("-hosts {hosts} -launcher rsh -launcher-exec")
            }
            Flavour::Intel => format!("-hosts {hosts} -ppn 1 -launcher rsh -launcher-exec"),
        });
        words.push(scripts.join("launch-agent.sh").into());
        if mpi.flavour == Flavour::Mpich4 {
            words.extend(["-genv".into(), "LD_PRELOAD".into(), finalize_shim(mpi).into()]);
        }
    }

    /// Runs the job, and panics unless it succeeds and prints [`SIGN_OFF`].
    #[track_caller]
    pub fn expect_sign_off(&self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.succeeded && outcome.stdout.contains(SIGN_OFF), "{outcome}");
        outcome
    }

    /// Runs the job to its end, and collects its output.
    pub fn run(&self) -> Outcome {
        let start = Instant::now();
        let output = self
            .command()
            .output()
            .unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        Outcome {
            succeeded: output.status.success(),
            timed_out: output.status.code().is_some_and(|code| TIMED_OUT.contains(&code))
                && self.time_limit.is_some_and(|limit| start.elapsed() >= limit),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// What came of a job.
#[derive(Debug)]
pub struct Outcome {
    /// Whether it exited with status 0.
    pub succeeded: bool,
    /// Whether it had to be ended at its time limit.
    pub timed_out: bool,
    /// The standard output of all ranks.
    pub stdout: String,
    /// The standard error of all ranks.
    pub stderr: String,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let end = match (self.succeeded, self.timed_out) {
            (true, _) => "succeeded",
            (_, true) => "ran into its time limit",
            _ => "failed",
        };
        write!(f, "the job {end}\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}

impl Outcome {
    /// Panics unless the job succeeded. Returns its standard output.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert!(self.succeeded, "{self}");
        self.stdout
    }

    /// Panics unless the job failed by itself, and its standard error holds all of `phrases`.
    #[track_caller]
    pub fn expect_failure(self, phrases: &[&str]) {
        assert!(!self.succeeded && !self.timed_out, "expected a failure, but {self}");
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "expected {phrase:?}, but {self}");
        }
    }
}
