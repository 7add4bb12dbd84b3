//! Judging the status, the headers and the framing of each response.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Purpose, Stream};
use crate::protocol::Level;
use crate::rules::{Rule, Violation, http as rules, wire};
use crate::session::decode::{Decoded, Flaw};
use crate::session::exchange::{Blame, Exchange, Message, next_sequence};
use crate::session::state::State;
use crate::transport::http::{Failure, Head, JSON, Piece, SESSION_HEADER, SseEvent, StreamEvent};
use crate::verdict::{Direction, Frame};
use crate::{json, text};

/// Beyond this many, new event ids are no longer remembered.
const MAX_EVENT_IDS: usize = 100_000;

impl State {
    pub(in crate::session) fn receive_http(&mut self, number: u64, event: StreamEvent) {
        let Some(stream) = self.http.streams.get_mut(&number) else {
            return;
        };
        match event {
            StreamEvent::Slow if stream.purpose == Purpose::Notify => {
                let violation =
                    stream.violation("got no status before the watchdog ended (timeout)");
                self.close_stream(number);
                self.break_off(&rules::NOTIFICATION_STATUS, violation);
            }
            StreamEvent::Slow => {
                stream.is_overdue = true;
                self.http.gate.take_if(|gate| *gate == number);
            }
            StreamEvent::Head(head) => {
                (stream.head, stream.is_overdue) = (Some(head.clone()), false);
                self.take_head(number, &head);
            }
            StreamEvent::Piece(Piece::Whole(body)) => self.take_body(number, body),
            StreamEvent::Piece(Piece::Event(event)) => self.take_event(number, &event),
            StreamEvent::End(failure) => {
                if let Some(stream) = self.close_stream(number) {
                    self.take_end(stream, failure);
                }
            }
        }
        let is_answered =
            |stream: &Stream| !stream.exchanges.is_empty() && stream.unanswered().next().is_none();
        if let Some(stream) = self.http.streams.get(&number).filter(|s| is_answered(s)) {
            self.http.gate.take_if(|gate| *gate == number);
            // A resumed stream may stay open, and some servers take it for the GET stream.
            if stream.is_resumed {
                self.close_stream(number);
            }
        }
        self.pump();
    }

    /// Notes that `rule` held, or else `fault`, with the stream's request and response as evidence.
    pub(super) fn check_stream(&mut self, number: u64, rule: &'static Rule, fault: Option<String>) {
        match (fault, self.http.streams.get(&number)) {
            (Some(fault), Some(stream)) => {
                let mut violation = stream.violation(&fault);
                if self.http.current.is_some() {
                    violation.frames.extend(self.recent.back().cloned());
                }
                self.violation(rule, violation);
            }
            _ => self.notes.held(rule),
        }
    }

    fn take_head(&mut self, number: u64, head: &Head) {
        let stream = &self.http.streams[&number];
        let is_stream = head.is_success() && head.is_event_stream();
        let (purpose, is_resumed) = (stream.purpose, stream.is_resumed);
        let is_throttled = matches!(head.status, 401 | 429)
            || (head.status == 403 && head.headers.get("www-authenticate").is_some());
        // `claimed` says that an earlier session has been opened.
        let is_full = head.status == 503 && self.claimed && !self.has_given_result;
        let is_turned_away = is_full || (is_throttled && (self.has_given_result || self.claimed));
        if is_turned_away && purpose == Purpose::Ask {
            return self.turn_away(number, &format!("was turned away with {head}"));
        }
        match purpose {
            Purpose::Listen => {
                self.http.gate.take_if(|gate| *gate == number);
                if !is_resumed && !is_throttled && !self.http.is_disturbed {
                    let holds = is_stream || head.status == 405;
                    let fault = (!holds).then(|| format!("got {head}"));
                    self.check_stream(number, &rules::GET_STREAM_OR_405, fault);
                }
                if !is_stream {
                    self.close_stream(number);
                }
            }
            Purpose::Ask if is_resumed && !is_stream => {
                if let Some(stream) = self.close_stream(number) {
                    self.lose(&stream, &format!("resuming its stream got {head}"));
                }
            }
            Purpose::Ask if !is_resumed => self.take_reply_head(number, head),
            Purpose::Notify | Purpose::Answer if head.is_event_stream() => {
                self.take_acceptance(number, head, b"");
                self.close_stream(number);
            }
            _ => {}
        }
    }

    fn turn_away(&mut self, number: u64, fault: &str) {
        if let Some(stream) = self.close_stream(number) {
            self.break_off(&rules::SERVES_THE_RUN, stream.violation(fault));
        }
    }

    /// A server may end a session at any time, and says so with 404. Some also give that status to what they lack.
    fn ends_the_session(&self, head: &Head, body: &[Value]) -> bool {
        let is_about_the_request = |value: &Value| {
            [-32601, -32602, -32002]
                .iter()
                .any(|code| value["error"]["code"] == *code)
        };
        head.status == 404
            && self.has_served
            && self.http.session_id.is_some()
            && !body.iter().any(is_about_the_request)
    }

    fn take_reply_head(&mut self, number: u64, head: &Head) {
        if !head.is_success() {
            return;
        }
        let is_initialize = self.http.streams[&number].subject == "initialize";
        if let Some(id) = head.headers.get(SESSION_HEADER).filter(|_| is_initialize) {
            self.http.session_id = Some(id.to_owned());
            let odd = id.chars().find(|c| !c.is_ascii_graphic());
            let fault = odd.map(|odd| format!("gave a session id that holds {odd:?}"));
            self.check_stream(number, &rules::SESSION_ID_VISIBLE, fault);
            // Bytes that are no text cannot be sent back.
            if id.contains(char::REPLACEMENT_CHARACTER) {
                self.broken.get_or_insert(&rules::SESSION_ID_VISIBLE);
            }
        }
        if self.has_given_result {
            self.notes.held(&rules::SINGLE_ENDPOINT);
            self.notes.held(&rules::SERVES_THE_RUN);
        }
        if head.is_event_stream() {
            self.notes.held(&rules::REQUEST_CONTENT_TYPE);
            let buffering = head.headers.get("x-accel-buffering").unwrap_or_default();
            let fault = (!buffering.eq_ignore_ascii_case("no"))
                .then(|| "got a stream without `X-Accel-Buffering: no`".to_owned());
            self.check_stream(number, &rules::NO_PROXY_BUFFERING, fault);
        }
    }

    /// The response to a notification, or to the harness's own response.
    fn take_acceptance(&mut self, number: u64, head: &Head, body: &[u8]) {
        let fault = match head.status {
            202 if body.is_empty() => None,
            202 => Some(format!("got 202 with a body: {}", excerpt(body))),
            400.. => None,
            _ => Some(format!("got {head}")),
        };
        self.check_stream(number, &rules::NOTIFICATION_STATUS, fault);
        if self.http.streams[&number].subject == "notifications/initialized" {
            self.http.gate.take_if(|gate| *gate == number);
            self.listen();
        }
    }

    fn take_body(&mut self, number: u64, body: Vec<u8>) {
        let stream = &self.http.streams[&number];
        let (Some(head), purpose) = (stream.head.clone(), stream.purpose) else {
            return;
        };
        if matches!(purpose, Purpose::Notify | Purpose::Answer) {
            return self.take_acceptance(number, &head, &body);
        }
        let shown = excerpt(&body);
        let decoded = self.decoder.body(body);
        if purpose == Purpose::Ask && self.ends_the_session(&head, &decoded.values) {
            return self.turn_away(number, "got 404, which ends the session");
        }
        // What a framework writes for an error status can look like a reply, as in {"error": "Not found"}.
        let is_message =
            |value: &Value| head.is_success() || value.is_array() || value.get("jsonrpc").is_some();
        let is_garbled =
            (decoded.flaws.iter()).any(|flaw| matches!(flaw, Flaw::Junk(_) | Flaw::SeveralOnALine));
        if !is_garbled && decoded.values.iter().all(is_message) {
            if head.is_success() && purpose == Purpose::Ask {
                let is_wrong = head.media_type() != JSON || head.status == 202;
                let fault = is_wrong.then(|| format!("got JSON as {head}"));
                self.check_stream(number, &rules::REQUEST_CONTENT_TYPE, fault);
            }
            if !head.is_success() && decoded.values.iter().any(|one| one.get("result").is_some()) {
                let fault = format!("got a result as {head}, which clients take for a failure");
                let violation = self.http.streams[&number].violation(&fault);
                self.violation(
                    &rules::REQUEST_CONTENT_TYPE,
                    violation.at_most(Level::Advice),
                );
            }
            self.take_message(number, decoded);
        }
        self.refuse_unanswered(number, &head, &shown);
    }

    /// A response that is over, and is no stream, has refused what it has not answered.
    fn refuse_unanswered(&mut self, number: u64, head: &Head, body: &str) {
        let stream = &self.http.streams[&number];
        let (is_due, subject) = (self.has_given_result, stream.subject.clone());
        let open: Vec<Rc<Exchange>> = (stream.unanswered())
            // A cancelled request has to be left without a reply somehow.
            .filter(|asked| {
                asked.is_pending() || head.status >= 400 || subject == "subscriptions/listen"
            })
            .cloned()
            .collect();
        if open.is_empty() || self.broken.is_some() {
            return;
        }
        let rule = match head.status {
            _ if !is_due || stream.purpose == Purpose::Invalid => None,
            300..400 => Some(&rules::SINGLE_ENDPOINT),
            400..500 => None,
            _ => Some(&rules::REQUEST_CONTENT_TYPE),
        };
        let text = format!("{head} {body}");
        let rule = rule.filter(|rule| self.notes.applies(rule));
        if let Some(rule) = rule {
            let fault = format!("got no JSON-RPC response, but {}", text.trim_end());
            self.check_stream(number, rule, Some(fault));
        }
        let refusal = Message {
            value: json!({"error": {"httpStatus": head.status, "message": text.trim_end()}}),
            frame: self.transcribe(Direction::Received, &text),
            sequence: next_sequence(),
            blamed: Vec::from_iter(rule.map(|rule| Blame {
                rule,
                level: if self.sent_invalid_input {
                    Level::Advice
                } else {
                    Level::Must
                },
                pointer: String::new(),
            })),
            weight: 0,
        };
        open.iter()
            .for_each(|asked| self.refuse(asked, refusal.clone()));
    }

    /// Settles a request with what the transport said, which the rules on messages do not see.
    pub(super) fn refuse(&mut self, exchange: &Rc<Exchange>, refusal: Message) {
        self.unanswered.retain(|other| !Rc::ptr_eq(other, exchange));
        self.has_replied = true;
        exchange.release();
        let _ = exchange.reply.set(Rc::new(refusal));
    }

    fn take_event(&mut self, number: u64, event: &SseEvent) {
        let Some(stream) = self.http.streams.get_mut(&number) else {
            return;
        };
        let id = event.id.clone().filter(|id| !id.is_empty());
        stream.retry = event.retry.or(stream.retry);
        stream.last_event_id = id.clone().or(stream.last_event_id.take());
        if id.is_none() && event.data.is_none() {
            return;
        }
        let (is_first, is_resumed) = (
            !std::mem::replace(&mut stream.has_events, true),
            stream.is_resumed,
        );
        // The revision is not agreed while `initialize` is under way.
        if is_first && stream.purpose == Purpose::Ask && stream.subject != "initialize" {
            let is_priming = id.is_some() && event.data.as_ref().is_some_and(Vec::is_empty);
            let fault = "got a stream that does not start with an id and empty data";
            self.check_stream(
                number,
                &rules::PRIMING_EVENT,
                (!is_priming).then(|| fault.to_owned()),
            );
        }
        // A replayed event keeps its id.
        if let Some(id) = id.filter(|_| !is_resumed && self.http.event_ids.len() < MAX_EVENT_IDS) {
            let id = Value::from(id);
            let is_new = self.http.event_ids.insert(json::fingerprint(&id));
            let fault =
                (!is_new).then(|| format!("got the event id {} once more", json::brief(&id)));
            self.check_stream(number, &rules::EVENT_IDS_UNIQUE, fault);
        }
        if let Some(data) = event.message() {
            let decoded = self.decoder.body(data.to_vec());
            let is_junk = (decoded.flaws.iter())
                .any(|flaw| matches!(flaw, Flaw::Junk(_) | Flaw::SeveralOnALine));
            let fault =
                is_junk.then(|| format!("got an event that is not one message: {}", excerpt(data)));
            self.check_stream(number, &rules::EVENTS_ARE_MESSAGES, fault);
            self.take_message(number, decoded);
        }
    }

    fn take_message(&mut self, number: u64, decoded: Decoded) {
        self.http.current = Some(number);
        self.accept(decoded, true);
        self.http.current = None;
    }

    fn take_end(&mut self, stream: Stream, failure: Option<Failure>) {
        if let Some(overlong @ Failure::Overlong(_)) = &failure {
            let violation = Violation::new("size", overlong.to_string()).showing(&stream.frame);
            return self.break_off(&wire::MESSAGE_LIMITS, violation);
        }
        if let Some(endless @ Failure::Endless(_)) = &failure {
            return self.lose(&stream, &endless.to_string());
        }
        let was_stream =
            (stream.head.as_ref()).is_some_and(|head| head.is_success() && head.is_event_stream());
        let is_pending = stream.unanswered().any(|asked| asked.is_pending());
        match stream.purpose {
            Purpose::Listen if was_stream && !self.http.is_disturbed && !self.closing => {
                if !stream.is_resumed && !stream.has_events && stream.retry.is_none() {
                    let violation = stream.violation("got a stream that ended without an event");
                    self.violation(&rules::GET_STREAM_STAYS_OPEN, violation);
                }
                self.resume(stream);
            }
            Purpose::Notify | Purpose::Answer if stream.head.is_none() => {
                let failure = failure.filter(|failure| matches!(failure, Failure::Broken(_)));
                // A server that has died is blamed for the request that it then misses.
                if let Some(failure) = failure {
                    let violation = stream.violation(&format!("got no status: {failure}"));
                    self.violation(
                        &rules::NOTIFICATION_STATUS,
                        violation.at_most(Level::Should),
                    );
                }
            }
            Purpose::Ask if is_pending && was_stream => self.take_early_close(stream),
            Purpose::Ask if was_stream && stream.unanswered().next().is_none() => {
                self.notes.held(&rules::STREAM_CARRIES_RESPONSE);
                self.notes.held(&rules::NOT_CLOSED_EARLY);
            }
            Purpose::Ask if is_pending || (stream.head.is_none() && failure.is_some()) => {
                let why =
                    failure.map_or("its response held no reply".to_owned(), |f| f.to_string());
                self.lose(&stream, &why);
            }
            _ => {}
        }
    }

    fn take_early_close(&mut self, stream: Stream) {
        let fault = "got a stream that was closed before its response";
        if stream.last_event_id.is_none() || self.planned.is_modern() {
            self.violation(&rules::STREAM_CARRIES_RESPONSE, stream.violation(fault));
            return self.lose(&stream, "its stream ended without a response");
        }
        self.violation(&rules::NOT_CLOSED_EARLY, stream.violation(fault));
        match stream.retry {
            Some(_) => self.notes.held(&rules::RETRY_BEFORE_CLOSE),
            None => {
                let violation = stream.violation(&format!("{fault}, with no `retry` field"));
                self.violation(&rules::RETRY_BEFORE_CLOSE, violation);
            }
        }
        self.resume(stream);
    }

    /// Ends the conversation, as the exit of a process does.
    fn lose(&mut self, stream: &Stream, why: &str) {
        (self.http.failure)
            .get_or_insert_with(|| format!("{} was not answered: {why}", stream.subject));
    }
}

impl Stream {
    /// `fault` continues a sentence that starts with the request.
    fn violation(&self, fault: &str) -> Violation {
        let subject = if self.purpose == Purpose::Listen {
            "GET"
        } else {
            "POST"
        };
        let mut violation =
            Violation::new(subject, format!("{} {fault}", self.subject)).showing(&self.frame);
        let head = self.head.as_ref();
        (violation.frames)
            .extend(head.map(|head| Frame::new(Direction::Received, &head.to_string())));
        violation
    }
}

fn excerpt(body: &[u8]) -> String {
    text::clip(String::from_utf8_lossy(body).trim(), 200).into_owned()
}
