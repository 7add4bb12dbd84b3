//! What has been asked on a connection, and which response answers what.
//!
//! Everything goes out as bytes and is read back here, so raw writes are tracked like any other.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::slice;

use serde_json::Value;
use tokio::time::Instant;

use super::exchange::{Exchange, Message};
use super::milestones::Milestones;
use super::observer::Observer;
use super::unmatched::{Held, Unmatched};
use crate::json;
use crate::protocol::Revision;
use crate::rules::{Framing, IdMatch, InvalidInput, Pairing, Request, Traffic};
use crate::run_log::Frame;

/// The only request that an HTTP response can answer, whatever id it bears.
pub(super) struct Posted {
    pub exchange: Rc<Exchange>,
    pub has_error_status: bool,
}

pub(super) struct Exchanges {
    pub milestones: Milestones,
    pub unmatched: Unmatched,
    observer: Rc<Observer>,
    /// Requests without a reply, oldest first.
    unanswered: VecDeque<Rc<Exchange>>,
    /// Fingerprints of the ids that have been answered.
    answered: HashSet<u64>,
    /// The latest invalid input, which any reply without a request may answer.
    invalid: Option<Rc<Exchange>>,
    last_notification: Option<(String, Frame)>,
    is_rejected: bool,
}

impl Exchanges {
    pub(super) fn new(milestones: Milestones, observer: Rc<Observer>) -> Self {
        Self {
            milestones,
            unmatched: Unmatched::default(),
            observer,
            unanswered: VecDeque::new(),
            answered: HashSet::new(),
            invalid: None,
            last_notification: None,
            is_rejected: false,
        }
    }

    pub(super) fn unanswered(&self) -> impl Iterator<Item = &Rc<Exchange>> {
        self.unanswered.iter()
    }

    /// Those to which the server owes a reply, oldest first.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Rc<Exchange>> {
        self.unanswered().filter(|exchange| exchange.is_pending())
    }

    pub(super) fn has_answered(&self, id: &Value) -> bool {
        self.answered.contains(&json::fingerprint(id))
    }

    /// Whether the server has said that it could not read a request with edge-case input.
    pub(super) fn is_rejected(&self) -> bool {
        self.is_rejected
    }

    /// Takes a line that has been sent, and returns what in it may be answered.
    pub(super) fn track_line(&mut self, line: &[u8], frame: &Frame) -> Vec<Rc<Exchange>> {
        let has_batches = self.observer.revision() == Revision::V2025_03_26;
        let invalid = match serde_json::from_slice(line) {
            Ok(message) if is_valid(&message) => {
                return self.track(message, frame).into_iter().collect();
            }
            Ok(Value::Array(batch)) if batch.is_empty() => InvalidInput::EmptyBatch,
            Ok(Value::Array(batch)) if has_batches && batch.iter().all(is_valid) => {
                self.observer.observe(Traffic::SentBatch(&batch), &[]);
                let tracked = batch.into_iter().map(|message| self.track(message, frame));
                return tracked.flatten().collect();
            }
            Ok(_) => InvalidInput::NotAMessage,
            Err(_) => InvalidInput::Unparsable,
        };
        self.observer.recorder().sent_invalid_input = true;
        self.observer
            .observe(Traffic::SentInvalid(invalid, frame), &[]);
        let request = sent_now("invalid input".to_owned(), Value::Null, frame);
        vec![self.invalid.insert(Exchange::new(request, false)).clone()]
    }

    fn track(&mut self, message: Value, frame: &Frame) -> Option<Rc<Exchange>> {
        let Some(method) = message["method"].as_str().map(str::to_owned) else {
            self.observer.observe(Traffic::SentResponse(&message), &[]);
            return None;
        };
        if message.get("id").is_none() {
            self.track_notification(method, &message, frame);
            return None;
        }
        let is_pending = method != "subscriptions/listen";
        let request = sent_now(method, message, frame);
        self.milestones.note_request(&request);
        self.observer.observe(Traffic::SentRequest(&request), &[]);
        let exchange = Exchange::new(request, is_pending);
        self.unanswered.push_back(exchange.clone());
        Some(exchange)
    }

    fn track_notification(&mut self, method: String, message: &Value, frame: &Frame) {
        self.milestones.note_notification(&method);
        if method == "notifications/cancelled" {
            let id = &message["params"]["requestId"];
            for exchange in self.unanswered().filter(|it| it.request.id == *id) {
                exchange.release();
            }
        }
        self.last_notification = Some((method, frame.clone()));
        self.observer
            .observe(Traffic::SentNotification(message), &[]);
    }

    /// Gives a response to its request. One that fits none is held, as far as `max_weight` allows.
    pub(super) fn pair(&mut self, response: Message, posted: Option<Posted>, max_weight: usize) {
        if let Some((exchange, id)) = self.find(response.value.get("id")) {
            self.observe_answer(&exchange, &response, id);
            self.deliver(&exchange, response);
        } else if let Some(posted) = posted.filter(|it| self.position(&it.exchange).is_some()) {
            if posted.has_error_status && response.error().is_some() {
                self.refuse(&posted.exchange, response);
            } else {
                self.take_despite_id(&posted.exchange, response);
            }
        } else if let Some(invalid) = &self.invalid {
            let traffic = Traffic::Response {
                message: &response.value,
                request: None,
                frame: &response.frame,
            };
            self.observer.observe(traffic, &frames(invalid, &response));
            invalid.set_reply(Rc::new(response));
        } else {
            self.unmatched.hold(response, max_weight);
        }
        self.resolve_unmatched(false);
    }

    fn find(&self, id: Option<&Value>) -> Option<(Rc<Exchange>, IdMatch)> {
        let id = id?;
        if let Some(same) = self.unanswered().find(|it| json::same(&it.request.id, id)) {
            return Some((same.clone(), IdMatch::Same));
        }
        let converted = self
            .unanswered()
            .find(|it| is_converted(&it.request.id, id))?;
        Some((converted.clone(), IdMatch::Converted))
    }

    /// Resolves what later replies have explained or has been held long enough, or all of it if `now`.
    pub(super) fn resolve_unmatched(&mut self, now: bool) {
        let is_due = |held: Held| now || held.deadline <= Instant::now();
        while let Some(held) = self.unmatched.oldest_reply() {
            let waiting = self.pending_before(held);
            if waiting.is_some() && !is_due(held) {
                break;
            }
            let Some(reply) = self.unmatched.take_oldest_reply() else {
                break;
            };
            match waiting {
                Some(exchange) => self.take_despite_id(&exchange, reply),
                None => self.observe_extra(&reply),
            }
        }
        let Some(garbled) = self.unmatched.garbled() else {
            return;
        };
        if self.pending_before(garbled).is_none() {
            self.unmatched.forget_garbled();
        } else if is_due(garbled) {
            self.observer.observe(Framing::ReplyWasGarbled, &[]);
            self.unmatched.forget_garbled();
        }
    }

    fn pending_before(&self, held: Held) -> Option<Rc<Exchange>> {
        self.pending()
            .find(|it| it.sequence < held.sequence)
            .cloned()
    }

    fn observe_answer(&self, exchange: &Exchange, response: &Message, id: IdMatch) {
        let event = Pairing::Answered {
            request: &exchange.request,
            response: &response.value,
            id,
            is_after_notification: self.last_notification.is_some(),
        };
        self.observer.observe(event, &frames(exchange, response));
    }

    fn observe_extra(&self, reply: &Message) {
        let notification = self.last_notification.as_ref();
        let event = Pairing::Extra {
            response: &reply.value,
            is_repeat: self.has_answered(&reply.value["id"]),
            notification: notification.map(|(method, frame)| (method.as_str(), frame)),
        };
        self.observer.observe(event, slice::from_ref(&reply.frame));
    }

    /// Takes `reply` for the answer to `exchange`, although their ids differ.
    fn take_despite_id(&mut self, exchange: &Rc<Exchange>, reply: Message) {
        let code = reply.error().and_then(|error| error["code"].as_i64());
        let could_not_read = matches!(code, Some(-32700 | -32600)) && reply.value["id"].is_null();
        if could_not_read && self.observer.recorder().sends_edge_case_input {
            // A server that could not read a request has no id to repeat, so the null is not the fault.
            self.is_rejected = true;
            self.unmatched.forget_replies();
            return;
        }
        self.observe_answer(exchange, &reply, IdMatch::Different);
        // A result may belong to another request, and a case would then be held to the wrong one.
        if reply.error().is_some() {
            self.unmatched.note_lost_id();
            self.deliver(exchange, reply);
        }
    }

    fn deliver(&mut self, exchange: &Rc<Exchange>, mut response: Message) {
        self.close(exchange);
        self.answered
            .insert(json::fingerprint(&exchange.request.id));
        let (frames, observer) = (frames(exchange, &response), &self.observer);
        if let Some(result) = response.result() {
            response.reported = self
                .milestones
                .note_result(exchange, result, &frames, observer);
        }
        let traffic = Traffic::Response {
            message: &response.value,
            request: Some(&exchange.request),
            frame: &response.frame,
        };
        response.reported.extend(observer.observe(traffic, &frames));
        exchange.set_reply(Rc::new(response));
    }

    /// Settles a request with what the transport said, which the rules on messages do not see.
    pub(super) fn refuse(&mut self, exchange: &Rc<Exchange>, refusal: Message) {
        self.close(exchange);
        exchange.set_reply(Rc::new(refusal));
    }

    fn close(&mut self, exchange: &Rc<Exchange>) {
        if let Some(position) = self.position(exchange) {
            self.unanswered.remove(position);
        }
        self.milestones.note_reply();
    }

    fn position(&self, exchange: &Rc<Exchange>) -> Option<usize> {
        self.unanswered().position(|it| Rc::ptr_eq(it, exchange))
    }
}

fn sent_now(method: String, mut message: Value, frame: &Frame) -> Request {
    Request {
        id: message["id"].take(),
        params: message["params"].take(),
        method,
        frame: frame.clone(),
        sent: std::time::Instant::now(),
    }
}

fn frames(exchange: &Exchange, response: &Message) -> [Frame; 2] {
    [exchange.request.frame.clone(), response.frame.clone()]
}

fn is_valid(message: &Value) -> bool {
    if message["jsonrpc"] != "2.0" {
        return false;
    }
    let id = message.get("id");
    let Some(method) = message.get("method") else {
        return id.is_some() && message.get("result").is_some() != message.get("error").is_some();
    };
    method.is_string()
        && id.is_none_or(|id| id.is_string() || id.is_i64() || id.is_u64())
        && message.get("params").is_none_or(Value::is_object)
}

/// Whether one id is the other turned into a string or a number.
fn is_converted(sent: &Value, answered: &Value) -> bool {
    match (sent, answered) {
        (Value::String(text), Value::Number(number))
        | (Value::Number(number), Value::String(text)) => *text == number.to_string(),
        _ => false,
    }
}
