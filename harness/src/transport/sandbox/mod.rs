//! Launching the target so that it can change nothing real.

#[cfg_attr(not(feature = "sandbox"), path = "no_confiner.rs")]
mod confiner;
mod keys;
mod rehearsal;

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use confiner::Confinement;
pub(crate) use confiner::Confiner;
use keys::Keys;
pub(crate) use keys::made_up;
#[cfg(feature = "cli")]
pub(crate) use keys::{documented_keys, keys_in_complaint};

use super::{Launch, Launcher, Target, Upstream};
use crate::error::{Error, Result};
use crate::text;

/// How each of the sandbox's remarks begins.
pub(crate) const SANDBOX_REMARK: &str = "the sandbox";

/// What the user has said about the sandbox.
#[derive(Clone, Debug, Default)]
pub(crate) struct SandboxOptions {
    /// Nothing runs in it.
    pub live: bool,
    /// Everything runs in it.
    pub always: bool,
    /// Real folders and files that the server may change.
    pub writable: Vec<PathBuf>,
    /// Loopback ports that it may connect to.
    pub ports: Vec<u16>,
    /// Temporary folders that the harness has made for the server. They are no hole.
    pub scratch: Vec<PathBuf>,
}

/// How far a contained launch is kept from real data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Containment {
    /// Not at all: the user asked for that, or the harness does not start the server.
    Live,
    Sealed,
    /// The user has opened a path or a port, or has requests passed on.
    WithHoles,
}

/// Something that the sandbox has refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// Such as "a write to /data/notes.json".
    pub what: String,
    /// The option that would allow it, if there is one short of `--live`.
    pub option: Option<String>,
    pub is_write: bool,
    /// It was a write to a file that is no log, lock or cache.
    pub is_data: bool,
}

/// What the clones of one contained launch share.
#[derive(Debug)]
pub(crate) struct Contained {
    confinement: Confinement,
    /// The stand-in that its requests go to, whose port is no hole.
    pub upstream: OnceCell<Rc<Upstream>>,
    /// Gets the refusals that are left at the end.
    unreported: Rc<RefCell<Vec<Refusal>>>,
}

/// The sandbox's part of a [`Launcher`].
#[derive(Default)]
pub(super) struct Sandboxing {
    /// Whether every launch is contained.
    is_for_all: Cell<bool>,
    /// `None` inside for a container, which its engine confines.
    confiner: OnceCell<Result<Option<Confiner>>>,
    keys: RefCell<Keys>,
    is_warm: Cell<bool>,
    /// Whether the server started in the rehearsal, once there has been one.
    rehearsed: OnceCell<Result<bool>>,
    /// What launches were refused, where nobody else has taken it.
    unreported: Rc<RefCell<Vec<Refusal>>>,
}

impl Launcher {
    /// What [`Self::contained_launch`] gives.
    pub(crate) fn containment(&self) -> Containment {
        let options = &self.target.sandbox;
        if options.live || self.target.command.is_empty() {
            Containment::Live
        } else if options.writable.is_empty()
            && options.ports.is_empty()
            && self.target.upstream.record.is_none()
        {
            Containment::Sealed
        } else {
            Containment::WithHoles
        }
    }

    /// Seatbelt and containers do not say what they refuse.
    #[cfg(feature = "probe")]
    pub(crate) fn reports_refusals(&self) -> bool {
        cfg!(target_os = "linux") && self.containers.is_none()
    }

    /// Shows that the sandbox works here, the first time. It starts no server.
    pub(crate) fn ready_sandbox(&self) -> Result<()> {
        self.confiner().map(drop)
    }

    /// `None` for a launch that is live, or in a container.
    pub(super) fn confiner_of(&self, launch: &Launch) -> Result<Option<&Confiner>> {
        if !launch.is_contained() {
            return Ok(None);
        }
        self.confiner()
    }

    fn confiner(&self) -> Result<Option<&Confiner>> {
        let made = self.sandboxing.confiner.get_or_init(|| {
            check_options(&self.target)?;
            if let Some(containers) = &self.containers {
                return containers.check_containable(&self.target).map(|()| None);
            }
            let confiner = Confiner::new(&self.program, &self.target).map_err(|why| {
                Error::new(
                    format!("there is no sandbox on this machine: {why}"),
                    "pass `--live` to call the server with no sandbox, or give it an image with `--docker`",
                )
            })?;
            let keys = Keys::documented(&self.program, confiner.working(), &self.target);
            self.sandboxing.keys.replace(keys);
            Ok(Some(confiner))
        });
        made.as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    /// Puts every later launch in the sandbox, that of a server for a URL too.
    pub(crate) fn contain_all(&self) -> Result<()> {
        self.ready_sandbox()?;
        self.sandboxing.is_for_all.set(true);
        self.contain(&mut self.listener.borrow_mut());
        Ok(())
    }

    pub(crate) fn contains_all(&self) -> bool {
        self.sandboxing.is_for_all.get()
    }

    /// A bare launch with scratch folders of its own, unless the [`Self::containment`] is live.
    pub(crate) fn contained_launch(&self) -> Launch {
        let mut launch = self.bare_launch();
        // The one server for a URL is contained from its start, or not at all.
        if self.containment() != Containment::Live && self.remote.is_none() {
            self.contain(&mut launch);
        }
        launch
    }

    /// Has `launch` start in the sandbox or not at all. Its later clones share its scratch folders.
    pub(crate) fn contain(&self, launch: &mut Launch) {
        launch.contained.get_or_insert_with(|| {
            Rc::new(Contained {
                confinement: Confinement::default(),
                upstream: OnceCell::new(),
                unreported: self.sandboxing.unreported.clone(),
            })
        });
    }

    /// The variables that contained launches get made-up values for, with those values.
    pub(crate) fn made_up_keys(&self) -> Vec<(String, String)> {
        self.sandboxing.keys.borrow().values()
    }

    /// Makes up values for the missing variables that a server's complaint names, for later launches.
    /// Says whether there were any.
    pub(crate) fn learn_keys(&self, complaint: &str) -> bool {
        self.sandboxing
            .keys
            .borrow_mut()
            .learn(complaint, &self.target)
    }

    /// `launch` with the variables that the sandbox adds, under its own.
    pub(super) fn with_sandbox_additions(&self, launch: &Launch) -> Launch {
        let mut whole = launch.clone();
        if !launch.is_contained() {
            return whole;
        }
        whole.env = [self.made_up_keys(), launch.env.clone()].concat();
        whole
    }

    pub(super) fn sandbox_remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let names = self.sandboxing.keys.borrow().names();
        if !names.is_empty() {
            let names = text::some_of(&names, 8);
            remarks.push(format!(
                "{SANDBOX_REMARK} gave the server made-up values for {names}"
            ));
        }
        if self.contains_all() && self.sandboxing.rehearsed.get() == Some(&Ok(false)) {
            remarks.push(format!(
                "{SANDBOX_REMARK} may be why the server does not start: {DIFFERENCES}"
            ));
        }
        let refusals = self.take_unreported();
        if !refusals.is_empty() {
            remarks.push(format!(
                "{SANDBOX_REMARK} refused {}",
                Refusal::list(&refusals)
            ));
        }
        remarks
    }

    /// Has the report name these, since a tool may hide a refusal. One for each option is enough.
    #[cfg(feature = "probe")]
    pub(crate) fn remark_on(&self, refusals: &[Refusal]) {
        let mut unreported = self.sandboxing.unreported.borrow_mut();
        for refusal in refusals {
            if unreported.iter().all(|it| it.option != refusal.option) {
                unreported.push(refusal.clone());
            }
        }
    }

    fn take_unreported(&self) -> Vec<Refusal> {
        let mut refusals = self.sandboxing.unreported.take();
        refusals.extend(self.listener.borrow().take_refusals());
        refusals
    }
}

/// Why a server may start outside the sandbox and not in it, though nothing was seen to be refused.
const DIFFERENCES: &str = "there it has an empty home folder, no network and none of your secrets. \
    Pass what it needs with `--env`, or pass `--live`";

fn check_options(target: &Target) -> Result<()> {
    if target.sandbox.live {
        return Err(Error::new(
            "the sandbox is needed, and `--live` turns it off",
            "leave `--live` out",
        ));
    }
    if target.command.is_empty() {
        return Err(Error::new(
            "a server that is running already cannot be put in the sandbox",
            "also give the command that starts it, or leave `--sandbox` out",
        ));
    }
    match target.sandbox.writable.iter().find(|path| !path.exists()) {
        Some(path) => Err(Error::new(
            format!(
                "`--writable {}`: there is no such file or folder",
                path.display()
            ),
            "create it, or name the folder in which the server makes it",
        )),
        None => Ok(()),
    }
}

impl Launch {
    pub(crate) fn is_contained(&self) -> bool {
        self.contained.is_some()
    }

    /// The folders of a contained launch that has started, and its `${tmp}`.
    /// Follow no link in them: those of the mirror lead to the real working folder.
    pub(crate) fn scratch_folders(&self) -> Vec<PathBuf> {
        let mut folders = match &self.contained {
            Some(contained) => contained.confinement.folders(),
            None => Vec::new(),
        };
        folders.extend(self.tmp().map(PathBuf::from));
        folders
    }

    /// What the sandbox has refused it since the last take. Only Linux tells, and not of a container.
    pub(crate) fn take_refusals(&self) -> Vec<Refusal> {
        match &self.contained {
            Some(contained) => contained.confinement.take_refusals(),
            None => Vec::new(),
        }
    }

    /// The last of those, in words. The report still names them all.
    pub(crate) fn last_refusal(&self) -> Option<String> {
        let refusals = self.take_refusals();
        let last = refusals.last()?.what.clone();
        let contained = self.contained.as_ref()?;
        contained.unreported.borrow_mut().extend(refusals);
        Some(last)
    }

    /// Its stand-in, once that has been started.
    pub(crate) fn upstream(&self) -> Option<&Rc<Upstream>> {
        self.contained.as_ref()?.upstream.get()
    }
}

impl Drop for Contained {
    fn drop(&mut self) {
        let left = self.confinement.take_refusals();
        self.unreported.borrow_mut().extend(left);
    }
}

impl Refusal {
    /// The first few in words, each once.
    pub(crate) fn list(refusals: &[Self]) -> String {
        const SHOWN: usize = 4;
        let mut lines: Vec<String> = Vec::new();
        for line in refusals.iter().map(Self::to_string) {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        if lines.len() > SHOWN {
            lines.splice(SHOWN.., ["more".to_owned()]);
        }
        lines.join(", and ")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let option = self.option.as_deref().unwrap_or("--live");
        write!(formatter, "{} (`{option}` allows it)", self.what)
    }
}
