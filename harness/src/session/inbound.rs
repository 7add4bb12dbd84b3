//! Receiving: judging the framing, and passing each message on.

use std::rc::Rc;

use serde_json::{Value, json};

use super::decode::{Decoded, Flaw};
use super::exchange::{Message, next_sequence};
use super::state::State;
use crate::rules::{Rule, Traffic, Violation, wire};
use crate::text;
use crate::transport::{Delivery, Event};
use crate::verdict::{Direction, Frame};

/// More unasked messages than this on one connection is a flood. The latest are kept.
const FLOOD: usize = 10_000;

impl State {
    pub(super) fn receive(&mut self, event: Event) {
        match event {
            // A line that a signal cut short is no fault, and the rest of an endless one is no second fault.
            Event::Line {
                terminated: false, ..
            }
            | Event::Overlong {
                terminated: false, ..
            } if self.signalled || self.broken.is_some() => {}
            // Nor is a flood that ends in mid-line. A whole message still shows that only its newline was missing.
            Event::Line {
                bytes,
                terminated: false,
            } if self.abandoned && !bytes.trim_ascii_end().ends_with(b"}") => {}
            Event::Line { bytes, terminated } => {
                for decoded in self.decoder.line(bytes) {
                    self.accept(decoded, terminated);
                }
                self.note_unfinished();
            }
            Event::Overlong {
                start,
                length,
                terminated,
            } => self.refuse_overlong(&start, length, terminated),
            Event::Stream(number, event) => self.receive_http(number, event),
            Event::OutputClosed => self.end_output(),
            Event::Exited(exit) => {
                self.end_output();
                self.exit = Some(exit);
            }
        }
    }

    fn end_output(&mut self) {
        if std::mem::replace(&mut self.output_closed, true) {
            return;
        }
        if let Some(decoded) = self.decoder.finish() {
            self.accept(decoded, true);
        }
        self.resolve_unmatched(true);
        self.observe(Traffic::Ended, &[]);
    }

    fn refuse_overlong(&mut self, start: &[u8], length: usize, terminated: bool) {
        let frame = self.transcribe(
            Direction::Received,
            &format!("{}…", text::head(&String::from_utf8_lossy(start), 200)),
        );
        let (rule, violation) = if terminated {
            let message = format!(
                "a message of {length} bytes is over the limit of {} (`--max-message`)",
                self.limits.message
            );
            (&wire::MESSAGE_LIMITS, Violation::new("size", message))
        } else {
            let violation = Violation::new(
                "endless line",
                format!("a line has not ended after {} MiB", length >> 20),
            );
            (
                &wire::ONE_MESSAGE_PER_LINE,
                violation
                    .hint("look for a loop that writes to stdout without ever ending the line"),
            )
        };
        self.break_off(rule, violation.showing(&frame));
    }

    /// Records a violation after which no reply can be trusted to arrive.
    pub(super) fn break_off(&mut self, rule: &'static Rule, violation: Violation) {
        self.violation(rule, violation);
        self.broken.get_or_insert(rule);
    }

    pub(super) fn accept(&mut self, decoded: Decoded, terminated: bool) {
        let frame = self.transcribe(Direction::Received, &decoded.text);
        if !decoded.values.is_empty() {
            let framing = [
                &wire::STDOUT_ONLY_MESSAGES,
                &wire::ONE_MESSAGE_PER_LINE,
                &wire::UTF8,
                &wire::UTF8_IMPLIED,
            ];
            framing
                .into_iter()
                .chain([
                    &wire::WHOLE_CHARACTERS,
                    &wire::MESSAGE_LIMITS,
                    &wire::NO_FLOOD,
                ])
                .for_each(|rule| self.notes.held(rule));
            if !terminated {
                self.violation(
                    &wire::ONE_MESSAGE_PER_LINE,
                    Violation::new("no newline", "a message is not followed by a newline")
                        .showing(&frame),
                );
            }
            self.observe(Traffic::Line(&decoded.text), std::slice::from_ref(&frame));
        }
        for flaw in &decoded.flaws {
            self.blame_flaw(flaw, &decoded, &frame);
        }
        for value in decoded.values {
            match value {
                Value::Array(batch) => {
                    self.observe(Traffic::Batch(&batch), std::slice::from_ref(&frame));
                    let weight = decoded.weight / batch.len().max(1);
                    batch
                        .into_iter()
                        .filter(Value::is_object)
                        .for_each(|message| self.route(message, &frame, weight));
                }
                message => self.route(message, &frame, decoded.weight),
            }
        }
    }

    fn blame_flaw(&mut self, flaw: &Flaw, decoded: &Decoded, frame: &Frame) {
        let about = |subject: &str, message: &str| Violation::new(subject, message).showing(frame);
        match flaw {
            Flaw::Junk(_) if self.endpoint().is_some() => {}
            Flaw::Junk(junk) => {
                let phase = self.phase();
                let message = match junk.trim() {
                    "" => format!("stdout has an empty line, {phase}"),
                    junk => format!(
                        "stdout has text that is no MCP message, {phase}: {}",
                        text::clip(junk, 200)
                    ),
                };
                // So that a baseline entry for a banner does not excuse a print in a handler.
                let subject = if self.has_replied {
                    "stdout"
                } else {
                    "stdout at start-up"
                };
                self.violation(&wire::STDOUT_ONLY_MESSAGES, about(subject, &message));
                if decoded.values.is_empty() {
                    self.note_garbled(junk);
                }
            }
            Flaw::NotUtf8 => {
                for rule in [&wire::UTF8, &wire::UTF8_IMPLIED] {
                    self.violation(
                        rule,
                        about(
                            "encoding",
                            "a message has bytes that are not UTF-8, shown here as �",
                        ),
                    );
                }
            }
            Flaw::LoneSurrogate => self.violation(
                &wire::WHOLE_CHARACTERS,
                about(
                    "encoding",
                    "a string has an escape from \\ud800 to \\udfff without its other half",
                ),
            ),
            Flaw::SeveralOnALine => self.violation(
                &wire::ONE_MESSAGE_PER_LINE,
                about("joined", "several messages share one line"),
            ),
            Flaw::SpreadOverLines => self.violation(
                &wire::ONE_MESSAGE_PER_LINE,
                about("spread", "a message is spread over several lines"),
            ),
            Flaw::TooDeep => {
                let message = format!(
                    "a message is nested more than {} deep (`--max-depth`)",
                    self.limits.depth
                );
                self.break_off(&wire::MESSAGE_LIMITS, about("depth", &message));
            }
            Flaw::TooDense => {
                let message = format!(
                    "a message would take {} MiB once parsed, which is over the limit (`--max-message`)",
                    decoded.weight >> 20
                );
                self.break_off(&wire::MESSAGE_LIMITS, about("size", &message));
            }
        }
    }

    /// When something happened, in the user's terms.
    fn phase(&self) -> String {
        match self.pending_requests().next() {
            _ if self.closing => "during shutdown".to_owned(),
            _ if !self.has_replied => "at start-up".to_owned(),
            Some(exchange) => format!("before the reply to {}", exchange.request.method),
            None => "between requests".to_owned(),
        }
    }

    fn route(&mut self, value: Value, frame: &Frame, weight: usize) {
        if !self.judge_placement(&value) {
            return;
        }
        let mut message = Message {
            value,
            frame: frame.clone(),
            sequence: next_sequence(),
            blamed: Vec::new(),
            weight,
        };
        let is_reply = ["result", "error"]
            .iter()
            .any(|member| message.value.get(member).is_some());
        if is_reply || message.value.get("method").is_none() {
            return self.pair(message);
        }
        message.blamed = self.observe(
            Traffic::ServerInitiated {
                message: &message.value,
                frame,
            },
            std::slice::from_ref(frame),
        );
        self.answer(&message.value);
        self.keep_server_initiated(message);
    }

    fn answer(&mut self, request: &Value) {
        let (Some(method), Some(id)) = (request["method"].as_str(), request.get("id")) else {
            return;
        };
        self.asked_after_eof |= self.closing && method != "ping";
        // Answers would pile up for a server that asks without ever reading.
        if self.closing
            || method.starts_with("notifications/")
            || (self.link.process()).is_some_and(|process| process.backlog() > self.limits.message)
        {
            return;
        }
        if let Some(mut answer) = self.client.answer(method) {
            answer["jsonrpc"] = json!("2.0");
            answer["id"] = id.clone();
            self.write(format!("{answer}\n").as_bytes(), Delivery::Joined);
        }
    }

    fn keep_server_initiated(&mut self, message: Message) {
        self.server_initiated_count += 1;
        if self.server_initiated_count == FLOOD {
            let violation = Violation::new(
                "flood",
                format!("it sent {FLOOD} messages or more that nobody asked for"),
            );
            self.violation(&wire::NO_FLOOD, violation.showing(&message.frame));
        }
        self.server_initiated_weight += message.weight;
        self.server_initiated.push_back(Rc::new(message));
        while self.server_initiated.len() > FLOOD
            || (self.server_initiated_weight > self.limits.message
                && self.server_initiated.len() > 1)
        {
            self.server_initiated_weight -= self
                .server_initiated
                .pop_front()
                .map_or(0, |oldest| oldest.weight);
        }
    }
}
