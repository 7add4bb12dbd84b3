//! Runs a program so that it, and all that it starts, can write only to chosen folders, and cannot
//! reach the network, another program's socket or a process outside. Reads stay open.
//!
//! It guards against accidents, not against hostile code. Linux uses Landlock and seccomp, and needs
//! no privilege. macOS uses Seatbelt. Elsewhere [`Sandbox::new`] fails.
//!
//! ```no_run
//! use mcp_conform_sandbox::{Policy, Refusals, Sandbox};
//!
//! let sandbox = Sandbox::new()?;
//! let policy = Policy { writable: vec!["/tmp/scratch".into()], ..Policy::default() };
//! let refusals = Refusals::default();
//! let mut command = sandbox.command("./server".as_ref(), &policy);
//! sandbox.spawn(&policy, &refusals, || command.spawn())?.wait()?;
//! println!("{:?}", refusals.take());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod launchers;
#[cfg(target_os = "linux")]
mod linux;
mod mirror;
mod refusal;
mod scratch;
#[cfg(any(target_os = "macos", all(test, unix)))]
#[cfg_attr(not(target_os = "macos"), expect(dead_code))]
mod seatbelt;
mod self_test;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod unsupported;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io};

pub use launchers::{Launchers, WarmUp};
#[cfg(target_os = "linux")]
use linux::System;
pub use refusal::{Refusal, Refusals};
pub use scratch::Scratch;
#[cfg(target_os = "macos")]
use seatbelt::System;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
use unsupported::System;

/// What a confined program may do besides reading.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Folders and files that it may change. It may also connect to the Unix sockets among them.
    /// One that does not exist is left out.
    pub writable: Vec<PathBuf>,
    /// Folders inside the writable ones that stay closed, but for what is writable inside them in turn.
    pub protected: Vec<PathBuf>,
    /// The loopback ports that it may connect to.
    pub ports: Vec<u16>,
    /// Whether it may look names up and reach other machines. Loopback stays closed but for `ports`.
    pub is_online: bool,
    /// A [`Scratch::mirror`] among the writable folders. On Linux a write through one of its links
    /// goes to a copy. Elsewhere it is refused.
    pub mirror: Option<PathBuf>,
    /// A [`Scratch::substitutes`] among the writable folders. On Linux it gets the program's semaphores
    /// and shared memory, and each `*.log` in a closed place that it opens for writing as it starts.
    pub substitutes: Option<PathBuf>,
}

/// A sandbox that has been seen to work on this machine.
#[derive(Debug)]
pub struct Sandbox(System);

/// Why there is no sandbox here.
#[derive(Clone, Debug)]
pub struct Unavailable(String);

impl Sandbox {
    /// Fails unless a self-test shows that a write and a connection are refused.
    /// The variable `MCP_CONFORM_LANDLOCK_ABI` acts as [`Self::with_landlock_abi`].
    pub fn new() -> Result<Self, Unavailable> {
        let newest = std::env::var("MCP_CONFORM_LANDLOCK_ABI").unwrap_or_default();
        Self::with_landlock_abi(newest.parse().unwrap_or(u8::MAX))
    }

    /// Uses no more of Landlock than this version of it has, to test what older kernels do.
    /// With 0 there is no sandbox on Linux. Other systems ignore the number.
    pub fn with_landlock_abi(newest: u8) -> Result<Self, Unavailable> {
        let system = System::new(newest)?;
        self_test::run(|policy, attempts| system.attempt(policy, attempts))?;
        Ok(Self(system))
    }

    /// A command for `program`. It is confined only if [`Self::spawn`] starts it, under the same policy.
    pub fn command(&self, program: &Path, policy: &Policy) -> Command {
        self.0.command(program, &policy.resolved())
    }

    /// Calls `start`, which must only spawn a [`Self::command`], perhaps on another thread.
    /// What the program and its children are refused is added to `refusals`, on Linux.
    pub fn spawn<T: Send>(
        &self,
        policy: &Policy,
        refusals: &Refusals,
        start: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        self.0.spawn(&policy.resolved(), refusals, start)
    }
}

impl Policy {
    /// Each path, with whether it is writable. Of those that hold a file, the last decides.
    #[cfg_attr(not(any(target_os = "linux", target_os = "macos")), expect(dead_code))]
    fn places(&self) -> Vec<(&Path, bool)> {
        let protected = self.protected.iter().map(|path| (path.as_path(), false));
        let writable = self.writable.iter().map(|path| (path.as_path(), true));
        let mut places: Vec<_> = protected.chain(writable).collect();
        places.sort_by_key(|(path, _)| path.as_os_str().len());
        places
    }

    #[cfg(target_os = "linux")]
    fn is_writable(&self, path: &Path) -> bool {
        let places = self.places();
        let nearest = places.iter().rfind(|(place, _)| path.starts_with(place));
        nearest.is_some_and(|(_, is_writable)| *is_writable)
    }

    /// With each path as the system sees it, behind any links.
    fn resolved(&self) -> Self {
        let real = |path: &PathBuf| path.canonicalize().ok();
        Self {
            writable: self.writable.iter().filter_map(real).collect(),
            protected: self.protected.iter().filter_map(real).collect(),
            ports: self.ports.clone(),
            is_online: self.is_online,
            mirror: self.mirror.as_ref().and_then(real),
            substitutes: self.substitutes.as_ref().and_then(real),
        }
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}
