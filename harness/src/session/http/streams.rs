//! Turning lines into requests, in an order that the server can rely on.
//!
//! Separate requests race, so what has to come first holds back what follows: an
//! `initialize` until it is answered, and a notification until it is accepted.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use serde_json::Value;

use super::stream::Stream;
use crate::json;
use crate::protocol::{Revision, TransportKind};
use crate::rules::http::{HttpEvent, HttpRequest, Purpose};
use crate::rules::{Event, Reported};
use crate::run_log::Frame;
use crate::session::decode::{Decoded, Decoder};
use crate::session::milestones::Milestones;
use crate::session::observer::Observer;
use crate::session::{Exchange, Limits, Setup};
use crate::transport::StopBy;
use crate::transport::http::{HttpLink, Request, SESSION_HEADER, Timing, Url, VERSION_HEADER};

/// Each request takes a socket.
const MAX_IN_FLIGHT: usize = 128;

/// How long invalid input may hold back what follows it.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(5);

/// The lead that a request gets on its cancellation, while nothing shows that it has arrived.
const HEAD_START: Duration = Duration::from_millis(50);

/// Beyond this many since the latest request, messages are no longer remembered.
const MAX_DELIVERED: usize = 10_000;

pub(super) struct Post {
    body: Vec<u8>,
    /// Null if the body is not JSON.
    message: Value,
    stream: Stream,
}

impl Post {
    pub(super) fn new(body: Vec<u8>, frame: Frame, exchanges: &[Rc<Exchange>]) -> Self {
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let method = message["method"].as_str();
        let (purpose, unnamed) = match exchanges.first() {
            Some(first) if first.is_invalid_input() => (Purpose::Invalid, "invalid input"),
            Some(_) => (Purpose::Ask, "a batch"),
            None if method.is_none() && message.is_object() => (Purpose::Answer, "a response"),
            None => (Purpose::Notify, "a batch"),
        };
        let stream = Stream::new(purpose, method.unwrap_or(unnamed), frame, exchanges);
        Self {
            body,
            message,
            stream,
        }
    }
}

/// The requests of one session that are open, by their numbers, and those that wait for their turn.
pub(super) struct Streams {
    link: Rc<HttpLink>,
    is_sse: bool,
    observer: Rc<Observer>,
    limits: Limits,
    /// The watchdog on a reply.
    timeout: Duration,
    session_id: Option<HeaderValue>,
    /// Over HTTP+SSE, where the latest `endpoint` event says to post.
    post_url: Option<Url>,
    open: HashMap<u64, Stream>,
    outbox: VecDeque<Post>,
    /// The stream that holds the outbox back.
    gate: Option<u64>,
    /// Fingerprints of the messages since the latest request, each with its stream.
    delivered: HashMap<u64, u64>,
    is_stopping: bool,
    has_ended: bool,
    /// Why a request can no longer be answered.
    failure: Option<String>,
}

impl Streams {
    pub(super) fn new(
        link: Rc<HttpLink>,
        kind: TransportKind,
        observer: Rc<Observer>,
        setup: &Setup,
    ) -> Self {
        Self {
            link,
            is_sse: kind == TransportKind::Sse,
            observer,
            limits: setup.limits,
            timeout: setup.timeout,
            session_id: None,
            post_url: None,
            open: HashMap::new(),
            outbox: VecDeque::new(),
            gate: None,
            delivered: HashMap::new(),
            is_stopping: false,
            has_ended: false,
            failure: None,
        }
    }

    pub(super) fn link(&self) -> &HttpLink {
        &self.link
    }

    pub(super) fn observer(&self) -> &Observer {
        &self.observer
    }

    pub(super) fn observe(&self, request: &HttpRequest, event: HttpEvent<'_>) -> Vec<Reported> {
        self.observer.observe(Event::Http(request, event), &[])
    }

    pub(super) fn decode(&self, body: Vec<u8>) -> Decoded {
        Decoder::new(self.limits).body(body)
    }

    pub(super) fn session_id(&self) -> Option<&HeaderValue> {
        self.session_id.as_ref()
    }

    pub(super) fn set_session_id(&mut self, id: HeaderValue) {
        self.session_id = Some(id);
    }

    pub(super) fn post_url(&self) -> Option<&Url> {
        self.post_url.as_ref()
    }

    pub(super) fn set_post_url(&mut self, url: Url) {
        self.post_url = Some(url);
    }

    pub(super) fn get(&self, number: u64) -> Option<&Stream> {
        self.open.get(&number)
    }

    pub(super) fn get_mut(&mut self, number: u64) -> Option<&mut Stream> {
        self.open.get_mut(&number)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Stream> {
        self.open.values()
    }

    pub(super) fn gate(&self) -> Option<u64> {
        self.gate
    }

    /// Lets the outbox go on, if this stream holds it back.
    pub(super) fn release(&mut self, number: u64) {
        if self.gate == Some(number) {
            self.gate = None;
        }
    }

    pub(super) fn close(&mut self, number: u64) -> Option<Stream> {
        self.link.close(number);
        self.release(number);
        self.open.remove(&number)
    }

    pub(super) fn close_with(&mut self, number: u64, event: HttpEvent<'_>) {
        if let Some(stream) = self.close(number) {
            self.observe(&stream.request, event);
        }
    }

    /// Has a stream report that it is slow, once a reply would be overdue.
    pub(super) fn remind(&self, number: u64) {
        self.link.remind(number, self.timeout);
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Ends the conversation, as the exit of a process does. `unanswered` is the request that this costs its reply.
    pub(super) fn fail(&mut self, unanswered: Option<&str>, why: &str) {
        self.failure.get_or_insert_with(|| match unanswered {
            Some(method) => format!("{method} was not answered: {why}"),
            None => why.to_owned(),
        });
    }

    /// Whether `message` has come on another stream too. `None` if there was no other.
    pub(super) fn is_copy(&mut self, number: u64, message: &Value) -> Option<bool> {
        if self.open.len() < 2 && self.delivered.is_empty() {
            return None;
        }
        if self.delivered.len() >= MAX_DELIVERED {
            self.delivered.clear();
        }
        let first = self.delivered.entry(json::fingerprint(message));
        Some(*first.or_insert(number) != number)
    }

    pub(super) fn post(&mut self, post: Post, milestones: &Milestones) {
        if post.stream.request.purpose == Purpose::Answer {
            // It skips the outbox, since what holds that back may be waiting for this very answer.
            if self.can_post() && self.open.len() < 2 * MAX_IN_FLIGHT {
                self.start_post(post, milestones);
            }
            return;
        }
        let cancels_by_closing = !self.is_sse && milestones.planned().is_modern();
        if !(cancels_by_closing && self.close_cancelled(&post.message)) {
            self.outbox.push_back(post);
        }
        self.pump(milestones);
    }

    /// Drops the request that `message` cancels, if there is one.
    fn close_cancelled(&mut self, message: &Value) -> bool {
        let waiting = self.outbox.len();
        self.outbox.retain(|it| !it.stream.is_cancelled_by(message));
        self.close_one(|stream| stream.is_cancelled_by(message)) || waiting != self.outbox.len()
    }

    fn close_one(&mut self, is_wanted: impl Fn(&Stream) -> bool) -> bool {
        let Some((&number, _)) = self.open.iter().find(|(_, stream)| is_wanted(stream)) else {
            return false;
        };
        self.close(number);
        true
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    /// EOF ends the session in order, once nothing waits. A signal cuts it off.
    pub(super) fn stop(&mut self, means: StopBy, milestones: &Milestones) {
        self.is_stopping = true;
        match means {
            StopBy::Eof => self.pump(milestones),
            StopBy::Term | StopBy::Kill => self.link.end(None),
        }
    }

    /// Sends whatever may go now, and ends a session that is stopping once nothing waits.
    pub(super) fn pump(&mut self, milestones: &Milestones) {
        if self.has_ended {
            return;
        }
        while self.gate.is_none() && self.can_post() && self.make_room() {
            let Some(post) = self.outbox.pop_front() else {
                break;
            };
            let stream = &post.stream;
            let holds_back = stream.request.purpose != Purpose::Ask || stream.is_initialize();
            self.gate = self.start_post(post, milestones).filter(|_| holds_back);
        }
        let cannot_go_on = self.failure.is_some() || self.observer.is_unreadable();
        if self.is_stopping && (self.gate.is_none() || cannot_go_on) {
            self.end_session(milestones);
        }
    }

    fn can_post(&self) -> bool {
        !self.is_sse || self.post_url.is_some()
    }

    /// Whether another request fits, if need be in the place of a stream that has done its work.
    fn make_room(&mut self) -> bool {
        self.open.len() < MAX_IN_FLIGHT
            || self.close_one(|it| it.request.purpose == Purpose::Ask && it.is_answered())
    }

    fn start_post(&mut self, post: Post, milestones: &Milestones) -> Option<u64> {
        let mut timing = Timing::default();
        let cancelled = self.all().find(|it| it.is_cancelled_by(&post.message));
        if cancelled.is_some_and(|stream| stream.request.head.is_none()) {
            timing.delay = HEAD_START;
        }
        match post.stream.request.purpose {
            Purpose::Ask => self.delivered.clear(),
            // Just short of the watchdog on the request that waits behind it, which is not to blame.
            Purpose::Notify => timing.overdue = Some(self.timeout.mul_f64(0.9)),
            _ => timing.overdue = Some(ACCEPT_TIMEOUT.min(self.timeout / 2)),
        }
        let headers = self.headers("POST", &post.message, true, milestones);
        self.start(
            self.request("POST", headers, post.body),
            timing,
            post.stream,
        )
    }

    /// Opens a stream with a GET, or resumes one. Unless it is resumed, or if it is for `initialize`, it holds the outbox back.
    pub(super) fn start_get(&mut self, stream: Stream, timing: Timing, milestones: &Milestones) {
        let mut headers = self.headers("GET", &Value::Null, true, milestones);
        if let Some(id) = &stream.last_event_id {
            headers.insert("last-event-id", id.clone());
        }
        let holds_back = !stream.request.is_resumed || stream.is_initialize();
        let number = self.start(self.request("GET", headers, Vec::new()), timing, stream);
        if holds_back && self.gate.is_none() {
            self.gate = number;
        }
    }

    fn request(&self, method: &str, headers: HeaderMap, body: Vec<u8>) -> Request {
        let url = self.post_url().unwrap_or(&self.link.endpoint.url);
        Request::new(method, url, headers, body)
    }

    fn start(&mut self, mut request: Request, timing: Timing, stream: Stream) -> Option<u64> {
        if self.has_ended {
            return None;
        }
        // Only a tool changes anything. Opening a second session, or reading twice, does no harm.
        let mut asked = stream.exchanges.iter().map(|it| &it.request.method);
        request.is_repeatable = asked.all(|method| method != "tools/call");
        let number = self.link.start(request, timing);
        self.open.insert(number, stream);
        Some(number)
    }

    fn end_session(&mut self, milestones: &Milestones) {
        self.has_ended = true;
        for stream in std::mem::take(&mut self.open).into_values() {
            if stream.is_overdue && stream.request.purpose == Purpose::Answer {
                self.observe(&stream.request, HttpEvent::StatusOverdue);
            }
        }
        let headers = self.headers("DELETE", &Value::Null, true, milestones);
        let delete = self.request("DELETE", headers, Vec::new());
        self.link.end(self.session_id.is_some().then_some(delete));
    }

    pub(super) fn headers(
        &self,
        method: &str,
        message: &Value,
        credentials: bool,
        milestones: &Milestones,
    ) -> HeaderMap {
        let endpoint = &self.link.endpoint;
        let mut headers = endpoint.headers(method, credentials);
        // HTTP+SSE has no headers of its own.
        if message["method"] == "initialize" || self.is_sse {
            return headers;
        }
        if let Some(id) = &self.session_id {
            headers.insert(SESSION_HEADER, id.clone());
        }
        let revision = self.observer.revision();
        if revision.is_modern() {
            endpoint.mirror.add_headers(message, revision, &mut headers);
        } else if milestones.opening().is_some() && revision >= Revision::V2025_06_18 {
            headers.insert(VERSION_HEADER, HeaderValue::from_static(revision.as_str()));
        }
        headers
    }
}
