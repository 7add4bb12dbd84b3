//! Streamable HTTP in both eras, on one endpoint.

mod guard;
mod legacy;
mod mirrored;
mod modern;
pub mod reply;
mod streams;

use std::sync::Arc;

pub use guard::Guard;
use http_body_util::{BodyExt, Limited};
use hyper::{HeaderMap, Method, StatusCode, body::Incoming, header};
use reply::{Refusal, Reply};
use tokio::sync::watch;

use crate::protocol::{Frame, MAX_MESSAGE_BYTES, Message, Revision, RpcError, Server};

const SESSION_HEADER: &str = "mcp-session-id";
const VERSION_HEADER: &str = "mcp-protocol-version";

/// The MCP endpoint.
pub struct Endpoint {
    server: Arc<Server>,
    sessions: legacy::Sessions,
    closing: watch::Sender<bool>,
}

impl Endpoint {
    pub fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            sessions: legacy::Sessions::default(),
            closing: watch::channel(false).0,
        }
    }

    /// Ends every session and subscription. Other requests in flight run to their answers.
    pub fn close(&self) {
        self.closing.send_replace(true);
        self.sessions.close_all();
    }

    pub async fn handle(&self, request: hyper::Request<Incoming>) -> Result<Reply, Refusal> {
        let (parts, body) = request.into_parts();
        let headers = &parts.headers;
        let sessionless_modern = names_modern(headers) && !headers.contains_key(SESSION_HEADER);
        match parts.method {
            Method::POST => self.post(headers, body).await,
            Method::GET if headers.contains_key(SESSION_HEADER) => {
                self.sessions.find(headers)?.open_stream(headers)
            }
            Method::DELETE if !sessionless_modern => self.sessions.end(headers),
            _ => Ok(reply::method_not_allowed("POST")),
        }
    }

    async fn post(&self, headers: &HeaderMap, body: Incoming) -> Result<Reply, Refusal> {
        let read = Limited::new(body, MAX_MESSAGE_BYTES).collect().await;
        let body = read.map_err(|_| {
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "The body is cut short, or longer than 64 MiB",
            )
        })?;
        if !text(headers, header::CONTENT_TYPE.as_str())
            .is_some_and(|declared| is_type(declared, reply::JSON))
        {
            return Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "The Content-Type must be application/json",
            ));
        }
        if !accepts(headers, reply::JSON) {
            return Err(Refusal::new(
                StatusCode::NOT_ACCEPTABLE,
                "Accept must allow application/json and text/event-stream",
            ));
        }
        let has_session = headers.contains_key(SESSION_HEADER);
        match Frame::parse(&body.to_bytes()) {
            Frame::Single(Message::Invalid { id, error }) => Err(Refusal::bad_request(id, error)),
            Frame::Single(Message::Request(request))
                if request.method == "initialize" && !request.is_modern() =>
            {
                Ok(self.sessions.initialize(&self.server, request).await)
            }
            Frame::Single(Message::Request(request))
                if request.is_modern() || (names_modern(headers) && !has_session) =>
            {
                modern::serve(self, headers, request).await
            }
            // With no session there is nothing for a modern notification to change.
            Frame::Single(Message::Notification { .. })
                if !has_session
                    && (names_modern(headers) || !headers.contains_key(VERSION_HEADER)) =>
            {
                Ok(reply::empty(StatusCode::ACCEPTED))
            }
            frame => Ok(self
                .sessions
                .find(headers)?
                .post(frame, accepts(headers, reply::EVENTS))
                .await),
        }
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn names_modern(headers: &HeaderMap) -> bool {
    text(headers, VERSION_HEADER)
        .and_then(Revision::parse)
        .is_some_and(Revision::is_modern)
}

fn check_version_header(headers: &HeaderMap) -> Result<(), Refusal> {
    if headers.contains_key(VERSION_HEADER)
        && text(headers, VERSION_HEADER)
            .and_then(Revision::parse)
            .is_none()
    {
        return Err(Refusal::bad_request(
            None,
            RpcError::invalid_request(
                "The MCP-Protocol-Version header names no supported revision",
            ),
        ));
    }
    Ok(())
}

fn is_type(declared: &str, media_type: &str) -> bool {
    declared
        .split(';')
        .next()
        .is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media_type))
}

fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let family = format!("{}/*", media_type.split('/').next().unwrap_or_default());
    let mut ranges = headers
        .get_all(header::ACCEPT)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','));
    !headers.contains_key(header::ACCEPT)
        || ranges.any(|range| {
            [media_type, &family, "*/*"]
                .iter()
                .any(|wanted| is_type(range, wanted))
        })
}
