//! Telling a container engine what to do, beside `run`.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::text;
use crate::transport::platform::{self, Group};
use crate::transport::watcher::{Leftover, Watched};

/// Every container that the harness starts has this label, with a value of its own.
pub(super) const LABEL: &str = env!("CARGO_PKG_NAME");

/// How long the engine gets for a short command, and for removing a container.
pub(super) const ENGINE_TIMEOUT: Duration = Duration::from_secs(20);

const POLL: Duration = Duration::from_millis(5);

/// The engine's client, set to reach the daemon that `run` reaches.
pub(super) struct Engine {
    pub program: PathBuf,
    pub globals: Vec<OsString>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
}

impl Engine {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(self.env.iter().cloned());
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }

    fn subcommand(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command();
        command.args(&self.globals).args(words).stdin(Stdio::null());
        command
    }

    /// Has the containers with this value of the label removed if the harness is killed.
    pub(super) fn watch(&self, value: &str) -> Watched {
        let mut client = self.command();
        client.args(&self.globals);
        Watched::new(Leftover::Containers(&client, &filter(value)))
    }

    /// An error with the engine's own last words.
    pub(super) fn failure(&self, what: &str, stderr: &str, fix: &str) -> Error {
        let said = text::last_lines(stderr, 6, "       │");
        Error::new(format!("{} {what}{said}", self.program.display()), fix)
    }

    /// Runs a command that an interruption may cut short. Gives its stdout, or as the inner error its stderr.
    pub(super) async fn attempt(&self, words: &[&str]) -> Result<Result<String, String>> {
        let mut command = self.subcommand(words);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let output = async {
            let (child, _group) = Group::spawn(command.into(), tokio::process::Command::spawn)?;
            child.wait_with_output().await
        };
        let output = output.await.map_err(|error| {
            self.failure(&format!("cannot be run: {error}"), "", "check `--engine`")
        })?;
        Ok(if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        })
    }

    /// The stdout of a command that succeeded. It blocks, so that it also works while a run is dropped.
    pub(super) fn ask(&self, words: &[impl AsRef<OsStr>]) -> Option<String> {
        let mut stdout = tempfile::tempfile().ok()?;
        let mut command = self.subcommand(words);
        command
            .stdout(stdout.try_clone().ok()?)
            .stderr(Stdio::null());
        platform::shield_from_interrupts(&mut command);
        let mut child = command.spawn().ok()?;
        let Some(status) = wait_for(ENGINE_TIMEOUT, || child.try_wait().ok().flatten()) else {
            let _ = child.kill().and_then(|()| child.wait());
            return None;
        };
        let mut answer = String::new();
        stdout
            .rewind()
            .and_then(|()| stdout.read_to_string(&mut answer))
            .ok()?;
        status.success().then_some(answer)
    }

    pub(super) fn remove(&self, id: &str) {
        self.ask(&["rm", "--force", "--volumes", id]);
    }

    /// Returns once no container has this value of the label. The engine may be removing one itself.
    pub(super) fn sweep(&self, value: &str) {
        let filter = filter(value);
        let is_clear = wait_for(ENGINE_TIMEOUT, || {
            let Some(ids) = self.ask(&["ps", "--all", "--quiet", "--filter", &filter]) else {
                return Some(false);
            };
            ids.split_whitespace().for_each(|id| self.remove(id));
            ids.trim().is_empty().then_some(true)
        });
        if is_clear != Some(true) {
            let _ = writeln!(
                std::io::stderr(),
                "warning: a container may be left; look with `{} ps --all --filter {filter}`",
                self.program.display()
            );
        }
    }
}

fn filter(value: &str) -> String {
    format!("label={LABEL}={value}")
}

/// Blocks until `check` gives a value. What it waits for sends no event.
pub(super) fn wait_for<T>(time_limit: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + time_limit;
    loop {
        match check() {
            None if Instant::now() < deadline => std::thread::sleep(POLL),
            found => return found,
        }
    }
}
