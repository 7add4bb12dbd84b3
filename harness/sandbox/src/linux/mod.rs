//! Linux: Landlock guards files, and a seccomp filter hands other calls to a supervisor in this process.
//!
//! Both bind only the thread that asks for them, and what it starts. So each launch has a thread that
//! confines itself, spawns the program and ends. No helper program is needed, and no code runs
//! between fork and exec.

mod caller;
mod diversion;
mod files;
mod filter;
mod signals;
mod sockets;
mod supervisor;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use supervisor::Supervisor;

use crate::self_test::Attempts;
use crate::{Policy, Refusals, Unavailable};

/// Writing to these changes nothing.
const SINKS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// What root keeps: its way with files, which Landlock bounds, and with its own children. Without the
/// rest it cannot set the clock, change the network, mount or reboot.
const KEPT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::DAC_READ_SEARCH)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

#[derive(Debug)]
pub(crate) struct System {
    /// Later versions add nothing that the supervisor does not do better.
    abi: ABI,
    listeners: sockets::Listeners,
}

impl System {
    pub(crate) fn new(newest_abi: u8) -> Result<Self, Unavailable> {
        const ASK_VERSION: u32 = 1;
        if filter::ARCHITECTURE.is_none() {
            return Err(Unavailable("it needs x86-64 or 64-bit Arm".to_owned()));
        }
        if !Path::new("/proc/self/cwd").is_symlink() {
            return Err(Unavailable("/proc is not mounted".to_owned()));
        }
        // SAFETY: with this flag the call takes no attributes, and only returns a number.
        let version = unsafe {
            libc::syscall(
                libc::SYS_landlock_create_ruleset,
                0usize,
                0usize,
                ASK_VERSION,
            )
        };
        match ABI::from((version as i32).min(newest_abi.into())) {
            ABI::Unsupported => Err(Unavailable(
                "the kernel has no Landlock, which came with Linux 5.13 and can be switched off"
                    .to_owned(),
            )),
            abi => Ok(Self {
                abi: abi.min(ABI::V6),
                listeners: sockets::Listeners::default(),
            }),
        }
    }

    pub(crate) fn command(&self, program: &Path, _: &Policy) -> Command {
        Command::new(program)
    }

    pub(crate) fn spawn<T: Send>(
        &self,
        policy: &Policy,
        refusals: &Refusals,
        start: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let supervisor = Supervisor::new(self.abi, policy, refusals, self.listeners.clone());
        let (send_calls, calls) = mpsc::channel();
        // It ends by itself, with the last confined process.
        thread::Builder::new().spawn(move || calls.recv().map(|calls| supervisor.serve(&calls)))?;
        thread::scope(|scope| {
            let confined = thread::Builder::new().spawn_scoped(scope, move || {
                let calls = self.confine_this_thread(policy)?;
                send_calls.send(calls).map_err(io::Error::other)?;
                start()
            })?;
            confined
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub(crate) fn attempt(&self, policy: &Policy, attempts: &Attempts) -> io::Result<()> {
        self.spawn(policy, &Refusals::default(), || {
            attempts.make();
            Ok(())
        })
    }

    /// Gives the descriptor from which the supervisor reads the calls.
    fn confine_this_thread(&self, policy: &Policy) -> io::Result<OwnedFd> {
        if self.restrict(policy).map_err(io::Error::other)? == RulesetStatus::NotEnforced {
            return Err(io::Error::other("Landlock is not enforced"));
        }
        let mut sets = capabilities(None)?;
        sets.effective &= KEPT;
        sets.permitted &= KEPT;
        sets.inheritable &= KEPT;
        set_capabilities(None, sets)?;
        filter::install(self.abi).map_err(|error| match error.raw_os_error() {
            Some(libc::EBUSY) => {
                io::Error::other("another sandbox supervises this process already")
            }
            _ => io::Error::other(format!("seccomp cannot supervise a process: {error}")),
        })
    }

    fn restrict(&self, policy: &Policy) -> Result<RulesetStatus, RulesetError> {
        let writes = AccessFs::from_write(self.abi);
        let mut ruleset = Ruleset::default().handle_access(writes)?;
        if self.abi >= ABI::V6 {
            ruleset = ruleset.scope(Scope::Signal)?;
        }
        let status = ruleset
            .create()?
            .add_rules(path_beneath_rules(&policy.writable, writes))?
            .add_rules(path_beneath_rules(SINKS, writes))?
            .restrict_self()?;
        Ok(status.ruleset)
    }
}
