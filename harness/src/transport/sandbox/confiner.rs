//! A process on this machine in the sandbox: its folders, its variables and its policy.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use mcp_conform_sandbox::{self as sandbox, Launchers, Policy, Refusals, Sandbox, Scratch, WarmUp};
use tokio::process::{Child, Command};

use super::Refusal;
use crate::transport::environment::{self, expand_word};
use crate::transport::{Folder, Launch, Target, package, platform};
use crate::{secrets, text};

/// The variables with which launchers find their registries, and log in to them.
const LAUNCHER_PREFIXES: [&str; 3] = ["CARGO_", "NPM_", "UV_"];

pub(crate) struct Confiner {
    sandbox: Sandbox,
    launchers: Launchers,
    /// What every launch may do.
    policy: Policy,
    /// The harness's variables that hold a secret, with their values.
    secrets: Vec<(String, String)>,
}

/// The part of a contained launch that only a process on this machine has.
#[derive(Debug, Default)]
pub(super) struct Confinement {
    scratch: OnceCell<(Scratch, Folder)>,
    refusals: Refusals,
    /// Set for a launcher's warm-up, which is online, and may install in these folders.
    fetches_into: OnceCell<Vec<PathBuf>>,
}

impl Confiner {
    /// The error says why there is no sandbox.
    pub(super) fn new(program: &Path, target: &Target) -> Result<Self, String> {
        let sandbox = Sandbox::new().map_err(|why| why.to_string())?;
        let working = target.cwd.as_deref().unwrap_or(".".as_ref()).canonicalize();
        let working = working.map_err(|error| format!("the working folder is lost: {error}"))?;
        let variable = |name: &str| environment::lookup(&target.env, name);
        let open = target
            .sandbox
            .writable
            .iter()
            .chain(&target.sandbox.scratch);
        Ok(Self {
            sandbox,
            launchers: Launchers::of(program, &target.command[1..], &working, variable),
            policy: Policy {
                writable: open.flat_map(|path| path.canonicalize()).collect(),
                ports: target.sandbox.ports.clone(),
                ..Policy::default()
            },
            secrets: secrets::in_environment().into_iter().collect(),
        })
    }

    /// The real working folder.
    pub(super) fn working(&self) -> &Path {
        &self.launchers.working
    }

    pub(super) fn needs_warm_up(&self) -> bool {
        self.launchers.warm_up.is_some()
    }

    /// The target's arguments, as they have to be in the sandbox.
    pub(crate) fn arguments(&self) -> &[OsString] {
        &self.launchers.arguments
    }

    /// A command in the launch's scratch folders, for [`Self::spawn`]. The user's variables are still to be added.
    pub(crate) fn command(
        &self,
        program: &Path,
        launch: &Launch,
        root: &Folder,
    ) -> io::Result<Command> {
        let scratch = self.scratch(launch, root)?;
        let mut command = Command::from(self.sandbox.command(program, &self.policy(launch)));
        self.surround(&mut command, scratch, self.is_in_hole(self.working()));
        command.envs(Launchers::offline());
        for (name, value) in &self.secrets {
            // A launcher finds what it has cached by the registry's address, whatever the password in it.
            if is_for_launcher(name) && value.contains("://") {
                command.env(
                    name,
                    &*secrets::replace(value, &secrets::given_spans(value), secrets::MASK),
                );
            } else {
                command.env_remove(name);
            }
        }
        // A refusal would name the proxy, and allowing that would open the whole network.
        for (name, _) in std::env::vars_os() {
            if is_proxy(&name.to_string_lossy()) {
                command.env_remove(name);
            }
        }
        Ok(command)
    }

    /// The launcher's warm-up with its arguments, and whether [`Self::spawn`] has to start it.
    pub(super) fn warm_up(
        &self,
        program: &Path,
        launch: &Launch,
        root: &Folder,
    ) -> io::Result<(Command, bool)> {
        let scratch = self.scratch(launch, root)?;
        let expand = |word: &OsString| expand_word(word, launch.tmp());
        let mut command = Command::new(program);
        let mut is_confined = false;
        match &self.launchers.warm_up {
            Some(WarmUp::Build(words)) => {
                command.args(words.iter().map(expand));
            }
            Some(WarmUp::Fetch(folders)) => {
                // Landlock opens only what exists. If that fails, the launcher will say so.
                for folder in folders {
                    let _ = std::fs::create_dir_all(folder);
                }
                is_confined = true;
                confinement(launch)?
                    .fetches_into
                    .get_or_init(|| folders.clone());
                command = self.sandbox.command(program, &self.policy(launch)).into();
                command
                    .args(self.arguments().iter().map(expand))
                    .args(&launch.args);
            }
            None => return Err(io::Error::other("it needs no warm-up")),
        }
        self.surround(&mut command, scratch, !is_confined);
        for (name, _) in &self.secrets {
            if !is_for_launcher(name) && !is_proxy(name) {
                command.env_remove(name);
            }
        }
        Ok((command, is_confined))
    }

    pub(crate) fn spawn(&self, command: &mut Command, launch: &Launch) -> io::Result<Child> {
        let runtime = tokio::runtime::Handle::current();
        let refusals = &confinement(launch)?.refusals;
        self.sandbox.spawn(&self.policy(launch), refusals, || {
            let _runtime = runtime.enter();
            command.spawn()
        })
    }

    fn is_in_hole(&self, path: &Path) -> bool {
        let holes = &self.policy.writable;
        holes.iter().any(|hole| path.starts_with(hole))
    }

    fn surround(&self, command: &mut Command, scratch: &Scratch, in_real_folder: bool) {
        let folder = if in_real_folder {
            self.working()
        } else {
            &scratch.working
        };
        command.current_dir(folder).env("PWD", folder);
        command
            .envs(scratch.variables())
            .envs(self.launchers.variables.clone());
    }

    fn scratch<'l>(&self, launch: &'l Launch, root: &Folder) -> io::Result<&'l Scratch> {
        let made = &confinement(launch)?.scratch;
        if let Some((scratch, _)) = made.get() {
            return Ok(scratch);
        }
        // A short name, since the path of a Unix socket in it may have only about 100 bytes.
        let folder = root.subfolder("s")?;
        let open = [&self.policy.writable[..], &self.launchers.writable].concat();
        let scratch = Scratch::make(folder.path(), self.working(), &open)?;
        Ok(&made.get_or_init(|| (scratch, folder)).0)
    }

    fn policy(&self, launch: &Launch) -> Policy {
        let mut policy = self.policy.clone();
        policy.ports.extend(launch.upstream().map(|it| it.port()));
        policy.protected = self.launchers.installed();
        policy.protected.retain(|path| !self.is_in_hole(path));
        policy.writable.extend(self.launchers.writable.clone());
        policy.writable.extend(self.launchers.rewritten());
        let Ok(confinement) = confinement(launch) else {
            return policy;
        };
        if let Some(folders) = confinement.fetches_into.get() {
            policy.is_online = true;
            policy.protected.clear();
            policy.writable.extend(folders.clone());
            policy.ports.extend(registry_ports());
        }
        if let Some((scratch, folder)) = confinement.scratch.get() {
            // The run's whole folder, since a case may make its `${tmp}` there while the server runs.
            policy
                .writable
                .extend(folder.path().parent().map(PathBuf::from));
            policy.mirror = Some(scratch.mirror.clone());
            policy.substitutes = Some(scratch.substitutes.clone());
        }
        policy
    }
}

fn confinement(launch: &Launch) -> io::Result<&Confinement> {
    match &launch.contained {
        Some(contained) => Ok(&contained.confinement),
        None => Err(io::Error::other("the launch is not contained")),
    }
}

fn is_for_launcher(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    LAUNCHER_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// The ports in the variables that name a proxy or a registry, which may be on this machine.
fn registry_ports() -> Vec<u16> {
    let port = |(name, value): (OsString, OsString)| {
        let name = name.to_str()?;
        let url = url::Url::parse(value.to_str()?).ok()?;
        url.port()
            .filter(|_| is_proxy(name) || is_for_launcher(name))
    };
    std::env::vars_os().filter_map(port).collect()
}

fn is_proxy(name: &str) -> bool {
    ["http_proxy", "https_proxy", "all_proxy"].contains(&&*name.to_ascii_lowercase())
}

impl Confinement {
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        let scratch = self.scratch.get().into_iter();
        scratch
            .flat_map(|(it, _)| [&it.home, &it.temporary, &it.mirror])
            .cloned()
            .collect()
    }

    pub(super) fn take_refusals(&self) -> Vec<Refusal> {
        let mut refusals: Vec<Refusal> = Vec::new();
        for refusal in self.refusals.take().iter().map(explain) {
            // One for each option, or temporary files with random names would crowd out the rest.
            let is_alike =
                |it: &Refusal| (&it.option, it.is_data) == (&refusal.option, refusal.is_data);
            if refusal.option.is_none() || !refusals.iter().any(is_alike) {
                refusals.push(refusal);
            }
        }
        refusals
    }
}

fn explain(refusal: &sandbox::Refusal) -> Refusal {
    let writable = |path: &Path| platform::join_command(["--writable", &path.to_string_lossy()]);
    let mut what = text::clip(&refusal.to_string(), 300).into_owned();
    let option = match refusal {
        sandbox::Refusal::Write(path) if package::is_installed(path) => {
            what = "a write in the installed package (point the server's data at `${tmp}`)".into();
            None
        }
        sandbox::Refusal::Write(path) => match path.parent() {
            // The folder, since a store is often replaced whole, or has a journal beside it.
            Some(folder) if folder.parent().is_some() && folder != "/dev" && !path.is_dir() => {
                Some(writable(folder))
            }
            _ => path.exists().then(|| writable(path)),
        },
        sandbox::Refusal::Socket(path) if path.is_absolute() => Some(writable(path)),
        sandbox::Refusal::Connection(address)
            if address.ip().is_loopback() || address.ip().is_unspecified() =>
        {
            Some(format!("--allow-connect {}", address.port()))
        }
        _ => None,
    };
    Refusal {
        what,
        option,
        is_write: matches!(refusal, sandbox::Refusal::Write(_)),
        is_data: matches!(refusal, sandbox::Refusal::Write(path) if !is_side_file(path)),
    }
}

/// Whether its name or its folder's says that a program can work without it.
fn is_side_file(path: &Path) -> bool {
    const WORDS: [&str; 6] = ["cache", "lock", "log", "logs", "pid", "pycache"];
    path.iter().rev().take(2).any(|name| {
        let name = name.to_string_lossy().to_lowercase();
        name.split(|c: char| !c.is_alphanumeric())
            .any(|word| WORDS.contains(&word))
    })
}
