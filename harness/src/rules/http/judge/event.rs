//! The facts that a session reports about each HTTP request.

use std::rc::Rc;

use serde_json::Value;

use super::SseFact;
use crate::run_log::Frame;
use crate::transport::http::{Failure, Head, SseEvent};

/// Why a request was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A JSON-RPC request, or a batch with one.
    Ask,
    Notify,
    /// The answer to the server's request.
    Answer,
    Invalid,
    /// The GET for messages that belong to no request, or over HTTP+SSE for all messages.
    Listen,
}

/// An HTTP request, and the head of its response once that has come. Cheap to clone.
#[derive(Clone)]
pub(crate) struct HttpRequest {
    pub purpose: Purpose,
    /// The JSON-RPC method, or else what stands for it in a finding.
    pub subject: Rc<str>,
    pub frame: Frame,
    pub head: Option<Rc<Head>>,
    /// Its stream was closed, and is being read again through a GET.
    pub is_resumed: bool,
}

pub(crate) enum HttpEvent<'a> {
    /// A POST that needs no reply has had no status in the time that it gets.
    StatusOverdue,
    /// A POST that needs no reply lost its connection before any status.
    NoStatus(&'a Failure),
    /// The response to a POST that needs no reply.
    Accepted {
        body: &'a [u8],
    },
    /// The server has opened before, and now refuses for its credentials, its rate or its capacity.
    TurnedAway,
    /// A 404 says that the server has ended the session.
    SessionEnded,
    /// The head of the response to the first GET.
    ListenHead,
    /// The GET stream has ended, and the server never sent an event or a `retry` on it.
    ListenEndedEmpty,
    /// A successful head for a JSON-RPC request.
    ReplyHead {
        is_after_result: bool,
    },
    /// A body that is no stream held these messages.
    JsonBody(&'a [Value]),
    /// After the server had given a result, a request got this response instead of a JSON-RPC one.
    NoResponse(&'a str),
    SseEvent {
        event: &'a SseEvent,
        is_first: bool,
    },
    /// The data of a `message` event.
    SseData {
        data: &'a [u8],
        is_one_message: bool,
    },
    Message(Placement<'a>),
    Overlong(&'a Failure),
    Sse(SseFact<'a>),
    /// A request's stream has ended after its response.
    StreamEnded,
    /// A request's stream has ended before its response.
    ClosedEarly {
        can_resume: bool,
        has_retry: bool,
    },
}

/// A message, and how it relates to the streams that are open.
pub(crate) struct Placement<'a> {
    pub message: &'a Value,
    pub frame: &'a Frame,
    /// Whether it came on another stream too. `None` if it may rightly repeat, or no other stream was open.
    pub is_copy: Option<bool>,
    pub has_listen_stream: bool,
    /// The open request that it names by a progress token or a subscription id.
    pub owner: Option<Owner<'a>>,
}

pub(crate) enum Owner<'a> {
    ThisRequest,
    /// Another, with this subject.
    Other(&'a str),
}
