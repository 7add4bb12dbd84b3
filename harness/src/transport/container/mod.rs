//! Servers in containers, whether `--docker` names the image or the command is a `docker run`.

mod engine;
mod invocation;
mod isolation;
mod link;
mod mounts;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use engine::{Engine, LABEL};
use invocation::{ENGINES, Invocation, Pull};
use link::LaunchFiles;
use tokio::process::Command;

use super::{Connection, Folder, Image, Launch, Target, environment};
use crate::error::{Error, Result};
use crate::text;

/// The client's tag, which no marker sweeps: its helpers, such as conmon, clean up after it has gone.
const UNSWEPT: &str = "engine";

/// Docker reads no longer line from a file of variables.
const LONGEST_FILED: usize = 60_000;

impl Image {
    /// The whole command line.
    pub(super) fn command(&self, arguments: &[OsString]) -> Result<Vec<OsString>> {
        if self.name.is_empty() || self.name.starts_with('-') {
            return Err(Error::new(
                format!("`{}` is not the name of an image", self.name),
                "give a name such as `my-server:latest`",
            ));
        }
        let on_path = || ENGINES.into_iter().find(|name| which::which(name).is_ok());
        let engine = self
            .engine
            .clone()
            .or_else(|| on_path().map(OsString::from))
            .ok_or_else(|| {
                Error::new(
                    "no container engine: neither `docker` nor `podman` is on PATH",
                    "install one, or name its program with `--engine`",
                )
            })?;
        let start = [engine, "run".into(), "--rm".into(), "-i".into()];
        let command = [&start, &*self.options, &[self.name.as_str().into()]].concat();
        match Invocation::read(&command[1..]).and_then(|run| run.image) {
            Some(image) if image == self.name => Ok([&command, arguments].concat()),
            _ => Err(Error::new(
                "`--docker-arg` holds an option without its value, or a word that is no option",
                "give one word each time, as in `--docker-arg=--network=none`",
            )),
        }
    }
}

/// Starts the containers of a run.
pub(super) struct Containers {
    shared: Rc<Shared>,
    invocation: Invocation,
    /// The target's variables, where they are for the container and not for the client.
    env: Vec<(String, String)>,
    lent: RefCell<BTreeSet<PathBuf>>,
    last_label: RefCell<String>,
}

/// What every container of a run can see.
struct Shared {
    engine: Engine,
    failure: RefCell<Option<Error>>,
    started: Cell<usize>,
    running: Cell<usize>,
    /// Whether a client has failed with no sign of a container, as it does when the image is missing.
    was_refused: Cell<bool>,
    /// Whether the engine has been found not to work at all, as when its daemon is down.
    is_down: Cell<bool>,
}

impl Shared {
    fn fail(&self, what: &str, stderr: &str, fix: &str) {
        let mut failure = self.failure.borrow_mut();
        failure.get_or_insert_with(|| self.engine.failure(what, stderr, fix));
    }
}

impl Containers {
    /// `None` unless `program` and the rest of the target's command run a container.
    pub(super) fn of(program: &Path, target: &Target) -> Result<Option<Self>> {
        let arguments = target.command.get(1..).unwrap_or_default();
        let is_ours = target.image.is_some();
        let Some(invocation) =
            Invocation::read(arguments).filter(|_| is_ours || invocation::is_engine(program))
        else {
            return Ok(None);
        };
        invocation.check(target.url.is_none())?;
        // A host gives its variables to the command that it runs, which forwards those named by `-e`.
        // One that names `${tmp}` is for the server in any case: the client has no use for that folder.
        let (inside, outside) = target
            .env
            .iter()
            .cloned()
            .partition(|(_, value)| is_ours || environment::mentions_tmp(value));
        let engine = Engine {
            program: program.to_owned(),
            globals: invocation.globals.clone(),
            env: outside,
            cwd: target.cwd.clone(),
        };
        Ok(Some(Self {
            shared: Rc::new(Shared {
                engine,
                failure: RefCell::default(),
                started: Cell::new(0),
                running: Cell::new(0),
                was_refused: Cell::new(false),
                is_down: Cell::new(false),
            }),
            invocation,
            env: inside,
            lent: RefCell::default(),
            last_label: RefCell::default(),
        }))
    }

    /// Pulls the image if that is due, for as long as it takes, and says whether it did.
    /// `time_limit` is for the engine's first answer.
    pub(super) async fn fetch_image(
        &self,
        time_limit: Duration,
        announce: impl Fn(&str),
    ) -> Result<bool> {
        let (engine, run) = (&self.shared.engine, &self.invocation);
        // Asking beforehand would add a call to the engine to every run.
        let is_due = match run.pull() {
            Pull::IfMissing => self.shared.was_refused.get(),
            Pull::First => self.shared.started.get() == 0,
            Pull::NotByHarness => false,
        };
        let Some(image) = run.image.as_deref().filter(|_| is_due) else {
            return Ok(false);
        };
        let words = [
            "image",
            "inspect",
            "--format",
            "{{.Os}}/{{.Architecture}}",
            image,
        ];
        let inspected = tokio::time::timeout(time_limit, engine.attempt(&words)).await;
        let inspected = inspected.map_err(|_| {
            let what = format!("did not answer within {}", text::duration(time_limit));
            engine.failure(&what, "", "check that its daemon works")
        })??;
        let default =
            environment::lookup(&engine.env, "DOCKER_DEFAULT_PLATFORM").unwrap_or_default();
        let default = default.to_string_lossy();
        let wanted = run.value("platform").unwrap_or(&default);
        let is_present = inspected.is_ok_and(|found| fits(&found, wanted));
        if is_present && run.pull() == Pull::IfMissing {
            return Ok(false);
        }
        announce(&format!("pulling {image}"));
        let mut words = vec!["pull"];
        if let Some(platform) = run.value("platform") {
            words.extend(["--platform", platform]);
        }
        words.push(image);
        engine.attempt(&words).await?.map_err(|stderr| {
            engine.failure(
                &format!("cannot find or pull the image `{image}`"),
                &stderr,
                "check that the engine is running, and the image's name; build the image or log in if need be",
            )
        })?;
        // A launch that failed for want of the image is no failure of the engine any more.
        self.shared.failure.take();
        self.shared.was_refused.set(false);
        Ok(true)
    }

    /// Fails unless a container with no network would be a sandbox.
    pub(super) fn check_containable(&self, target: &Target) -> Result<()> {
        isolation::check(&self.invocation, target)
    }

    /// The engine's first failure, after which no verdict can be trusted.
    pub(super) fn check(&self) -> Result<()> {
        self.shared.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// `arguments` are the engine's, with `${tmp}` expanded. `label` is unique to this launch.
    /// `spawn` starts the client under the tag that it is given.
    pub(super) fn launch(
        &self,
        arguments: &[OsString],
        launch: &Launch,
        label: &str,
        spawn: impl FnOnce(Command, &str) -> io::Result<Connection>,
    ) -> io::Result<Connection> {
        let files = LaunchFiles {
            folder: Folder::new("mcp-conform-container-")?,
            label: label.to_owned(),
            _watched: self.shared.engine.watch(label),
        };
        self.last_label.replace(label.to_owned());
        let variables = environment::layered(&self.env, &launch.env, launch.tmp());
        let variables = BTreeMap::from_iter(variables);
        // An engine lets every `-e` beat every file of variables, so those that would beat ours are left out.
        let (start, end) = self
            .invocation
            .split(arguments, |name| variables.contains_key(name));
        let mut command = Command::from(self.shared.engine.command());
        // Ours follow the user's options, since the last of a kind wins.
        // Without the timeout, Podman's `rm --force` would wait for a server that ignores TERM.
        command.args(start).args(["--rm", "--stop-timeout=0"]);
        if self.invocation.pull() != Pull::NotByHarness {
            command.arg("--pull=never");
        }
        command.arg(format!("--label={LABEL}={label}"));
        // An engine refuses a second `--network`, and the user's can only be this one.
        let names_network = self
            .invocation
            .options()
            .any(|(name, _)| matches!(name, "net" | "network"));
        if launch.is_contained() && !names_network {
            command.arg("--network=none");
        }
        command.arg("--cidfile").arg(files.id_file());
        if let Some(folder) = launch.tmp() {
            command.arg(mounts::lend(folder)?);
            self.lent.borrow_mut().insert(folder.to_owned());
        }
        self.pass_variables(&mut command, variables, files.folder.path())?;
        command.args(end).args(&launch.args);
        Ok(link::wrap(
            spawn(command, UNSWEPT)?,
            self.shared.clone(),
            files,
        ))
    }

    /// In a private file, where no process list shows them and where a HOME or DOCKER_HOST cannot mislead the client.
    fn pass_variables(
        &self,
        command: &mut Command,
        variables: BTreeMap<String, String>,
        folder: &Path,
    ) -> io::Result<()> {
        let mut lines = String::new();
        for (name, value) in variables {
            let line = format!("{name}={value}");
            let fits = line.len() < LONGEST_FILED
                && !line.contains(['\n', '\r', '\0'])
                && !name.contains(|c: char| c == '#' || c.is_whitespace());
            if fits && !self.invocation.imports(&name) {
                lines.extend([&line, "\n"]);
            } else {
                command.arg(format!("--env={name}")).env(name, value);
            }
        }
        if !lines.is_empty() {
            // Made for its owner alone, and removed with the folder.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            io::Write::write_all(&mut file, lines.as_bytes())?;
            command.arg("--env-file").arg(file.keep()?.1);
        }
        Ok(())
    }
}

/// Whether an image for `found`, such as `linux/amd64`, will do for `wanted`, which may leave parts out.
fn fits(found: &str, wanted: &str) -> bool {
    let wanted = wanted
        .to_ascii_lowercase()
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64");
    let mut parts = wanted.split_terminator('/').take(2);
    parts.all(|part| found.trim().split('/').any(|known| known == part))
}

impl Drop for Containers {
    fn drop(&mut self) {
        let Some(image) = &self.invocation.image else {
            return;
        };
        for folder in self.lent.take() {
            mounts::reclaim(
                &self.shared.engine,
                image,
                &folder,
                &self.last_label.borrow(),
            );
        }
    }
}
