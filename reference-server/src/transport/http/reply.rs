//! Building HTTP responses.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    Response, StatusCode,
    body::{Body, Bytes, Frame},
    header::{self, HeaderValue},
};
use tokio::sync::mpsc;

use crate::protocol::{Id, Outgoing, RpcError};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";

pub type Reply = Response<BoxBody<Bytes, Infallible>>;

/// A request that is turned away before it is served.
pub struct Refusal {
    status: StatusCode,
    id: Option<Id>,
    error: RpcError,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: &str) -> Self {
        Self {
            status,
            id: None,
            error: RpcError::invalid_request(reason),
        }
    }

    pub(super) fn bad_request(id: Option<Id>, error: RpcError) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            id,
            error,
        }
    }

    pub fn into_reply(self) -> Reply {
        let body = Outgoing::error(self.id.as_ref().map(Id::as_json), &self.error).into_json();
        let reply = json(self.status, body.unwrap_or_default());
        if self.status == StatusCode::UNAUTHORIZED {
            with_header(reply, "www-authenticate", "Bearer")
        } else {
            reply
        }
    }
}

pub fn with_header(mut reply: Reply, name: &'static str, value: &'static str) -> Reply {
    reply
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
    reply
}

pub fn empty(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

pub fn json(status: StatusCode, body: String) -> Reply {
    with_header(
        empty(status).map(|_| Full::from(body).boxed()),
        "content-type",
        JSON,
    )
}

pub fn method_not_allowed(allowed: &'static str) -> Reply {
    let refusal = Refusal::new(
        StatusCode::METHOD_NOT_ALLOWED,
        &format!("Use {allowed} here"),
    );
    with_header(refusal.into_reply(), "allow", allowed)
}

/// Takes the text of events. It is closed when the client has gone.
pub(super) type EventSender = mpsc::UnboundedSender<Bytes>;

/// A stream of server-sent events, which ends when its sender is dropped.
pub(super) fn events() -> (EventSender, Reply) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let mut reply = with_header(
        Response::new(Events(receiver).boxed()),
        "content-type",
        EVENTS,
    );
    reply
        .headers_mut()
        .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    (sender, with_header(reply, "x-accel-buffering", "no"))
}

struct Events(mpsc::UnboundedReceiver<Bytes>);

impl Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0
            .poll_recv(context)
            .map(|event| event.map(|bytes| Ok(Frame::data(bytes))))
    }
}
