//! What the sandbox has refused.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How many are kept between two takes. A program in a loop could make any number.
const MOST_KEPT: usize = 64;

/// One thing that a confined program tried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// To make, change or remove this file or folder.
    Write(PathBuf),
    /// To connect or send to this address.
    Connection(SocketAddr),
    /// To ask a name server.
    Lookup,
    /// To connect or send to this Unix socket. An abstract one's name starts with `@`.
    Socket(PathBuf),
    /// To signal this process, or group if it is negative.
    Signal(i32),
    /// To move a file to this path from another folder, which the first version of Landlock never allows.
    Move(PathBuf),
}

/// A list that a sandbox adds to, before the program learns of the refusal. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Refusals(Arc<Mutex<List>>);

#[derive(Debug, Default)]
struct List {
    refusals: Vec<Refusal>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    was_taken: bool,
}

impl Refusals {
    /// Those since the last take, in order and each once. The first take marks the end of the
    /// program's start-up, for [`Policy::substitutes`](crate::Policy::substitutes).
    pub fn take(&self) -> Vec<Refusal> {
        let mut list = self.list();
        list.was_taken = true;
        std::mem::take(&mut list.refusals)
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn were_taken(&self) -> bool {
        self.list().was_taken
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn add(&self, refusal: Refusal) {
        let refusals = &mut self.list().refusals;
        if refusals.len() < MOST_KEPT && !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }

    fn list(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(path) => write!(formatter, "a write to {}", path.display()),
            Self::Connection(address) => write!(formatter, "a connection to {address}"),
            Self::Lookup => formatter.write_str("a DNS lookup"),
            Self::Socket(path) => write!(formatter, "a connection to {}", path.display()),
            Self::Signal(_) => formatter.write_str("a signal to a process outside"),
            Self::Move(path) => write!(
                formatter,
                "a move between folders to {}, which needs Linux 5.19",
                path.display()
            ),
        }
    }
}
