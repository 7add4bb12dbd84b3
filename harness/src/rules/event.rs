//! The facts that a session reports to the rules.

use std::time::Duration;

use serde_json::Value;

use super::{Request, Traffic};
use crate::run_log::Frame;

pub(crate) enum Event<'a> {
    /// A message was sent or received.
    Traffic(Traffic<'a>),
    Framing(Framing<'a>),
    Pairing(Pairing<'a>),
    #[cfg(feature = "http")]
    Http(&'a super::http::HttpRequest, super::http::HttpEvent<'a>),
    Process(ProcessEvent<'a>),
    /// A list has refused the cursor that its previous page gave.
    CursorRefused {
        method: &'a str,
    },
}

/// How the server's bytes came apart into messages.
pub(crate) enum Framing<'a> {
    /// A line or a body held at least one message.
    Readable { is_terminated: bool },
    Flawed {
        flaw: &'a Flaw,
        when: When<'a>,
        has_replied: bool,
    },
    /// A line was longer than `limit`, so only its start was kept.
    Overlong {
        length: usize,
        limit: usize,
        is_terminated: bool,
    },
    /// Text that looks like a reply could not be read, and the request has had no other.
    ReplyWasGarbled,
    /// The server has sent this many notifications and requests on this connection.
    ServerInitiated { count: usize },
}

/// When something happened.
#[derive(Clone, Copy)]
pub(crate) enum When<'a> {
    StartUp,
    /// While a request with this method was waiting.
    Before(&'a str),
    BetweenRequests,
    Shutdown,
}

/// What is wrong with a line or a body.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    NotUtf8,
    LoneSurrogate,
    /// Text that is no message.
    Junk(String),
    SeveralOnALine,
    SpreadOverLines,
    TooDeep {
        limit: usize,
    },
    TooDense {
        bytes: usize,
    },
}

/// How a response relates to the requests.
pub(crate) enum Pairing<'a> {
    /// It is taken for the reply to `request`.
    Answered {
        request: &'a Request,
        response: &'a Value,
        id: IdMatch,
        is_after_notification: bool,
    },
    /// It answers no open request.
    Extra {
        response: &'a Value,
        /// A request with its id has been answered before.
        is_repeat: bool,
        /// The method and the frame of the harness's latest notification.
        notification: Option<(&'a str, &'a Frame)>,
    },
    /// `initialize` offered a revision that the server had named as its own on an earlier launch.
    OwnRevisionOffered { offered: &'a str, answered: &'a str },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IdMatch {
    Same,
    /// A number came back as a string, or the reverse.
    Converted,
    Different,
}

pub(crate) enum ProcessEvent<'a> {
    /// The children that were started since the first reply and that share the server's stdin.
    StdinSharers(&'a [String]),
    EndedOnTerm,
    /// It was still running this long after TERM.
    OutlivedTerm(Duration),
    /// It is a local process on Windows, where some rules have nothing to look at.
    RunsOnWindows,
    /// It is a local process on a system that shows only its process group, as macOS does.
    HidesDescendants,
    /// It has exited by itself, and left these children running.
    Exited {
        stderr_bytes: u64,
        /// `None` if none was seen, but some may be out of sight.
        survivors: Option<&'a [String]>,
    },
}

impl<'a> From<Traffic<'a>> for Event<'a> {
    fn from(traffic: Traffic<'a>) -> Self {
        Self::Traffic(traffic)
    }
}

impl<'a> From<Framing<'a>> for Event<'a> {
    fn from(event: Framing<'a>) -> Self {
        Self::Framing(event)
    }
}

impl<'a> From<Pairing<'a>> for Event<'a> {
    fn from(event: Pairing<'a>) -> Self {
        Self::Pairing(event)
    }
}

impl<'a> From<ProcessEvent<'a>> for Event<'a> {
    fn from(event: ProcessEvent<'a>) -> Self {
        Self::Process(event)
    }
}
