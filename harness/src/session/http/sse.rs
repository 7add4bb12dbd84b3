//! A conversation over HTTP+SSE. One GET stream is the session: its `endpoint` event says where to post,
//! and everything that the server sends comes on it. The response to a POST only says whether that was taken.

use std::collections::HashMap;

use serde_json::Value;

use super::stream::Stream;
use super::streams::Streams;
use super::{Arrival, response};
use crate::rules::http::{HttpEvent, HttpRequest, Purpose, SseFact};
use crate::session::Message;
use crate::session::exchanges::Exchanges;
use crate::session::milestones::Milestones;
use crate::transport::http::{Failure, Head, Piece, SseEvent, StreamEvent, Timing};
use crate::{json, text};

/// Each session numbers its requests in a range of its own, so that a reply shows whose it is.
const IDS_PER_SESSION: u64 = 100_000;

pub(in crate::session) struct Sse {
    pub(super) streams: Streams,
    /// Among the sessions with this server.
    number: u64,
    /// The GET, once it has been answered with a stream.
    listening: Option<HttpRequest>,
    /// The replies to what `http` steps have posted, by the fingerprints of their ids. The rules do not see them.
    step_replies: HashMap<u64, Option<Value>>,
    misplaced_reply: Option<String>,
}

impl Sse {
    /// Opens the stream. Nothing is posted until it has said where to.
    pub(super) fn open(mut streams: Streams, milestones: &Milestones) -> Self {
        let number = streams.link().join_sessions();
        let stream = Stream::listening(&format!("GET {}", streams.link().endpoint.url.path()));
        streams.start_get(stream, Timing::default(), milestones);
        Self {
            streams,
            number,
            listening: None,
            step_replies: HashMap::new(),
            misplaced_reply: None,
        }
    }

    pub(super) fn id_offset(&self) -> u64 {
        self.number * IDS_PER_SESSION
    }

    /// Where a reply has been seen that no client would read.
    pub(super) fn misplaced_reply(&self) -> Option<&str> {
        self.misplaced_reply.as_deref()
    }

    pub(super) fn note_step(&mut self, message: &Value) {
        if let Some(id) = message.get("id") {
            self.step_replies.insert(json::fingerprint(id), None);
        }
    }

    pub(in crate::session) fn step_reply(&self, id: &Value) -> Option<&Value> {
        self.step_replies.get(&json::fingerprint(id))?.as_ref()
    }

    pub(super) fn receive(
        &mut self,
        number: u64,
        request: &HttpRequest,
        event: StreamEvent,
        exchanges: &Exchanges,
    ) -> Arrival {
        if let StreamEvent::Head(head) = &event
            && matches!(request.purpose, Purpose::Listen | Purpose::Ask)
            && response::is_turned_away(head, &exchanges.milestones)
        {
            self.streams.close_with(number, HttpEvent::TurnedAway);
            return Arrival::default();
        }
        if request.purpose != Purpose::Listen {
            return self.take_from_post(number, request, event, exchanges);
        }
        match event {
            StreamEvent::Head(head) if head.is_success() && head.is_event_stream() => {
                self.listening = Some(request.clone());
                self.streams.remind(number);
            }
            StreamEvent::Head(head) => {
                self.fail(
                    &format!("the GET for the event stream got {head}"),
                    exchanges,
                );
                self.streams.close(number);
            }
            StreamEvent::Piece(Piece::Event(event)) => return self.take_event(number, &event),
            StreamEvent::End(Some(overlong @ Failure::Overlong(_))) => self
                .streams
                .close_with(number, HttpEvent::Overlong(&overlong)),
            StreamEvent::End(failure) => {
                self.streams.close(number);
                self.note_missing_endpoint();
                let why = match failure {
                    None => "the server ended the event stream".to_owned(),
                    Some(failure) => format!("the event stream failed: {failure}"),
                };
                self.fail(&why, exchanges);
            }
            StreamEvent::Slow => self.note_missing_endpoint(),
            StreamEvent::Piece(Piece::Whole(_)) => {}
        }
        Arrival::default()
    }

    /// A server may answer on the stream before it gives the POST its status.
    pub(super) fn settle(&mut self) {
        if let Some(gate) = self.streams.gate()
            && self.streams.get(gate).is_some_and(Stream::is_answered)
        {
            self.streams.release(gate);
        }
    }

    /// Shows the rules a fact about the GET stream.
    fn observe(&self, fact: SseFact<'_>) {
        if let Some(request) = &self.listening {
            self.streams.observe(request, HttpEvent::Sse(fact));
        }
    }

    fn fail(&mut self, why: &str, exchanges: &Exchanges) {
        let oldest = exchanges.pending().next();
        self.streams.fail(oldest.map(|it| &*it.request.method), why);
    }

    /// For a stream that has ended, or that has been waited on for as long as it gets.
    fn note_missing_endpoint(&self) {
        if self.streams.post_url().is_none() && !self.streams.observer().is_unreadable() {
            self.observe(SseFact::NoEndpoint);
        }
    }

    fn take_event(&mut self, number: u64, event: &SseEvent) -> Arrival {
        let mut arrival = Arrival::default();
        match (event.name.as_deref(), &event.data, event.message()) {
            (Some("endpoint"), Some(data), _) => self.take_endpoint(number, data),
            (_, _, Some(data)) => {
                let decoded = self.streams.decode(data.to_vec());
                let is_one_message = decoded.is_one_value();
                self.observe(SseFact::Data {
                    data,
                    is_one_message,
                });
                arrival.messages = Some(decoded);
            }
            (Some(name), Some(data), _) if is_reply(data) => {
                let name = text::clip(name, 40);
                self.misplaced_reply = Some(format!("in an event named `{name}`"));
                self.observe(SseFact::ReplyUnderOtherName(&name));
            }
            _ => {}
        }
        arrival
    }

    fn take_endpoint(&mut self, number: u64, data: &[u8]) {
        let stream_url = &self.streams.link().endpoint.url;
        let named = stream_url.join(&String::from_utf8_lossy(data));
        self.observe(SseFact::Endpoint {
            stream_url,
            named: &named,
        });
        if let Some(url) = named.ok().filter(|url| url.origin() == stream_url.origin()) {
            self.streams.set_post_url(url);
            self.streams.release(number);
        }
    }

    fn take_from_post(
        &mut self,
        number: u64,
        request: &HttpRequest,
        event: StreamEvent,
        exchanges: &Exchanges,
    ) -> Arrival {
        let is_taken = request.head.as_ref().is_some_and(|head| head.is_success());
        let may_get_reply = matches!(request.purpose, Purpose::Ask | Purpose::Invalid);
        let milestones = &exchanges.milestones;
        match event {
            StreamEvent::Head(head) => self.take_post_status(number, request, &head, milestones),
            // Clients wait for the status of a notification before they go on.
            StreamEvent::Slow if request.purpose == Purpose::Notify => {
                let why = format!("the POST of {} got no status", request.subject);
                self.fail(&why, exchanges);
            }
            StreamEvent::Slow => self.streams.release(number),
            StreamEvent::Piece(Piece::Whole(body)) if is_taken && is_reply(&body) => {
                self.misplaced_reply = Some("in the body of a POST".to_owned());
            }
            StreamEvent::Piece(Piece::Whole(body)) if !is_taken && may_get_reply => {
                return response::read_body(&mut self.streams, number, request, body, milestones);
            }
            StreamEvent::Piece(_) => {}
            StreamEvent::End(failure) => {
                let is_pending = self.streams.close(number).is_some_and(|it| it.is_pending());
                match failure.filter(|_| !is_taken) {
                    Some(failure) if is_pending => self
                        .streams
                        .fail(Some(&request.subject), &failure.to_string()),
                    // A server that cannot be reached at all shows as that at the next request.
                    Some(broken @ Failure::Broken(_)) if request.purpose == Purpose::Notify => {
                        self.streams
                            .observe(request, HttpEvent::Sse(SseFact::NoStatus(&broken)));
                    }
                    _ => {}
                }
            }
        }
        Arrival::default()
    }

    fn take_post_status(
        &mut self,
        number: u64,
        request: &HttpRequest,
        head: &Head,
        milestones: &Milestones,
    ) {
        let Some(post_url) = self.streams.post_url() else {
            return;
        };
        let fact = SseFact::Posted {
            stream_url: &self.streams.link().endpoint.url,
            post_url,
            head,
            is_opening: &*request.subject == "initialize" && !milestones.has_result(),
        };
        self.streams.observe(request, HttpEvent::Sse(fact));
        if head.is_success() {
            self.streams.release(number);
        }
    }

    /// Whether a message on the stream is for this session's own requests and rules.
    pub(super) fn place(&mut self, message: &Message, exchanges: &Exchanges) -> bool {
        let (Some(id), None) = (message.value.get("id"), message.value.get("method")) else {
            return true;
        };
        let link = self.streams.link();
        if !exchanges
            .unanswered()
            .any(|it| json::same(&it.request.id, id))
        {
            if let Some(reply) = self.step_replies.get_mut(&json::fingerprint(id)) {
                *reply = Some(message.value.clone());
                return false;
            }
            if !exchanges.has_answered(id)
                && let Some(id) = id.as_u64()
                && link.tell_of_strayed_reply(id / IDS_PER_SESSION)
            {
                self.observe(SseFact::ForeignReply(&message.frame));
                return false;
            }
        }
        if link.has_other_sessions() {
            self.observe(SseFact::OwnReply);
        }
        true
    }

    /// Another session has got the reply to a request of this one.
    pub(in crate::session) fn note_strayed_reply(&self) {
        self.observe(SseFact::StrayedReply);
    }
}

fn is_reply(data: &[u8]) -> bool {
    serde_json::from_slice::<Value>(data).is_ok_and(|value| {
        value.get("jsonrpc").is_some() && value.get("result").or(value.get("error")).is_some()
    })
}
