//! Legacy sessions over HTTP. A request outlives its connection, and its stream can be resumed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use hyper::{HeaderMap, StatusCode, header::HeaderValue};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{
    SESSION_HEADER, accepts, check_version_header,
    reply::{self, Refusal, Reply},
    streams::{Purpose, Streams},
    text,
};
use crate::{
    protocol::{Frame, Message, Outgoing, Request, Revision, Server, Session, code},
    util::{lock, random_token},
};

/// Beyond this, the session that was used longest ago is ended.
const MAX_SESSIONS: usize = 1024;

/// The open sessions by id, each with the time of its last use.
#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, (HttpSession, Instant)>>);

#[derive(Clone)]
pub(super) struct HttpSession {
    session: Arc<Session>,
    streams: Arc<Mutex<Streams>>,
}

impl Sessions {
    pub async fn initialize(&self, server: &Arc<Server>, request: Request) -> Reply {
        let (notices, mut noticed) = mpsc::unbounded_channel();
        let session = Session::new(server.clone(), Some(notices));
        let (out, outgoing) = mpsc::unbounded_channel();
        session.receive(Frame::Single(Message::Request(request)), out, None);
        let mut reply = as_json(outgoing).await;
        let Some(revision) = session.revision() else {
            return reply;
        };

        let streams = Arc::new(Mutex::new(Streams::new(revision >= Revision::V2025_11_25)));
        let id = random_token();
        reply.headers_mut().insert(
            SESSION_HEADER,
            HeaderValue::from_str(&id).expect("hex digits are a valid header"),
        );
        self.insert(
            id,
            HttpSession {
                session,
                streams: streams.clone(),
            },
        );
        tokio::spawn(async move {
            while let Some(notice) = noticed.recv().await {
                lock(&streams).notify(notice);
            }
            lock(&streams).end_listening();
        });
        reply
    }

    fn insert(&self, id: String, session: HttpSession) {
        let mut open = lock(&self.0);
        if open.len() >= MAX_SESSIONS
            && let Some(stalest) = open
                .iter()
                .min_by_key(|(_, (_, used))| *used)
                .map(|(id, _)| id.clone())
            && let Some((ended, _)) = open.remove(&stalest)
        {
            ended.session.close();
        }
        open.insert(id, (session, Instant::now()));
    }

    pub fn find(&self, headers: &HeaderMap) -> Result<HttpSession, Refusal> {
        check_version_header(headers)?;
        let id = text(headers, SESSION_HEADER).ok_or_else(|| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "Send the Mcp-Session-Id that initialize returned",
            )
        })?;
        let mut open = lock(&self.0);
        let (session, used) = open.get_mut(id).ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "No such session; initialize again")
        })?;
        *used = Instant::now();
        Ok(session.clone())
    }

    pub fn end(&self, headers: &HeaderMap) -> Result<Reply, Refusal> {
        let ended = self.find(headers)?.session;
        lock(&self.0).retain(|_, (open, _)| !Arc::ptr_eq(&open.session, &ended));
        ended.cancel_where(|_| true);
        ended.close();
        Ok(reply::empty(StatusCode::OK))
    }

    pub fn close_all(&self) {
        lock(&self.0)
            .drain()
            .for_each(|(_, (ended, _))| ended.session.close());
    }
}

impl HttpSession {
    /// Only a tool sends anything ahead of its response, so only a call, or the wait for its task, gets a stream.
    pub async fn post(&self, frame: Frame, can_stream: bool) -> Reply {
        let servable = matches!(frame, Frame::Single(_))
            || self.session.revision() == Some(Revision::V2025_03_26);
        let calls_tool = frame.messages().iter().any(|message| matches!(message, Message::Request(request) if ["tools/call", "tasks/result"].contains(&request.method.as_str())));
        let (out, mut outgoing) = mpsc::unbounded_channel();
        self.session.receive(frame, out, None);
        if !(servable && calls_tool && can_stream) {
            return as_json(outgoing).await;
        }
        let streams = self.streams.clone();
        let (stream, reply) = lock(&streams).open(Purpose::Request);
        tokio::spawn(async move {
            while let Some(message) = outgoing.recv().await {
                lock(&streams).send(stream, message);
            }
            lock(&streams).finish(stream);
        });
        reply
    }

    pub fn open_stream(&self, headers: &HeaderMap) -> Result<Reply, Refusal> {
        if !accepts(headers, reply::EVENTS) {
            return Err(Refusal::new(
                StatusCode::NOT_ACCEPTABLE,
                "Accept must allow text/event-stream",
            ));
        }
        let mut streams = lock(&self.streams);
        match text(headers, "last-event-id") {
            Some(last) => streams.resume(last).ok_or_else(|| {
                Refusal::new(
                    StatusCode::BAD_REQUEST,
                    "No stream can be resumed from this Last-Event-ID",
                )
            }),
            None => Ok(streams.open(Purpose::Listening).1),
        }
    }
}

async fn as_json(mut outgoing: UnboundedReceiver<Outgoing>) -> Reply {
    while let Some(message) = outgoing.recv().await {
        if let Outgoing::Response { json, error } = message {
            return reply::json(
                if error == Some(code::INVALID_REQUEST) {
                    StatusCode::BAD_REQUEST
                } else {
                    StatusCode::OK
                },
                json,
            );
        }
    }
    reply::empty(StatusCode::ACCEPTED)
}
