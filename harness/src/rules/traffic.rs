//! What a session shows to the rules.

use std::time::Instant;

use serde_json::Value;

use crate::protocol::{ListItem, ListKind};
use crate::run_log::Frame;

/// A request that the harness sent.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub id: Value,
    pub method: String,
    /// Null when there were none.
    pub params: Value,
    pub frame: Frame,
    pub sent: Instant,
}

/// How the harness broke the protocol on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InvalidInput {
    /// Not JSON, not UTF-8 or empty.
    Unparsable,
    /// JSON that is no message. An array counts outside 2025-03-26.
    NotAMessage,
    /// `[]`
    EmptyBatch,
}

/// How a walk over a list's pages ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ListingEnd {
    LastPage,
    /// A cursor led back to a page already seen. The repeated items are left out.
    Loop,
    /// One of the harness's limits stopped the walk; the text names it.
    Limit(String),
}

/// A list walked from its first page.
#[derive(Debug)]
pub(crate) struct Listing {
    pub kind: ListKind,
    pub items: Vec<ListItem>,
    /// Each page's result, without its items.
    pub pages: Vec<Value>,
    pub end: ListingEnd,
    /// The last request and its reply.
    pub frames: Vec<Frame>,
}

/// One event on a connection, in wire order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Traffic<'a> {
    /// The harness sent a request, alone or in a batch.
    SentRequest(&'a Request),
    /// The harness sent a notification.
    SentNotification(&'a Value),
    /// The harness answered a request from the server.
    SentResponse(&'a Value),
    /// The harness sent this array of valid messages. Each then follows as its own event.
    SentBatch(&'a [Value]),
    /// The harness sent something that is no message. From here on every violation is advice at most.
    SentInvalid(InvalidInput, &'a Frame),
    /// The server wrote this array. Each message in it then follows as its own event.
    Batch(&'a [Value]),
    /// The server wrote an object without a `method`. Its id has been judged, unless
    /// `request` is `None`, which means that it answers invalid input.
    Response {
        message: &'a Value,
        request: Option<&'a Request>,
        frame: &'a Frame,
    },
    /// The server wrote an object with a `method`: a request or a notification.
    ServerInitiated {
        message: &'a Value,
        frame: &'a Frame,
    },
    /// The text of a line or body, just before the messages in it.
    Line(&'a str),
    /// A list was walked. Each of its pages has been shown as a `Response`.
    Listing(&'a Listing),
    /// The harness closed the server's input, or signalled it.
    Closing,
    /// Nothing more will come.
    Ended,
}
