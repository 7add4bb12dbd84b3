//! Carrying bytes to and from a server: a process, a container or a URL.

mod container;
mod environment;
mod folder;
#[cfg_attr(not(feature = "http"), path = "no_http.rs")]
pub(crate) mod http;
mod job;
mod launcher;
mod lines;
mod marker;
mod package;
pub(crate) mod platform;
mod process;
pub(crate) mod program;
#[cfg(feature = "cli")]
mod relay;
mod sandbox;
mod target;
mod upstream;
mod watcher;

use std::fmt;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::protocol::TransportKind;

pub(crate) use folder::Folder;
pub(crate) use job::Job;
pub(crate) use launcher::Launcher;
pub(crate) use marker::Marker;
#[cfg(feature = "cli")]
pub(crate) use package::install::Installation;
pub(crate) use package::{Ecosystem, Installed, Manifest};
#[cfg(feature = "cli")]
pub(crate) use relay::{Passing, relay};
pub(crate) use sandbox::{Containment, SandboxOptions, made_up};
#[cfg(feature = "cli")]
pub(crate) use sandbox::{SANDBOX_REMARK, documented_keys, keys_in_complaint};
pub(crate) use target::{Image, Launch, Target};
#[cfg(feature = "cli")]
pub(crate) use upstream::UPSTREAM_REMARK;
#[cfg(feature = "probe")]
pub(crate) use upstream::UPSTREAM_SECRETS;
pub(crate) use upstream::{Upstream, UpstreamOptions, check_entry, check_url_pattern};

/// A live server: a way to act on it, and everything that it does.
pub(crate) struct Connection<L = Box<dyn Process>> {
    pub link: L,
    pub events: mpsc::Receiver<Event>,
}

/// How a session reaches its server. Code that depends on the transport matches on every kind,
/// so that a new one cannot be taken for an old one.
pub(crate) enum Link {
    Stdio(Box<dyn Process>),
    Http(std::rc::Rc<http::HttpLink>),
    Sse(std::rc::Rc<http::HttpLink>),
}

impl Link {
    pub(crate) fn kind(&self) -> TransportKind {
        match self {
            Self::Stdio(_) => TransportKind::Stdio,
            Self::Http(_) => TransportKind::Http,
            Self::Sse(_) => TransportKind::Sse,
        }
    }

    /// The process that belongs to this session alone.
    pub(crate) fn process(&self) -> Option<&dyn Process> {
        match self {
            Self::Stdio(process) => Some(&**process),
            Self::Http(_) | Self::Sse(_) => None,
        }
    }

    /// Empty for a server that the harness did not start.
    pub(crate) fn stderr(&self) -> Stderr {
        match self {
            Self::Stdio(process) => process.stderr(),
            Self::Http(link) | Self::Sse(link) => link.stderr(),
        }
    }
}

/// A local process or a container. Its methods do not wait for it: the effects arrive as [`Event`]s.
/// Dropping it leaves nothing running.
pub(crate) trait Process {
    fn send(&self, bytes: Vec<u8>, delivery: Delivery);
    /// How many bytes the server has yet to take.
    fn backlog(&self) -> usize;
    /// Ends the server's input, after what has been sent.
    fn close_input(&self);
    /// Where it [has no TERM](Self::has_term), this kills it.
    fn terminate(&self);
    /// False for a local process on Windows.
    fn has_term(&self) -> bool {
        true
    }
    /// False for a local process on macOS, where only its process group can be seen.
    fn shows_descendants(&self) -> bool {
        true
    }
    fn kill(&self);
    /// For a server that has ended out of sight, how long the news of it may still take.
    fn exit_delay(&self) -> Option<Duration> {
        None
    }
    /// The end of what it has written to stderr.
    fn stderr(&self) -> Stderr;
    /// The names of processes that it started and that are still running.
    fn survivors(&self) -> Vec<String>;
    /// The bytes of memory, the descriptors and the processor time of it and its descendants, where the system tells.
    fn usage(&self) -> Option<(u64, u64, Duration)> {
        None
    }
    /// The pids and names of its descendants that have its stdin as their own, where that can be seen.
    fn input_sharers(&self) -> Option<Vec<(i32, String)>> {
        None
    }
}

/// A token that was issued to the harness, for a check to misuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TestToken {
    /// The valid one, to be sent in the URL.
    InQuery,
    Expired,
    /// Expired for longer than a server may allow for clocks that differ.
    LongExpired,
    OtherAudience,
    LessScope,
}

/// How bytes are handed to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// In one write with whatever else is waiting.
    Joined,
    /// In a write that the server reads by itself.
    Alone,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// A line, without its ending. The last bytes, or a stalled message, may lack one.
    Line {
        bytes: Vec<u8>,
        terminated: bool,
    },
    /// A line beyond the size limit, of which only the start was kept.
    Overlong {
        start: Vec<u8>,
        length: usize,
        terminated: bool,
    },
    /// News of the HTTP request with this number.
    #[cfg(feature = "http")]
    Stream(u64, http::StreamEvent),
    /// Over HTTP+SSE, another session has got a reply that was meant for this one.
    #[cfg(feature = "http")]
    StrayedReply,
    OutputClosed,
    /// Always the last event.
    Exited(Exit),
}

impl Event {
    /// What was kept of a line, with its newline if it had one.
    fn into_line(self) -> Option<Vec<u8>> {
        let (mut line, terminated) = match self {
            Self::Line { bytes, terminated } => (bytes, terminated),
            Self::Overlong {
                start, terminated, ..
            } => (start, terminated),
            _ => return None,
        };
        if terminated {
            line.push(b'\n');
        }
        Some(line)
    }
}

/// A means of stopping a server, the gentlest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopBy {
    Eof,
    Term,
    Kill,
}

impl StopBy {
    pub(crate) fn apply(self, process: &dyn Process) {
        match self {
            Self::Eof => process.close_input(),
            Self::Term => process.terminate(),
            Self::Kill => process.kill(),
        }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Status(i32),
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no signals"))]
    Signal(i32),
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Stderr {
    pub tail: String,
    /// How much was written in all.
    pub bytes: u64,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(formatter, "exited with status {status}"),
            Self::Signal(signal) => write!(formatter, "died of signal {signal}"),
            Self::Unknown => formatter.write_str("exited"),
        }
    }
}
