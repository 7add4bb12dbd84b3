//! One running container: the pipes of the engine's client, and signals through the engine.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Shared;
use super::engine::{ENGINE_TIMEOUT, wait_for};
use crate::text;
use crate::transport::watcher::Watched;
use crate::transport::{Connection, Delivery, Event, Exit, Folder, Process, Stderr};

/// How long a client gets to finish creating a container, which would otherwise appear after the sweep.
const CREATION_TIMEOUT: Duration = Duration::from_secs(3);

/// Where a launch keeps its id and its variables.
pub(super) struct LaunchFiles {
    pub folder: Folder,
    pub label: String,
    pub _watched: Watched,
}

impl LaunchFiles {
    pub(super) fn id_file(&self) -> PathBuf {
        self.folder.path().join("id")
    }
}

struct Container {
    client: Rc<dyn Process>,
    state: Rc<State>,
    /// Aborted on drop.
    _relay: JoinSet<()>,
}

struct State {
    shared: Rc<Shared>,
    files: LaunchFiles,
    id: OnceCell<String>,
    has_written: Cell<bool>,
    was_killed: Cell<bool>,
    exit: Cell<Option<Exit>>,
    /// The count of containers ever started, if this one began alone.
    alone_at: Option<usize>,
}

pub(super) fn wrap(client: Connection, shared: Rc<Shared>, files: LaunchFiles) -> Connection {
    let Connection { link, mut events } = client;
    let client: Rc<dyn Process> = link.into();
    shared.started.update(|count| count + 1);
    shared.running.update(|count| count + 1);
    let state = Rc::new(State {
        alone_at: (shared.running.get() == 1).then(|| shared.started.get()),
        shared,
        files,
        id: OnceCell::new(),
        has_written: Cell::new(false),
        was_killed: Cell::new(false),
        exit: Cell::new(None),
    });
    let (report, relayed) = mpsc::channel(1);
    let weak = (Rc::downgrade(&state), Rc::downgrade(&client));
    let mut relay = JoinSet::new();
    relay.spawn_local(async move {
        while let Some(event) = events.recv().await {
            if let (Some(state), Some(client)) = (weak.0.upgrade(), weak.1.upgrade()) {
                state.observe(&event, &*client);
            }
            if report.send(event).await.is_err() {
                return;
            }
        }
    });
    Connection {
        link: Box::new(Container {
            client,
            state,
            _relay: relay,
        }),
        events: relayed,
    }
}

impl State {
    /// Remembered, as Podman deletes the file with the container.
    fn id(&self) -> Option<&str> {
        if self.id.get().is_none() {
            let id = std::fs::read_to_string(self.files.id_file()).ok()?;
            let id = Some(id.trim()).filter(|id| !id.is_empty())?;
            self.id.get_or_init(|| id.to_owned());
        }
        self.id.get().map(String::as_str)
    }

    fn observe(&self, event: &Event, client: &dyn Process) {
        let exit = match event {
            Event::Exited(exit) => *exit,
            Event::OutputClosed => return,
            _ => return self.has_written.set(true),
        };
        self.exit.set(Some(exit));
        self.shared.running.update(|count| count - 1);
        let stderr = client.stderr().tail;
        let may_exist = self.has_written.get() || self.id().is_some();
        if !may_exist && exit != Exit::Status(0) && !self.was_killed.get() {
            // Each release words a daemon that is down in its own way, so the engine is asked.
            if self.shared.is_down.get() || self.shared.engine.ask(&["version"]).is_none() {
                self.shared.is_down.set(true);
                let fix = "start the engine, and check that you may use it";
                return self.shared.fail("does not work", &stderr, fix);
            }
            self.shared.was_refused.set(true);
        }
        if exit != Exit::Status(0) && !self.has_written.get() && is_failed_exec(&stderr) {
            let fix =
                "check that it is built for this machine, and the interpreter on its `#!` line";
            self.shared
                .fail("could not start the entry point", &stderr, fix);
        }
        // Two copies cannot have one name or port. The runner finds that out by its experiment.
        let is_contention = self.alone_at != Some(self.shared.started.get())
            && ["already in use", "already allocated"]
                .iter()
                .any(|words| stderr.contains(words));
        if is_engine_failure(exit, &stderr, may_exist) && !is_contention {
            let fix = "check the image, its entry point and the options of `run`";
            self.shared
                .fail("could not run the container", &stderr, fix);
        }
    }
}

/// The client passes on the server's status and stderr, so neither alone tells whose failure it is.
fn is_engine_failure(exit: Exit, stderr: &str, may_exist: bool) -> bool {
    let Exit::Status(status @ 1..) = exit else {
        return false;
    };
    let is_reserved = (125..=127).contains(&status);
    stderr.lines().any(|line| {
        let is_podmans = line.starts_with("Error: ");
        let is_of_start = line.starts_with("docker: Error response from daemon")
            || line.contains("error waiting for container")
            || (is_podmans && line.contains("OCI "));
        let is_of_creation = line.starts_with("docker: ")
            || (is_reserved && (is_podmans || line.contains("run --help")));
        (is_reserved && is_of_start) || (!may_exist && is_of_creation)
    })
}

/// Whether the runtime or an `--init` program could not execute the entry point. The engine has
/// reported a successful start by then, so the only sign is one line, after any warnings of the client.
fn is_failed_exec(stderr: &str) -> bool {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let runc = r"^exec \S+: (exec format error|no such file or directory|permission denied)$";
        let others = r"exec user process caused|exec container process|failed to exec pid1";
        text::regex(&format!(r"{runc}|{others}|^\[FATAL tini \(\d+\)\] exec "))
    });
    let lines: Vec<_> = stderr
        .lines()
        .filter(|line| !line.starts_with("WARN"))
        .collect();
    matches!(lines[..], [line] if LINE.is_match(line))
}

impl Container {
    fn signal(&self, name: &str) -> bool {
        let engine = &self.state.shared.engine;
        let sent = |id| engine.ask(&["kill", "--signal", name, id]);
        self.state.id().and_then(sent).is_some()
    }
}

impl Process for Container {
    fn send(&self, bytes: Vec<u8>, delivery: Delivery) {
        self.client.send(bytes, delivery);
    }

    fn backlog(&self) -> usize {
        self.client.backlog()
    }

    fn close_input(&self) {
        self.state.id();
        self.client.close_input();
    }

    fn terminate(&self) {
        self.signal("TERM");
    }

    fn kill(&self) {
        self.state.was_killed.set(true);
        if self.state.id().is_none() && !self.state.has_written.get() {
            let fix = "check that the engine works, or raise `--startup-timeout`";
            let stderr = self.client.stderr().tail;
            self.state
                .shared
                .fail("did not create the container in time", &stderr, fix);
        }
        if !self.signal("KILL") {
            self.client.kill();
        }
    }

    fn exit_delay(&self) -> Option<Duration> {
        let (engine, id) = (&self.state.shared.engine, self.state.id()?);
        let status = engine.ask(&["container", "inspect", "--format", "{{.State.Status}}", id]);
        let has_ended = status.is_none_or(|status| {
            ["exited", "stopped", "removing", "dead"].contains(&status.trim())
        });
        has_ended.then_some(ENGINE_TIMEOUT)
    }

    fn stderr(&self) -> Stderr {
        self.client.stderr()
    }

    /// A container's processes end with it, and the engine's helpers are not the server's.
    fn survivors(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let (state, engine) = (&self.state, &self.state.shared.engine);
        match state.exit.get() {
            // A client that ends well has waited for `--rm`.
            Some(Exit::Status(0)) => return,
            Some(_) if state.shared.is_down.get() && state.id().is_none() => return,
            Some(_) => {}
            None => {
                state.shared.running.update(|count| count - 1);
                // While the client lives, since one that is killed halfway can leave its helpers behind.
                if let Some(id) = wait_for(CREATION_TIMEOUT, || state.id()) {
                    engine.remove(id);
                }
                self.client.kill();
            }
        }
        engine.sweep(&state.files.label);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_line_of_the_runtime_is_a_failed_exec() {
        assert!(is_failed_exec(
            "WARNING: platform\nexec /x: exec format error\n"
        ));
        assert!(is_failed_exec(
            "[FATAL tini (7)] exec /x failed: Permission denied\n"
        ));
        assert!(!is_failed_exec(
            "starting\nexec /helper: exec format error\n"
        ));
        assert!(!is_failed_exec("open /data: no such file or directory\n"));
    }

    #[test]
    fn a_servers_own_failure_is_not_the_engines() {
        for (status, stderr, may_exist, is_engines) in [
            (
                125,
                "unknown flag: --x\nRun 'docker run --help'",
                false,
                true,
            ),
            (125, "Error: unknown flag: --x", false, true),
            (127, "docker: Error response from daemon: no /x", true, true),
            (125, "Error: bad configuration", true, false),
            (127, "sh: node: not found", true, false),
            (1, "Error: bad configuration", false, false),
            (1, "Cannot connect to the Docker daemon", true, false),
        ] {
            let verdict = is_engine_failure(Exit::Status(status), stderr, may_exist);
            assert_eq!(verdict, is_engines, "{stderr}");
        }
    }
}
