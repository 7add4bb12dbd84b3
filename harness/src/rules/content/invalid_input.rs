//! Replies to input that was no message. None is owed, so only those that come are judged.

use std::collections::VecDeque;

use serde_json::Value;

use super::envelope::ResponseBody;
use super::shape::is_id;
use crate::json::brief;
use crate::protocol::TransportKind;
use crate::rules::{InvalidInput, Notes, Rule, Violation};
use crate::run_log::Frame;

const ID_HINT: &str = "The id falls back to a default when the request cannot be read. Send `\"id\": null`, so that the client does not take it for the answer to another request.";

rules! {
    PARSE_ERROR_CODE = Rule::specified(
        "jsonrpc/parse-error-code",
        "A reply to text that is not JSON is error -32700",
        "Parse failures fall into a general error handler. Catch them apart, and answer -32700 or nothing.",
    );
    INVALID_REQUEST_CODE = Rule::specified(
        "jsonrpc/invalid-request-code",
        "A reply to JSON that is no request is error -32600",
        "Check `jsonrpc`, `id` and `method` before dispatching, and answer -32600 or nothing when one is wrong.",
    );
    UNREADABLE_ID_NULL = Rule::specified("jsonrpc/unreadable-id-null", "An error about unreadable input has the id null", ID_HINT);
    UNREADABLE_ID_OMITTED = Rule::specified("jsonrpc/unreadable-id-omitted", "An error about unreadable input claims no id", ID_HINT);
}

const MOST_REMEMBERED: usize = 256;

/// The reply that an input calls for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    ParseError,
    InvalidRequest,
    /// Input that a server may fairly read either way, or serve: a blank line, a stray byte in a
    /// string, odd params.
    Anything,
    /// An array, which may get any number of replies of any kind.
    AnyNumber,
}

struct SentInput {
    expected: Expected,
    frame: Frame,
    answered: bool,
}

/// The invalid input that a connection has carried.
#[derive(Default)]
pub(super) struct InvalidInputs(VecDeque<SentInput>);

impl InvalidInputs {
    pub(super) fn sent(&mut self, kind: InvalidInput, frame: &Frame) {
        let parsed: Option<Value> = serde_json::from_str(&frame.text).ok();
        let is_request = |value: &Value| {
            value["jsonrpc"] == "2.0" && value["method"].is_string() && is_id(&value["id"])
        };
        let expected = match (kind, &parsed) {
            (InvalidInput::EmptyBatch, _) => Expected::InvalidRequest,
            (InvalidInput::Unparsable, Some(_)) => Expected::Anything,
            (InvalidInput::Unparsable, None) if frame.text.trim().is_empty() => Expected::Anything,
            (InvalidInput::Unparsable, None) => Expected::ParseError,
            _ if frame.text.trim_start().starts_with('[') => Expected::AnyNumber,
            (_, Some(value)) if is_request(value) => Expected::Anything,
            _ => Expected::InvalidRequest,
        };
        if self.0.len() == MOST_REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(SentInput {
            expected,
            frame: frame.clone(),
            answered: false,
        });
    }

    /// `agreed` tells whether a revision has been agreed on.
    pub(super) fn replied(
        &mut self,
        message: &Value,
        outcome: &ResponseBody<'_>,
        frame: &Frame,
        agreed: bool,
        notes: &mut Notes,
    ) {
        if self.0.is_empty() {
            return;
        }
        let code = match outcome {
            ResponseBody::Unreadable => return,
            ResponseBody::Result(_) => None,
            ResponseBody::Error(error) => {
                self.judge_id(message.get("id"), agreed, notes);
                Some(&error["code"])
            }
        };
        let fits = |input: &SentInput| match input.expected {
            Expected::ParseError => code.is_some_and(|code| *code == -32700),
            Expected::InvalidRequest => code.is_some_and(|code| *code == -32600),
            Expected::Anything | Expected::AnyNumber => true,
        };
        // A reply may be late, so it goes to any input that it fits, and else to the latest.
        let waiting = self.0.iter_mut().filter(|input| !input.answered);
        let Some(input) = waiting.max_by_key(|input| fits(input)) else {
            return;
        };
        input.answered = input.expected != Expected::AnyNumber;
        let (rule, what, wanted) = match input.expected {
            Expected::ParseError => (&PARSE_ERROR_CODE, "text that is not JSON", -32700),
            Expected::InvalidRequest => (&INVALID_REQUEST_CODE, "JSON that is no request", -32600),
            Expected::Anything | Expected::AnyNumber => return,
        };
        notes.check(rule, fits(input), || {
            let (got, pointer) = match code {
                Some(code) => (format!("error {code}"), "/error/code"),
                None => ("a result".to_owned(), "/result"),
            };
            Violation::new(
                "error.code",
                format!("{what} got {got}, not error {wanted}"),
            )
            .at(pointer)
            .showing(&input.frame)
            .showing(frame)
        });
    }

    fn judge_id(&self, id: Option<&Value>, agreed: bool, notes: &mut Notes) {
        let violation = |fault: &str| {
            Violation::new("id", format!("the error about invalid input {fault}")).at("/id")
        };
        match id {
            Some(id) if !id.is_null() && self.carried(id) => {}
            Some(id) => {
                for rule in [&UNREADABLE_ID_NULL, &UNREADABLE_ID_OMITTED] {
                    notes.check(rule, id.is_null(), || {
                        violation(&format!("has the id {}, which was not in it", brief(id)))
                    });
                }
            }
            None => {
                notes.held(&UNREADABLE_ID_OMITTED);
                let is_excused = !agreed || notes.transport != TransportKind::Stdio;
                notes.check(&UNREADABLE_ID_NULL, is_excused, || {
                    violation("has no `id` member").hint(
                        "Before 2025-11-25 a response always has an id. Write `\"id\": null` instead of leaving it out.",
                    )
                });
            }
        }
    }

    /// Whether the id could be read from some input, even one that breaks off later.
    fn carried(&self, id: &Value) -> bool {
        let member = format!("\"id\":{id}").replace(' ', "");
        self.0.iter().any(|input| {
            let text = input.frame.text.replace(' ', "");
            text.match_indices(&member).any(|(start, _)| {
                !text[start + member.len()..].starts_with(|c: char| c.is_ascii_digit())
            })
        })
    }
}
