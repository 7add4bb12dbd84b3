//! Finding the request that a response answers, and naming the fault when none fits.
//!
//! A response that fits no request is either an extra one or a reply with the
//! wrong id. It is held until the open requests have been answered, which shows
//! that it was extra, or until they clearly will not be. The server is at fault
//! either way: the clock only chooses which rule is named.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::exchange::{Exchange, Message, next_sequence};
use super::state::State;
use crate::json;
use crate::protocol::Revision;
use crate::rules::{Rule, Traffic, Violation, lifetime, wire};

const HOLD_TIMEOUT: Duration = Duration::from_secs(2);

/// Once the server has been seen to lose ids.
const SHORT_HOLD_TIMEOUT: Duration = Duration::from_millis(50);

const MAX_HELD: usize = 64;

/// Output that may or may not have been meant as the reply to an open request.
#[derive(Default)]
pub(super) struct UnmatchedReplies {
    replies: VecDeque<(Instant, Message)>,
    /// When text appeared that looks like a reply but cannot be read, and its sequence number.
    garbled: Option<(Instant, u64)>,
    loses_ids: bool,
    /// The rule that was blamed when an id first came back with another type.
    coerces_ids: Option<&'static Rule>,
}

impl UnmatchedReplies {
    /// When the oldest doubt is to be settled.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.replies
            .front()
            .map(|(deadline, _)| *deadline)
            .into_iter()
            .chain(self.garbled.map(|(deadline, _)| deadline))
            .min()
    }
}

impl State {
    pub(super) fn pair(&mut self, response: Message) {
        let id = response.value.get("id");
        let position = |fits: fn(&Value, &Value) -> bool| {
            self.unanswered
                .iter()
                .position(|exchange| id.is_some_and(|id| fits(&exchange.request.id, id)))
        };
        if let Some(position) = position(json::same) {
            [id_rule(&response), &wire::ONE_RESPONSE]
                .into_iter()
                .for_each(|rule| self.notes.held(rule));
            if self.last_notification.is_some() {
                self.notes.held(&wire::NO_REPLY_TO_NOTIFICATION);
            }
            self.deliver(position, response);
        } else if let Some(position) = position(is_coerced) {
            let violation = self.wrong_id(position, &response);
            // A server that converts every id has one fault, whether a result or an error shows it.
            let rule = *self.unmatched.coerces_ids.get_or_insert(id_rule(&response));
            self.violation(rule, violation);
            self.deliver(position, response);
        } else if let Some(position) = self.asker() {
            self.take_misnumbered(position, response);
        } else if let Some(invalid) = self.invalid.clone() {
            let frames = [invalid.request.frame.clone(), response.frame.clone()];
            self.observe(
                Traffic::Response {
                    message: &response.value,
                    request: None,
                    frame: &response.frame,
                },
                &frames,
            );
            let _ = invalid.reply.set(Rc::new(response));
        } else if self.unmatched.replies.len() < MAX_HELD
            && response.weight < self.limits.message / MAX_HELD
            || self.unmatched.replies.is_empty()
        {
            let time_limit = if self.unmatched.loses_ids {
                SHORT_HOLD_TIMEOUT
            } else {
                HOLD_TIMEOUT
            };
            self.unmatched
                .replies
                .push_back((Instant::now() + time_limit, response));
        }
        self.resolve_unmatched(false);
    }

    pub(super) fn note_garbled(&mut self, text: &str) {
        if text.contains("jsonrpc") && (text.contains("result") || text.contains("error")) {
            self.unmatched
                .garbled
                .get_or_insert_with(|| (Instant::now() + HOLD_TIMEOUT, next_sequence()));
        }
    }

    /// A reply that was cut short is held by the decoder, waiting for lines that never come.
    pub(super) fn note_unfinished(&mut self) {
        if let Some(start) = self
            .decoder
            .unfinished()
            .map(|text| crate::text::head(text, 200).to_owned())
        {
            self.note_garbled(&start);
        }
    }

    /// Settles the doubts that events have answered or whose time is up, or all of them if `now`.
    pub(super) fn resolve_unmatched(&mut self, now: bool) {
        let is_due = |deadline: Instant| now || deadline <= Instant::now();
        while let Some((deadline, reply)) = self.unmatched.replies.pop_front() {
            match self.pending_before(reply.sequence) {
                None => self.blame_extra(&reply),
                Some(position) if is_due(deadline) => self.adopt(position, reply),
                Some(_) => {
                    self.unmatched.replies.push_front((deadline, reply));
                    break;
                }
            }
        }
        if let Some((deadline, sequence)) = self.unmatched.garbled {
            let is_waiting = self.pending_before(sequence).is_some();
            if is_waiting && is_due(deadline) {
                self.broken.get_or_insert(&wire::STDOUT_ONLY_MESSAGES);
            }
            self.unmatched
                .garbled
                .take_if(|_| !is_waiting || is_due(deadline));
        }
    }

    fn pending_before(&self, sequence: u64) -> Option<usize> {
        self.unanswered
            .iter()
            .position(|exchange| exchange.is_pending() && exchange.sequence < sequence)
    }

    fn wrong_id(&self, position: usize, response: &Message) -> Violation {
        let request = &self.unanswered[position].request;
        let answered = response.value.get("id").map_or_else(
            || "no id".to_owned(),
            |id| format!("id {}", json::brief(id)),
        );
        let message = format!(
            "{} was sent with id {} and answered with {answered}",
            request.method, request.id
        );
        Violation::new("id", message)
            .showing(&request.frame)
            .showing(&response.frame)
    }

    pub(super) fn adopt(&mut self, position: usize, reply: Message) {
        let violation = self.wrong_id(position, &reply);
        let says_unreadable = reply
            .error()
            .is_some_and(|error| [-32700, -32600].iter().any(|code| error["code"] == *code));
        if self.sends_edge_case_input && says_unreadable && reply.value["id"].is_null() {
            // It has no id to repeat for what it could not read, so the fault is in its reading.
            self.rejected = true;
            self.unmatched.replies.clear();
        } else if reply.error().is_some() {
            self.unmatched.loses_ids = true;
            self.violation(&wire::ERROR_ID, violation);
            self.deliver(position, reply);
        } else {
            // Results could now be taken for each other's, and every later verdict would be a guess.
            self.break_off(&wire::RESPONSE_ID, violation);
        }
    }

    fn blame_extra(&mut self, reply: &Message) {
        let id = &reply.value["id"];
        let could_be_made_up = id.is_null() || *id == 0 || *id == "" || reply.error().is_some();
        let (rule, violation) = match &self.last_notification {
            _ if self.answered.contains(&json::fingerprint(id)) && *id != 0 && *id != "" => (
                &wire::ONE_RESPONSE,
                Violation::new(
                    "second response",
                    format!("request {} was answered twice", json::brief(id)),
                ),
            ),
            Some((method, frame)) if could_be_made_up => (
                &wire::NO_REPLY_TO_NOTIFICATION,
                Violation::new(
                    "notification",
                    format!("the notification {method} was answered"),
                )
                .showing(frame),
            ),
            _ => (
                &wire::ONE_RESPONSE,
                Violation::new(
                    "unasked response",
                    format!(
                        "a response has the id {}, which no open request has",
                        json::brief(id)
                    ),
                ),
            ),
        };
        self.violation(rule, violation.showing(&reply.frame));
    }

    fn deliver(&mut self, position: usize, mut response: Message) {
        let Some(exchange) = self.unanswered.remove(position) else {
            return;
        };
        self.answered
            .insert(json::fingerprint(&exchange.request.id));
        if !std::mem::replace(&mut self.has_replied, true) {
            self.first_readers = self
                .link
                .process()
                .and_then(|process| process.input_sharers());
        }
        self.notes.held(&lifetime::ANSWERS);
        if let Some(result) = response.result() {
            self.has_served |=
                self.opening.is_some() && (self.sent_initialized || self.planned.is_modern());
            self.has_given_result = true;
            self.note_opening(&exchange, result);
        }
        let traffic = Traffic::Response {
            message: &response.value,
            request: Some(&exchange.request),
            frame: &response.frame,
        };
        response.blamed = self.observe(
            traffic,
            &[exchange.request.frame.clone(), response.frame.clone()],
        );
        exchange.release();
        let _ = exchange.reply.set(Rc::new(response));
    }

    fn note_opening(&mut self, exchange: &Rc<Exchange>, result: &Value) {
        let request = &exchange.request;
        if self.opening.is_some() || request.method != opening_method(self.planned) {
            return;
        }
        self.opening = Some(exchange.clone());
        let Some(answered) = result["protocolVersion"]
            .as_str()
            .filter(|_| !self.planned.is_modern())
        else {
            return;
        };
        let offered = self.planned.as_str();
        if self.claimed && request.params["protocolVersion"] == offered {
            self.notes.check(&wire::ECHO_VERSION, answered == offered, || {
                Violation::new("protocolVersion", format!("it named {offered} as its own, but when offered that it answers {answered}"))
                    .at("/result/protocolVersion")
            });
        }
        match answered.parse::<Revision>() {
            Ok(negotiated) if !negotiated.is_modern() => self.notes.revision = negotiated,
            _ => self.speaks_unknown = true,
        }
    }
}

pub(super) fn opening_method(revision: Revision) -> &'static str {
    if revision.is_modern() {
        "server/discover"
    } else {
        "initialize"
    }
}

fn id_rule(response: &Message) -> &'static Rule {
    if response.error().is_some() {
        &wire::ERROR_ID
    } else {
        &wire::RESPONSE_ID
    }
}

/// Whether one id is the other turned into a string or a number.
fn is_coerced(sent: &Value, answered: &Value) -> bool {
    match (sent, answered) {
        (Value::String(text), Value::Number(number))
        | (Value::Number(number), Value::String(text)) => *text == number.to_string(),
        _ => false,
    }
}
