//! Turning the user's target into live servers.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use super::container::Containers;
use super::http::Remote;
use super::sandbox::{Confiner, Sandboxing};
use super::upstream::Upstreams;
use super::{
    Connection, Folder, Job, Launch, Link, Marker, Target, Upstream, environment, platform,
    process, program,
};
use crate::error::{Error, Result};
use crate::protocol::TransportKind;

/// A target that is known to exist.
pub(crate) struct Launcher {
    pub(super) target: Target,
    /// Empty for a URL without a command.
    pub(super) program: PathBuf,
    pub(super) remote: Option<Remote>,
    pub(super) containers: Option<Containers>,
    pub(super) sandboxing: Sandboxing,
    upstreams: Upstreams,
    max_line: usize,
    stall: Duration,
    launches: Cell<usize>,
    /// How the server for a URL is started. It outlives each case, so it takes nothing from one.
    pub(super) listener: RefCell<Launch>,
    // Dropped last and in this order, so that no process outlives the folder that it writes in.
    marker: Marker,
    /// Holds the folder of each launch.
    root: OnceCell<Folder>,
}

impl Launcher {
    /// `marker` tags all that is launched. `stall` is how long a whole message may wait for its newline.
    pub(crate) fn prepare(
        target: &Target,
        marker: Marker,
        max_line: usize,
        stall: Duration,
    ) -> Result<Self> {
        if let Some(cwd) = target.cwd.as_deref().filter(|cwd| !cwd.is_dir()) {
            return Err(Error::new(
                format!("the working directory {} does not exist", cwd.display()),
                "create it, or correct `--cwd`",
            ));
        }
        let remote = Remote::prepare(target, max_line)?;
        let mut target = target.clone();
        if let Some(image) = &target.image {
            target.command = image.command(&target.command)?;
        }
        // The variables of an image are for its container, and not for finding the engine.
        let env = if target.image.is_some() {
            &[]
        } else {
            &target.env[..]
        };
        let search_path = environment::lookup(env, "PATH");
        let program = match target.command.first() {
            Some(name) => program::resolve(name, search_path, target.cwd.as_deref())?,
            None if remote.is_some() => PathBuf::new(),
            None => {
                return Err(Error::new(
                    "the command is empty",
                    "name the server's program",
                ));
            }
        };
        Ok(Self {
            containers: Containers::of(&program, &target)?,
            upstreams: Upstreams::new(&target)?,
            target,
            program,
            remote,
            max_line,
            stall,
            launches: Cell::new(0),
            sandboxing: Sandboxing::default(),
            listener: RefCell::new(Launch {
                tag: marker.tag().to_owned(),
                ..Launch::default()
            }),
            marker,
            root: OnceCell::new(),
        })
    }

    /// Pulls the image, outside any server's start-up, and says whether it did. That is due before
    /// the first launch if the user has asked for it, and else after a launch that found no image.
    pub(crate) async fn fetch_image(
        &self,
        time_limit: Duration,
        announce: impl Fn(&str),
    ) -> Result<bool> {
        match &self.containers {
            Some(containers) => containers.fetch_image(time_limit, announce).await,
            None => Ok(false),
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn endpoint(&self) -> Option<&Rc<super::http::Endpoint>> {
        self.remote.as_ref().map(Remote::endpoint)
    }

    /// Starts the server for a URL ahead of its first session, and says whether it has come up.
    #[cfg(feature = "cli")]
    pub(crate) async fn listen(&self, time_limit: Duration) -> Result<bool> {
        let Some(remote) = &self.remote else {
            return Ok(false);
        };
        remote.connect(|| self.spawn(&self.listener.borrow()))?;
        let ready = tokio::time::timeout(time_limit, remote.endpoint().ready()).await;
        Ok(ready == Ok(Ok(())))
    }

    /// Reports a failure of the container engine or of the login, which must not pass for the server's.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(failure) = self.remote.as_ref().and_then(Remote::login_failure) {
            return Err(failure);
        }
        self.containers.as_ref().map_or(Ok(()), Containers::check)
    }

    pub(crate) fn launches(&self) -> usize {
        self.launches.get()
    }

    pub(crate) fn transport(&self) -> TransportKind {
        self.remote
            .as_ref()
            .map_or(TransportKind::Stdio, Remote::transport)
    }

    /// After every opening has failed, an error if the URL leads to no MCP endpoint.
    /// If it turns out to speak HTTP+SSE, that becomes the [`Self::transport`].
    pub(crate) async fn check_reachable(&self, time_limit: Duration) -> Result<()> {
        match &self.remote {
            Some(remote) => remote.obstacle(time_limit).await.map_or(Ok(()), Err),
            None => Ok(()),
        }
    }

    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut remarks = self.remote.as_ref().map_or_else(Vec::new, Remote::remarks);
        remarks.extend(self.sandbox_remarks());
        remarks
    }

    /// What is really launched, so that a stale copy on PATH gives itself away.
    pub(crate) fn describe(&self) -> String {
        if let Some(remote) = &self.remote {
            return remote.url().to_string();
        }
        let arguments = self.target.command[1..]
            .iter()
            .map(|argument| argument.to_string_lossy());
        let words: Vec<_> = [self.program.to_string_lossy()]
            .into_iter()
            .chain(arguments)
            .collect();
        let mut shown = crate::secrets::shown_command(&words, true);
        // The image is the program, whatever option it follows.
        if let Some(image) = &self.target.image
            && let Some(place) = words.iter().position(|word| *word == image.name)
        {
            shown[place].clone_from(&image.name);
        }
        let line = platform::join_command(shown);
        match self.program.canonicalize() {
            Ok(real) if self.program.is_symlink() => {
                format!("{line} (a link to {})", real.display())
            }
            _ => line,
        }
    }

    pub(crate) fn launch(&self, launch: &Launch) -> Result<Connection<Link>> {
        self.check()?;
        self.launches.update(|count| count + 1);
        let Some(remote) = &self.remote else {
            let Connection { link, events } = self.spawn(launch)?;
            let link = Link::Stdio(link);
            return Ok(Connection { link, events });
        };
        remote.connect(|| self.spawn(&self.listener.borrow()))
    }

    /// A launch that adds nothing to the target.
    pub(crate) fn bare_launch(&self) -> Launch {
        let mut launch = Launch {
            tag: self.marker.tag().to_owned(),
            ..Launch::default()
        };
        if self.remote.is_some() {
            self.share_scratch(&mut launch, &self.listener.borrow());
        } else if self.contains_all() {
            self.contain(&mut launch);
        }
        launch
    }

    /// If the target keeps its data in `${tmp}`, gives `launch` the folder of a server that is running already.
    /// If that server is in the sandbox, `launch` joins it there.
    pub(crate) fn share_scratch(&self, launch: &mut Launch, running: &Launch) {
        if self.target.has_scratch_folder() {
            launch.folder = running.folder.clone();
        }
        if running.is_contained() {
            launch.contained = running.contained.clone();
        }
    }

    /// The folder that `${tmp}` names for this launch and its clones.
    pub(crate) fn make_tmp<'l>(&self, launch: &'l Launch) -> Result<&'l Path> {
        if let Some(tmp) = launch.tmp() {
            return Ok(tmp);
        }
        let folder = self.root()?.subfolder("case-").map_err(no_folder)?;
        Ok(launch.folder.get_or_init(|| folder).path())
    }

    pub(super) fn root(&self) -> Result<&Folder> {
        if let Some(root) = self.root.get() {
            return Ok(root);
        }
        let root = Folder::new("mcp-conform-").map_err(no_folder)?;
        Ok(self.root.get_or_init(|| root))
    }

    /// Makes the launch's folder if the target refers to it.
    pub(crate) fn provide_for_target(&self, launch: &Launch) -> Result<()> {
        if self.target.has_scratch_folder() {
            self.make_tmp(launch)?;
        }
        Ok(())
    }

    /// A value of the user's, with `${tmp}` filled in for this launch. The folder is made if the value names it.
    pub(crate) fn fill_in_tmp(&self, value: &Value, launch: &Launch) -> Result<Value> {
        if environment::mentions_tmp(value.to_string()) {
            self.make_tmp(launch)?;
        }
        let mut value = value.clone();
        let mut expand = |text: &str| environment::expand(text, launch.tmp());
        crate::options::values::rewrite_strings(&mut value, &mut expand);
        Ok(value)
    }

    fn variables(&self, launch: &Launch) -> Vec<(String, String)> {
        environment::layered(&self.target.env, &launch.env, launch.tmp())
    }

    /// The target's arguments, with `${tmp}` expanded.
    fn arguments(&self, launch: &Launch) -> Vec<OsString> {
        let words = self.target.command.iter().skip(1);
        words
            .map(|word| environment::expand_word(word, launch.tmp()))
            .collect()
    }

    pub(super) fn spawn(&self, launch: &Launch) -> Result<Connection> {
        self.provide_for_target(launch)?;
        let tag = format!("{}launch{}.", launch.tag, self.launches.get());
        let confiner = self.confiner_of(launch)?;
        let launch = &self.with_sandbox_additions(launch);
        let spawned = match &self.containers {
            Some(containers) => {
                containers.launch(&self.arguments(launch), launch, &tag, |command, tag| {
                    process::spawn(command, Command::spawn, tag, self.max_line, self.stall)
                })
            }
            None => {
                let mut command = self.command(&self.program, launch, confiner)?;
                let words = confiner.map_or(&self.target.command[1..], Confiner::arguments);
                command.args(
                    words
                        .iter()
                        .map(|word| environment::expand_word(word, launch.tmp())),
                );
                command.args(&launch.args);
                self.spawn_local(command, launch, &tag, confiner)
            }
        };
        spawned.map_err(|error| self.cannot_start(&error))
    }

    pub(super) fn cannot_start(&self, error: &io::Error) -> Error {
        let fix = match error.kind() {
            io::ErrorKind::NotFound => "the file exists, so check the interpreter on its `#!` line",
            _ => "check that it is a program for this machine, and that you may run it",
        };
        Error::new(
            format!("cannot start {}: {error}", self.program.display()),
            fix,
        )
    }

    /// The target's program and arguments, if it is a process on this machine.
    pub(crate) fn local_command(&self) -> Option<Vec<String>> {
        self.command_line(&Launch::default())
    }

    /// The target's program and arguments in this launch, if it is a process on this machine.
    pub(crate) fn command_line(&self, launch: &Launch) -> Option<Vec<String>> {
        // With a URL the command is the one that listens there, which cannot run twice.
        if self.containers.is_some() || self.remote.is_some() {
            return None;
        }
        let words = [self.program.clone().into()]
            .into_iter()
            .chain(self.arguments(launch));
        Some(
            words
                .map(|word| word.to_string_lossy().into_owned())
                .collect(),
        )
    }

    /// Starts any program on this machine, in the surroundings that `launch` gives the target.
    pub(crate) fn run(&self, words: &[String], launch: &Launch) -> Result<Job> {
        let (name, arguments) = words
            .split_first()
            .ok_or_else(|| Error::new("the command is empty", "name a program"))?;
        let search_path = environment::lookup(&self.variables(launch), "PATH");
        let program = program::resolve(name.as_ref(), search_path, self.target.cwd.as_deref())?;
        let confiner = self.confiner_of(launch)?;
        let launch = &self.with_sandbox_additions(launch);
        let mut command = self.command(&program, launch, confiner)?;
        command.args(arguments);
        let connection = self.spawn_local(command, launch, &launch.tag, confiner);
        connection.map(Job::new).map_err(|error| {
            Error::new(
                format!("cannot start {}: {error}", program.display()),
                "check that it is a program for this machine",
            )
        })
    }

    /// Whether the target is a program that is started on this machine. A container has no network at all.
    pub(crate) fn can_stand_in(&self) -> bool {
        !self.target.command.is_empty() && self.containers.is_none()
    }

    /// The stand-in that the server of `launch` reaches, if it is in the sandbox. Clones of a launch share it.
    pub(crate) fn upstream(&self, launch: &Launch) -> Result<Option<Rc<Upstream>>> {
        // All the sessions at a URL are with one server.
        if self.remote.is_some() {
            return self.start_upstream(&self.listener.borrow());
        }
        self.start_upstream(launch)
    }

    /// A server may need its API in order to start. Outside the cases it gets the successes among their
    /// `entries`, and else made-up ones.
    pub(crate) fn script_openings(&self, entries: &[Value]) {
        self.upstreams.script_openings(entries);
    }

    fn start_upstream(&self, launch: &Launch) -> Result<Option<Rc<Upstream>>> {
        let Some(contained) = launch.contained.as_ref().filter(|_| self.can_stand_in()) else {
            return Ok(None);
        };
        if contained.upstream.get().is_none() {
            let upstream = self.upstreams.start(self.root()?)?;
            contained.upstream.get_or_init(|| upstream);
        }
        Ok(launch.upstream().cloned())
    }

    /// Writes the recording, if one was asked for, and gives what the user should know of the run's stand-ins.
    pub(crate) fn finish_upstreams(&self) -> Result<Vec<String>> {
        self.upstreams.finish()
    }

    /// A command in the folder that the target would get.
    fn command(
        &self,
        program: &Path,
        launch: &Launch,
        confiner: Option<&Confiner>,
    ) -> Result<Command> {
        if let Some(confiner) = confiner {
            self.start_upstream(launch)?;
            return confiner
                .command(program, launch, self.root()?)
                .map_err(no_folder);
        }
        let mut command = Command::new(program);
        if let Some(cwd) = &self.target.cwd {
            command.current_dir(cwd);
        }
        Ok(command)
    }

    /// Starts a command with the variables that the target would get.
    pub(super) fn spawn_local(
        &self,
        mut command: Command,
        launch: &Launch,
        tag: &str,
        confiner: Option<&Confiner>,
    ) -> io::Result<Connection> {
        for name in &self.target.withheld {
            if !command.as_std().get_envs().any(|(set, _)| set == name) {
                command.env_remove(name);
            }
        }
        if let Some(bin) = &self.target.bin {
            command.env("PATH", super::package::search_path(Some(bin))?);
        }
        let variables = self.variables(launch);
        command.envs(variables.iter().cloned());
        // These go over all others, since a proxy that the user has named cannot be reached from the sandbox.
        if let Some(upstream) = launch.upstream() {
            command.envs(upstream.redirection(&self.target, launch, &variables));
        }
        let start = |command: &mut Command| match confiner {
            Some(confiner) => confiner.spawn(command, launch),
            None => command.spawn(),
        };
        process::spawn(command, start, tag, self.max_line, self.stall)
    }
}

fn no_folder(error: io::Error) -> Error {
    Error::new(
        format!("cannot make a temporary folder: {error}"),
        "point TMPDIR at a writable folder",
    )
}
